"""How a `StagedNetwork` trains its members, judges them on unseen rows, and pools them.

All the members leave out the same rows, so those rows judge the ensemble itself. Each member then
goes on from where it stopped, on all the rows.
"""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import jax
import numpy as np

from tercet.errors import TrainingError
from tercet.inference.posteriors import FinitePosterior
from tercet.likelihoods import Normal
from tercet.networks.functional import parameters_of
from tercet.networks.input_scaling import InputScaling
from tercet.networks.inputs import Columns
from tercet.predictive.shared_noise import find_loadings
from tercet.stages.fitted import FittedMember, FittedNetworks, in_proportion, pooled_outputs
from tercet.stages.identity import probe_inputs
from tercet.stages.implied import abstract_output
from tercet.stages.member_runs import MemberRun, TrainedMean
from tercet.stages.novelty import Novelty
from tercet.stages.recalibration import Recalibration, as_table, member_shares, noise_scores
from tercet.stages.safeguards import FEWEST_ROWS, can_overfit, output_shape, row_count, unseen_rows
from tercet.stages.sources import Source
from tercet.training.feed import Feed
from tercet.training.holdout import HeldOut
from tercet.training.observing import Observer
from tercet.training.state import TrainingState

if TYPE_CHECKING:
    from tercet.stages.network import StagedNetwork

_MEMBERS = 3
# Standardised inputs replace the user's own only if they lower the mean's loss by this share.
_CLEAR_GAIN = 0.05


@dataclass(frozen=True)
class WarmMembers:
    """The members after the variance stage, from which any posterior may start.

    Attributes:
        held_out: The rows that they have not seen, if they need judging.
        goes_on: Whether those are training rows, from which the members are to learn in the end.
    """

    runs: list[MemberRun]
    states: list[TrainingState]
    scaling: InputScaling
    held_out: HeldOut | None
    goes_on: bool
    novelty: Novelty | None

    @classmethod
    def of(cls, model: "StagedNetwork", source: Source) -> Self:
        feed = feed_of(model, source)
        is_guarded = model.safeguard and _needs_judging(model, feed)
        needs_members = is_guarded and not model.trained
        count = model.members or (_MEMBERS if needs_members else 1)
        source = source.holding_out(model.seed) if needs_members else source
        first, mean, scaling = _first_mean(MemberRun(model, source, feed, count))
        runs = [replace(first, index=index) for index in range(count)]
        states = [run.warm_up(None if run.index else mean) for run in runs]

        known, held_out, novelty = states[0].safeguards, None, None
        goes_on = source.held_out is not None or (is_guarded and known.set_aside is not None)
        if is_guarded:
            loader = first.source.loader(model.seed)
            rows = first.feed.of(loader, "train")
            held_out = unseen_rows(rows, [loader], known, may_set_aside=False).held_out
        if model.safeguard:
            parts, groups = first.source.sample(first.feed)
            unseen = None if goes_on or held_out is None else held_out.parts
            trained = states[0].model_components["mean_model"]
            novelty = Novelty.of(trained, first.feed.survey, parts, groups, unseen)
        return cls(runs, states, scaling, held_out, goes_on, novelty)

    def fitted(self, model: "StagedNetwork", columns: Columns) -> FittedNetworks:
        """With the posterior that the settings of `model` ask for."""
        runs = [replace(run, model=model, runs=1 + self.goes_on) for run in self.runs]
        found = [run.infer(warm) for run, warm in zip(runs, self.states, strict=True)]
        states, draws = [state for state, _ in found], [each for _, each in found]
        loadings = self._loadings(draws)
        if self._in_likelihood(runs[0], draws, loadings) is not None:
            draws = self._go_on(runs, draws, loadings)
            loadings = self._loadings(draws)
        shares, recalibration = self._judge(draws)
        if self.goes_on:
            whole = [replace(run, source=run.source.whole()) for run in runs]
            draws = self._go_on(whole, draws, loadings)
            loadings = self._loadings(draws)
        models = [state.model_components for state in states]
        members = [
            FittedMember(each["mean_model"], each["variance_model"], own)
            for each, own in zip(models, draws, strict=True)
        ]
        survey, is_chain = runs[0].feed.survey, models[0]["posterior"].num_draws
        return FittedNetworks(
            members=members,
            shares=shares,
            chains=model.chains if is_chain else None,
            history=states[0].metric_history,
            probe=jax.tree.map(probe_inputs, survey.sample.inputs),
            outputs=output_shape(survey),
            columns=columns,
            scaling=self.scaling,
            recalibration=recalibration,
            novelty=self.novelty,
            noise_loadings=loadings,
        )

    def _judge(self, draws: list[FinitePosterior]) -> tuple[np.ndarray, Recalibration]:
        if self.held_out is None:
            return np.full(len(draws), 1 / len(draws)), Recalibration()
        rows, each = self.held_out.predicted(lambda rows: [d.by_row(rows.inputs) for d in draws])
        rows, outputs = as_table(rows, each)
        noise = draws[0].family.likelihood.value.noise
        shares = member_shares(noise, rows, outputs)
        kept = in_proportion(shares, draws[0].num_draws)
        return shares, Recalibration.of(noise, rows, pooled_outputs(outputs, kept))

    def _loadings(self, draws: list[FinitePosterior]) -> np.ndarray | None:
        """`(factors, *one row's shape)`, if the residuals of a row's outputs are correlated."""
        run = self.runs[0]
        sample = run.feed.survey.sample
        if not run.model.safeguard or run.feed.survey.ragged_targets or sample.targets[0].size < 2:
            return None
        loadings = find_loadings(noise_scores(sample, draws))
        return None if loadings is None else loadings.reshape(-1, *sample.targets.shape[1:])

    def _go_on(
        self, runs: list[MemberRun], draws: list[FinitePosterior], loadings: np.ndarray | None
    ) -> list[FinitePosterior]:
        joining = self._in_likelihood(runs[0], draws, loadings)
        return [run.go_on(each, joining) for run, each in zip(runs, draws, strict=True)]

    @staticmethod
    def _in_likelihood(
        run: MemberRun, draws: list[FinitePosterior], loadings: np.ndarray | None
    ) -> np.ndarray | None:
        """The loadings, where a sampler can use them: on Gaussian noise that is seen exactly."""
        sample = run.feed.survey.sample
        is_exact = sample.censored is None and sample.cell_width is None
        is_gaussian = draws[0].family.likelihood.value.noise == Normal()
        if loadings is None or not (run.samples and is_exact and is_gaussian):
            return None
        return loadings.reshape(len(loadings), -1).astype(sample.targets.dtype)


def feed_of(model: "StagedNetwork", source: Source) -> Feed:
    observe = Observer(model.likelihood, warm_start=True)
    return Feed(source.whole().loader(model.seed), "train", "mean", observe=observe)


def _needs_judging(model: "StagedNetwork", feed: Feed) -> bool:
    """One chain finds the posterior of a line with rows to spare, but not that of hidden layers."""
    parameters = parameters_of(model.mean)
    has_layers = sum(leaf.ndim > 1 for leaf in jax.tree.leaves(parameters)) > 1
    is_hard = has_layers or (model.members or 1) > 1 or can_overfit(parameters, feed)
    return is_hard and row_count(feed) >= FEWEST_ROWS


def _first_mean(run: MemberRun) -> tuple[MemberRun, TrainedMean | None, InputScaling]:
    """Train the first member's mean in each way that may suit it. The others follow the best."""
    model, scaling = run.model, InputScaling({})
    if model.trained:
        return run, None, scaling
    if model.safeguard and (unusual := _input_scaling(run)).arrays:
        source = run.source.scaled(unusual)
        scaled = replace(run, source=source, feed=feed_of(model, source))
        run, mean = _better_of(run, scaled)
        scaling = unusual if run is scaled else scaling
    else:
        mean = run.learn_mean()
    best, epochs = mean.result.best_epoch, mean.result.epochs
    # The last quarter of training, at the least, made the mean worse on unseen rows.
    if model.optimizer is None and best is not None and best < 3 / 4 * epochs:
        decayed = replace(run, decays=True)
        if _loss(other := decayed.learn_mean()) < _loss(mean):
            run, mean = decayed, other
    return run, mean, scaling


def _better_of(given: MemberRun, scaled: MemberRun) -> tuple[MemberRun, TrainedMean]:
    """A module may standardise its own inputs, or hold a formula that needs their units."""
    means, failure = [], None
    for run, handicap in (given, 0.0), (scaled, _CLEAR_GAIN):
        try:
            mean = run.learn_mean()
            means.append((_loss(mean) + handicap * abs(_loss(mean)), run, mean))
        except TrainingError as error:
            failure = error
    if failure is not None and not means:
        raise failure
    return min(means, key=lambda each: each[0])[1:]


def _input_scaling(run: MemberRun) -> InputScaling:
    inputs = run.feed.survey.sample.inputs
    scaling = InputScaling.of(inputs)
    try:
        if scaling.arrays:
            abstract_output(run.model.mean, scaling(inputs))
    except (TypeError, ValueError, IndexError):  # it looks whole numbers up, as an embedding does
        return InputScaling.of(inputs, whole_numbers=False)
    return scaling


def _loss(mean: TrainedMean) -> float:
    loss = mean.result.loss if mean.result.unseen_loss is None else mean.result.unseen_loss
    return loss if math.isfinite(loss) else math.inf

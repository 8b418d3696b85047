"""How a `StagedNetwork` trains its members, judges them on unseen rows, and pools them.

All the members leave out the same rows, so those rows judge the ensemble itself. Each member then
goes on from where it stopped, on all the rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import jax
import numpy as np

from tercet.errors import TrainingError
from tercet.inference.posteriors import FinitePosterior
from tercet.likelihoods import Outputs
from tercet.networks.functional import parameters_of
from tercet.networks.input_scaling import InputScaling
from tercet.networks.inputs import Columns
from tercet.predictive.shared_noise import find_loadings
from tercet.stages.fitted import FittedMember, FittedNetworks, in_proportion, pooled_outputs
from tercet.stages.identity import probe_inputs
from tercet.stages.implied import abstract_output
from tercet.stages.member_runs import DEFAULT_METHOD, TRAVELLING_METHOD, MemberRun, TrainedMean
from tercet.stages.novelty import Novelty
from tercet.stages.recalibration import (
    Recalibration,
    as_table,
    member_shares,
    noise_scores,
    share_between,
    squared_error,
    with_shared_doubt,
)
from tercet.stages.safeguards import FEWEST_ROWS, can_overfit, output_shape, row_count, unseen_rows
from tercet.stages.sources import Source
from tercet.training.batch import Batch
from tercet.training.feed import Feed
from tercet.training.holdout import HeldOut
from tercet.training.observing import Observer
from tercet.training.state import TrainingState

if TYPE_CHECKING:
    from tercet.stages.network import StagedNetwork

_MEMBERS = 3
# Standardised inputs replace the user's own only if they lower the mean's loss by this share.
_CLEAR_GAIN = 0.05
# Chains disagree if over this share of the draws' variance lies between them: an R-hat of 1.2.
_MOST_BETWEEN = 0.25
# They overfit if their squared error on unseen rows is this many times that on training rows.
_OVERFIT, _COMPARED_DRAWS = 2.5, 8
_FURTHER_RUNS = 3


@dataclass(frozen=True)
class WarmMembers:
    """The members after the variance stage, from which any posterior may start.

    Attributes:
        held_out: The rows that they have not seen, if they need judging.
        seen: Some rows that they have learnt from.
        goes_on: Whether the rows held out are training rows, to be learnt from in the end.
    """

    runs: list[MemberRun]
    states: list[TrainingState]
    scaling: InputScaling
    held_out: HeldOut | None
    seen: HeldOut
    goes_on: bool
    novelty: Novelty | None

    @classmethod
    def of(
        cls, model: "StagedNetwork", source: Source, variants: Sequence["StagedNetwork"]
    ) -> Self:
        feed = feed_of(model, source)
        is_guarded = model.safeguard and _needs_judging(model, feed)
        needs_members = is_guarded and not model.trained
        count = model.members or (_MEMBERS if needs_members else 1)
        source = source.holding_out(model.seed) if needs_members else source
        is_joint = all(MemberRun(each, source, feed, count).samples_noise for each in variants)
        run = MemberRun(model, source, feed, count, shares_features=is_joint)
        first, mean, scaling = _first_mean(run)
        runs = [replace(first, index=index) for index in range(count)]
        states = [run.warm_up(None if run.index else mean) for run in runs]

        known, held_out, novelty = states[0].safeguards, None, None
        rows = feed
        goes_on = source.held_out is not None or (is_guarded and known.set_aside is not None)
        if is_guarded:
            loader = first.source.loader(model.seed)
            rows = first.feed.of(loader, "train")
            split = unseen_rows(rows, [loader], known, may_set_aside=False)
            rows, held_out = split.feed, split.held_out
        if model.safeguard:
            parts, groups = first.source.sample(first.feed)
            unseen = None if goes_on or held_out is None else held_out.parts
            trained = states[0].model_components["mean_model"]
            novelty = Novelty.of(trained, first.feed.survey, parts, groups, unseen)
        return cls(runs, states, scaling, held_out, HeldOut([rows.survey.sample]), goes_on, novelty)

    def fitted(self, model: "StagedNetwork", columns: Columns) -> FittedNetworks:
        """With the posterior that the settings of `model` ask for."""
        runs = [replace(run, model=model, runs=1 + self.goes_on) for run in self.runs]
        found = [run.infer(warm) for run, warm in zip(runs, self.states, strict=True)]
        states, draws = [state for state, _ in found], [each for _, each in found]
        is_default = model.method == DEFAULT_METHOD and model.posterior_epochs is None
        if is_default and self._have_more_to_learn(draws):
            travelling = replace(model, method=TRAVELLING_METHOD)
            runs = [replace(run, model=travelling, runs=2) for run in runs]
            for _ in range(_FURTHER_RUNS):
                runs, draws = _go_on(runs, draws)
        loadings = self._loadings(draws)
        shares, recalibration = self._judge(draws, loadings)
        if self.goes_on:
            _, draws = _go_on([replace(run, source=run.source.whole()) for run in runs], draws)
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

    def _have_more_to_learn(self, draws: list[FinitePosterior]) -> bool:
        """Chains that disagree although they do not overfit have stopped too soon."""
        if self.held_out is None or len(draws) == 1:
            return False
        rows, outputs = _predicted(self.held_out, draws)
        if share_between(outputs) <= _MOST_BETWEEN:
            return False
        seen = _predicted(self.seen, [each.thinned(_COMPARED_DRAWS) for each in draws])
        return squared_error(rows, outputs) < _OVERFIT * squared_error(*seen)

    def _judge(
        self, draws: list[FinitePosterior], loadings: np.ndarray | None
    ) -> tuple[np.ndarray, Recalibration]:
        if self.held_out is None:
            return np.full(len(draws), 1 / len(draws)), Recalibration()
        rows, outputs = _predicted(self.held_out, draws)
        outputs = [with_shared_doubt(each, loadings) for each in outputs]
        noise = draws[0].family.likelihood.value.noise
        shares = member_shares(noise, rows, outputs)
        kept = in_proportion(shares, draws[0].num_draws)
        pooled = pooled_outputs(outputs, kept)
        return shares, Recalibration.of(noise, rows, pooled, list(map(len, kept)))

    def _loadings(self, draws: list[FinitePosterior]) -> np.ndarray | None:
        """`(factors, *one row's shape)`, if the residuals of a row's outputs are correlated."""
        run = self.runs[0]
        sample = run.feed.survey.sample
        if not run.model.safeguard or run.feed.survey.ragged_targets or sample.targets[0].size < 2:
            return None
        loadings = find_loadings(noise_scores(sample, draws))
        return None if loadings is None else loadings.reshape(-1, *sample.targets.shape[1:])


def _go_on(
    runs: list[MemberRun], draws: list[FinitePosterior]
) -> tuple[list[MemberRun], list[FinitePosterior]]:
    """With new random numbers, since the last run's would push each weight the same way again."""
    runs = [replace(run, turn=run.turn + 1) for run in runs]
    return runs, [run.go_on(each) for run, each in zip(runs, draws, strict=True)]


def _predicted(rows: HeldOut, draws: list[FinitePosterior]) -> tuple[Batch, list[Outputs]]:
    return as_table(*rows.predicted(lambda part: [each.by_row(part.inputs) for each in draws]))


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

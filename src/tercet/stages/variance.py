"""Stage two: a Gamma network on the frozen mean's squared residuals."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from flax import nnx

from tercet.errors import TercetError
from tercet.inference.posteriors import FinitePosterior
from tercet.likelihoods import Likelihood, Normal, Outputs
from tercet.networks.functional import (
    ModelPair,
    Network,
    assign,
    buffers_of,
    outputs_of,
    parameters_of,
)
from tercet.networks.heads import ResidualScale
from tercet.networks.static import Static
from tercet.predictive import Gaussian, Predictive, Recorded, Recording, require_same_shape
from tercet.predictive.warps import Line
from tercet.stages import safeguards
from tercet.stages.base import Plan
from tercet.stages.objectives import DescentState, GammaLikelihood, Objective
from tercet.stages.options import Optimizer, SupervisedStageOptions
from tercet.stages.safeguards import StageRows
from tercet.stages.supervised import SupervisedStage
from tercet.training.batch import Batch, Loader
from tercet.training.feed import Feed, per_output
from tercet.training.keys import derive_seed
from tercet.training.metrics import MetricSuite
from tercet.training.state import ParameterRole, Safeguards, StageState, TrainingState

# How far from the residuals' size a model without a ResidualScale may start.
_REACH = 1e4
# A mean has memorised a handful of rows if it leaves less than this share of the targets' variance.
_BY_HEART = 0.02
# The draws of an earlier round that measure the noise, and those of them that each step runs.
_ROUND_DRAWS, _STEP_DRAWS = 32, 8


class GammaVarianceStage(SupervisedStage):
    """Freezes the mean, and trains `model` in place as a Gamma over the squared residuals.

    Afterwards `model(inputs).mean()` is the aleatoric variance in the target's units. Residuals
    are computed batch by batch, so nothing is copied. Layers shared with the mean stay as they are.

    If either network can overfit, `model` is kept at its best epoch on unseen rows, and scaled to
    fit their residuals. Those hold the error of the mean too, until a posterior takes it over.

    Args:
        source_loader: Gives the original inputs and targets.
        splits: The splits that it serves. Unless the options name other validation, a
            `"validation"` split that has rows validates each epoch.
    """

    name = "variance"
    component = "variance_model"
    role = ParameterRole.VARIANCE
    follows = (StageState.MEAN_READY,)
    reaches = StageState.VARIANCE_READY

    def __init__(
        self,
        model: nnx.Module,
        optimizer: Optimizer,
        source_loader: Loader,
        options: SupervisedStageOptions,
        splits: Sequence[str] = ("train", "validation"),
        *,
        likelihood: Likelihood | None = None,
    ) -> None:
        if not {"train"} <= set(splits) <= {"train", "validation"}:
            raise TercetError(
                f"splits must be ('train',) or ('train', 'validation'); got {splits!r}"
            )
        super().__init__(model, optimizer, source_loader, options, likelihood=likelihood)
        self.splits = tuple(splits)

    def predict(self, inputs: Any) -> Predictive:
        """The Gaussian of the trained mean and variance, as the likelihood records it."""
        state = self._finished()
        mean, variance = outputs_of(Network.of(self._pair(state, self.model)), inputs)
        variance = variance * np.asarray(state.safeguards.noise_factor, variance.dtype)
        if (draws := _previous_draws(state)) is not None:
            means = draws.moments(inputs)[0]
            mean, variance = means.mean(axis=0), variance + means.var(axis=0)
        line, recording = state.likelihood.standardisation, state.likelihood.recording
        if (line, recording) == (Line(), Recording()):
            return Gaussian(*jax.device_put((mean, variance**0.5)))
        latent = Gaussian(
            line.inverse(mean.astype(float)), line.scale * variance.astype(float) ** 0.5
        )
        return latent if recording == Recording() else Recorded(latent, recording)

    def _validation_loader(self) -> Loader | None:
        if (given := super()._validation_loader()) is not None or "validation" not in self.splits:
            return given
        has_rows = any(True for _ in self.train_loader(split="validation", epoch=0))
        return self.train_loader if has_rows else None

    def _default_metrics(self) -> MetricSuite:
        # A loss of the user's own may come with a loader of squared residuals.
        has_own_loss = self.options.validation is not None and self.options.validation.loss
        return MetricSuite() if has_own_loss else super()._default_metrics()

    def _pair(self, state: TrainingState, model: nnx.Module) -> ModelPair:
        return ModelPair(state.model_components["mean_model"], model)

    def _safeguarded(self, state: TrainingState, feed: Feed) -> StageRows:
        known, count = state.safeguards, safeguards.row_count(feed)
        known = replace(known, noise_is_checked=False, noise_factor=1.0)
        mean_parameters = parameters_of(state.model_components["mean_model"])
        if count < safeguards.FEWEST_ROWS:
            self._require_residuals(state, mean_parameters, feed)
            return StageRows(feed, None, replace(known, mean_can_overfit=False))
        if known.mean_can_overfit is None:
            known = replace(known, mean_can_overfit=safeguards.can_overfit(mean_parameters, feed))
        own_parameters = self._network(state).parameters
        if not (known.mean_can_overfit or safeguards.can_overfit(own_parameters, feed)):
            return StageRows(feed, None, known)
        other_rows = known.mean_rows not in (None, count)
        own = self._validation_loader() if self._default_metrics().epoch else None
        loaders = own, self.train_loader, state.validation_loader
        known = replace(known, noise_is_checked=True, noise_from_other_rows=other_rows)
        rows = safeguards.unseen_rows(
            feed, loaders, known, other_rows or not known.mean_can_overfit
        )
        if rows.held_out is None and known.mean_can_overfit:
            raise safeguards.no_unseen_rows(self.name)
        return rows

    def _require_residuals(self, state: TrainingState, parameters: Any, feed: Feed) -> None:
        sample, size = feed.survey.sample, sum(leaf.size for leaf in jax.tree.leaves(parameters))
        count = safeguards.row_count(feed)
        if size < count * sample.targets[0].size:
            return
        mean = outputs_of(self._network(state).whole(), sample.inputs)[0]
        require_same_shape(sample.targets.shape, mean.shape, "the mean model")
        error = np.average((sample.targets - mean) ** 2, weights=sample.sample_weight)
        if error < _BY_HEART * sample.targets.var():
            raise TercetError(
                f"variance stage: the mean network's {size} parameters have learnt its {count} "
                "rows by heart, so their residuals say nothing of the noise, and they are too few "
                "to hold any out. Use a smaller network, or more rows"
            )

    def _judged(self, state: TrainingState, plan: Plan, task: Objective, rows: StageRows) -> Plan:
        held_out, survey, draws = rows.held_out, rows.feed.survey, _previous_draws(state)
        assert held_out is not None

        def moments(network: Network, batch: Batch) -> tuple[Any, Any]:
            return outputs_of(network.whole(), batch.inputs)

        def means(batch: Batch) -> np.ndarray:
            """With the draws on the last axis."""
            if draws is None:
                return moments(task.network, batch)[0][..., None]
            return draws.by_row(batch.inputs).mean

        unseen, centres = held_out.predicted(means)

        def variances(weights: DescentState) -> np.ndarray:
            network = task.network.with_arrays(*jax.device_get(weights[:2]))
            return held_out.predicted(lambda batch: moments(network, batch)[1])[1].astype(float)

        def judge(weights: DescentState) -> float:
            arrays = unseen, centres.mean(axis=-1, dtype=float), variances(weights)
            return _loss_at_best_level(*safeguards.by_output(arrays, unseen.targets.ndim, survey))

        def factor(weights: DescentState) -> np.ndarray:
            outputs = Outputs(centres, variances(weights)[..., None])
            return safeguards.noise_factor(Normal(), unseen, outputs, survey, unseen=True)

        scales = _scales(task.network.build())
        outputs = int(np.prod(safeguards.output_shape(survey)))
        holds_factor = bool(scales) and all(outputs in (1, each.size) for _, each in scales)

        def settle(weights: DescentState) -> DescentState:
            if not holds_factor:
                return weights
            pair, found = (
                task.network_at(weights.parameters, weights.buffers).build(),
                factor(weights),
            )
            _set_scales(pair, lambda scale: scale.ravel() * found)
            return weights._replace(buffers=buffers_of(pair))

        def finish(weights: DescentState) -> Safeguards:
            known = plan.finish(weights)
            return known if holds_factor else replace(known, noise_factor=factor(weights).tolist())

        return replace(plan, judge=judge, settle=settle, finish=finish)

    def _objective(self, state: TrainingState, network: Network, rows: StageRows) -> Objective:
        feed, pair = rows.feed, network.build()
        sample = feed.survey.sample
        mean, variance = outputs_of(Network.of(pair), sample.inputs)
        require_same_shape(sample.targets.shape, mean.shape, "the mean model")
        weight = np.asarray(sample.sample_weight, np.float64)
        if (draws := _previous_draws(state)) is not None:
            draws = draws.thinned(_STEP_DRAWS)
        means = mean[None] if draws is None else draws.moments(sample.inputs)[0]
        # An exact fit leaves only rounding, which is then the scale.
        squared = ((sample.targets - means.astype(float)) ** 2).mean(axis=0)
        squared = squared + (1e-7 * sample.targets) ** 2 + 1e-24
        axes = per_output(squared, feed.survey.ragged_targets)
        scale = (weight * squared + 1e-50).sum(axis=axes) / (weight + 1e-50).sum(axis=axes)

        _set_scales(pair, lambda old: scale if scale.size == old.size else scale.mean())
        must_travel = not _scales(pair) and jax.tree.leaves(network.parameters)
        if must_travel and not 1 / _REACH < np.median(variance) / scale.mean() < _REACH:
            raise TercetError(
                f"the squared residuals average {scale.mean():.3g}, but the variance model starts "
                f"at {np.median(variance):.3g}; end it in a GammaHead, which rescales itself, or "
                "standardise the targets"
            )
        return GammaLikelihood(
            replace(network, buffers=buffers_of(pair)),
            Static(self.optimizer.tx.update),
            feed.survey.weight / feed.survey.batches,
            (1e-8 * scale).astype(sample.targets.dtype),
            None if draws is None else tuple(vars(draws).values()),
        )


def _previous_draws(state: TrainingState) -> FinitePosterior | None:
    if (posterior := state.previous_posterior) is None:
        return None
    count = None if posterior.num_draws else _ROUND_DRAWS
    return posterior.draws(derive_seed(state.rng_state, "round"), count).thinned(_ROUND_DRAWS)


def _loss_at_best_level(rows: Batch, mean: np.ndarray, variance: np.ndarray) -> float:
    """The Gaussian NLL once the variance is scaled to the rows, so that its shape alone counts."""
    weight, errors = rows.sample_weight + 1e-300, (rows.targets - mean) / variance**0.5
    if rows.censored is not None:  # a bound says only that the error is at least so large
        errors = np.where(rows.censored, np.maximum(rows.censored * errors, 1), errors)
    level = np.average(errors**2, 0, weight) + 1e-30
    dist = Gaussian(mean, np.sqrt(level * variance))
    return -float(np.average(rows.observation.log_score(dist), weights=weight))


def _scales(pair: ModelPair) -> list[Any]:
    return list(nnx.to_flat_state(nnx.state(pair, ResidualScale)))


def _set_scales(pair: ModelPair, new: Callable[[np.ndarray], Any]) -> None:
    """Replace each `ResidualScale` by one value, or one for each of its elements."""
    for path, variable in _scales(pair):
        old = np.asarray(variable.get_value())
        value: Any = np.resize(new(old), old.shape).astype(old.dtype)
        for part in reversed(path):
            value = {part: value}
        assign(pair, value)

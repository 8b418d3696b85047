"""Stage two: a Gamma network on the frozen mean's squared residuals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from flax import nnx

from tercet.errors import TercetError
from tercet.likelihoods import Likelihood
from tercet.networks.functional import ModelPair, Network, assign, buffers_of, outputs_of
from tercet.networks.heads import ResidualScale
from tercet.networks.static import Static
from tercet.predictive import Gaussian, Predictive, Recorded, Recording, require_same_shape
from tercet.predictive.warps import Line
from tercet.stages.objectives import GammaLikelihood, Objective
from tercet.stages.options import Optimizer, SupervisedStageOptions
from tercet.stages.supervised import SupervisedStage
from tercet.training.batch import Loader
from tercet.training.feed import Feed
from tercet.training.metrics import MetricSuite
from tercet.training.state import ParameterRole, StageState, TrainingState

# How far from the residuals' size a model without a ResidualScale may start.
_REACH = 1e4


class GammaVarianceStage(SupervisedStage):
    """Freezes the mean, and trains `model` in place as a Gamma over the squared residuals.

    Afterwards `model(inputs).mean()` is the aleatoric variance in the target's units. Residuals
    are computed batch by batch, so nothing is copied. Layers shared with the mean stay as they are.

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
        line, recording = state.likelihood.standardisation, state.likelihood.recording
        if (line, recording) == (Line(), Recording()):
            return Gaussian(*jax.device_put((mean, variance**0.5)))
        latent = Gaussian(
            line.inverse(mean.astype(float)), line.unit * variance.astype(float) ** 0.5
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

    def _objective(self, network: Network, feed: Feed) -> Objective:
        sample, pair = feed.survey.sample, network.build()
        mean, variance = outputs_of(Network.of(pair), sample.inputs)
        require_same_shape(sample.targets.shape, mean.shape, "the mean model")
        weight = np.asarray(sample.sample_weight, np.float64)
        # An exact fit leaves only rounding, which is then the scale.
        squared = (sample.targets - mean.astype(float)) ** 2 + (1e-7 * sample.targets) ** 2 + 1e-24
        scale = (weight * squared + 1e-50).sum(axis=0) / (weight + 1e-50).sum(axis=0)

        scales = nnx.to_flat_state(nnx.state(pair, ResidualScale))
        for path, variable in scales:
            fitted = scale.ravel() if scale.size == variable.size else scale.mean()
            value: Any = np.broadcast_to(fitted, variable.shape).astype(variable.dtype)
            for part in reversed(path):
                value = {part: value}
            assign(pair, value)
        must_travel = not len(scales) and jax.tree.leaves(network.parameters)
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
            (1e-8 * scale).astype(mean.dtype),
        )

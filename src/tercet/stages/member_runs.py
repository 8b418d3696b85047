"""One member of a `StagedNetwork` through the stages: their lengths, loaders and optimiser."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from flax import nnx

from tercet.inference.family import ModelFamily
from tercet.inference.laplace import Laplace
from tercet.inference.posteriors import FinitePosterior
from tercet.inference.priors import DefaultPrior
from tercet.inference.sghmc import SGHMC
from tercet.networks.functional import ModelPair, Network, parameters_of
from tercet.networks.noise_layer import NoiseLayer
from tercet.networks.rescaling import read_last_layer
from tercet.networks.restarting import restart
from tercet.networks.twin import Twin
from tercet.stages.base import StageResult
from tercet.stages.recipe import StageRecipe
from tercet.stages.safeguards import can_overfit, output_shape, row_count
from tercet.stages.sources import Source
from tercet.training.batch import Loader
from tercet.training.feed import Feed
from tercet.training.state import TrainingState

if TYPE_CHECKING:
    from tercet.stages.network import StagedNetwork

# Longer steps than SGHMC's own default predict better in a given time, and unseen rows check them.
DEFAULT_METHOD = SGHMC(heat=0.1, burn_in_heat=0.75)
# Steps twice as long again make a posterior too wide, unless its chains still have far to travel.
TRAVELLING_METHOD = SGHMC(heat=0.4, burn_in_heat=3.0)
STAGE_SETTINGS = "method", "prior", "inferred_subnetwork", "temperature", "chains"
_RUN_SETTINGS = "likelihood", "optimizer", "safeguard", "event_sinks"


class Lengths(NamedTuple):
    """By default a stage takes so many steps or, if that is more, so many passes over the rows."""

    mean_steps: int
    posterior_steps: int
    passes: int
    draws: int


_ALONE, _AMONG_MEMBERS = Lengths(2000, 4000, 10, 64), Lengths(900, 2000, 6, 32)
_FULL_BATCH_STEPS = 1000
_MEAN_EPOCHS_PER_VARIANCE_EPOCH = 4
# An epoch costs a few steps' time to start, so a default run is cut into only so many.
_MEAN_EPOCHS, _POSTERIOR_EPOCHS = 60, 10
# Weight decay is so many rows over the number there are, as a prior's pull would be. On noisy rows
# it halves the error that stopping at the best epoch leaves; on clean ones it blurs the fit.
_DECAY_ROWS, _MOST_DECAY = 300, 0.5


class TrainedMean(NamedTuple):
    """It comes with a copy of the variance module, which may share its layers."""

    result: StageResult
    variance: nnx.Module | None


@dataclass(frozen=True)
class MemberRun:
    """
    Attributes:
        feed: Of all the training rows, one pass to an epoch.
        members: How many there are, of which this is number `index`.
        decays: Whether the mean is trained with weight decay.
        runs: How many runs of the posterior stage share its default length.
        turn: How many of those came before this one.
        shares_features: Whether the default variance network may be a `NoiseLayer`. That needs a
            sampler to move the features for it.
    """

    model: "StagedNetwork"
    source: Source
    feed: Feed
    members: int = 1
    index: int = 0
    decays: bool = False
    runs: int = 1
    turn: int = 0
    shares_features: bool = False

    def learn_mean(self) -> TrainedMean:
        mean, variance = nnx.clone((self.model.mean, self.model.variance))
        if self.index:
            restart(mean, np.random.default_rng([self.model.seed, self.index]))
        recipe, loader = self._supervised(self.decays)
        return TrainedMean(recipe.learn_mean(mean, loader), variance)

    def warm_up(self, trained: TrainedMean | None = None) -> TrainingState:
        """Through the variance stage, from a mean that is `trained` already or is trained now."""
        model = self.model
        if model.trained:
            mean, variance = nnx.clone((model.mean, model.variance))
            state = TrainingState.from_trained_mean(mean, model.seed, likelihood=model.likelihood)
        else:
            result, variance = trained or self.learn_mean()
            state = result.state
        if variance is None:
            variance = self._default_variance(state.model_components["mean_model"])
        self._learn_noise(state, variance)
        return state

    def infer(self, warm: TrainingState) -> tuple[TrainingState, FinitePosterior]:
        """The posterior stage, and any further rounds, on a branch of `warm`."""
        (recipe, loader), state = self._posterior(), warm.branch()
        draws = recipe.infer(state, loader, self.model.shape_model)
        for _ in range(1, self.model.rounds):
            state = state.next_round()
            models = state.model_components  # copied, since other variants start from them too
            models["mean_model"], models["variance_model"] = nnx.clone(
                (models["mean_model"], models["variance_model"])
            )
            self._learn_noise(state, models["variance_model"])
            draws = recipe.infer(state, loader, self.model.shape_model)
        return state, draws

    def go_on(self, draws: FinitePosterior) -> FinitePosterior:
        """Another run of the posterior stage, from where `draws` ended."""
        (recipe, loader), family = self._posterior(), draws.last_family()
        has_level = family.frozen is not None and family.noise_factor is not None
        start = replace(family, infers_level=self.samples and has_level)
        later = recipe.infer_from(start, loader)
        return replace(later, family=replace(later.family, network=draws.family.network))

    def infer_like(self, mean: nnx.Module, family: ModelFamily) -> FinitePosterior:
        """Train `mean` on these rows, and infer from there under the family's prior and noise."""
        inferred = self.model.inferred_subnetwork
        recipe, loader = self._supervised(decays=False)
        recipe.learn_mean(mean, loader, inferred)
        start = family.network.parameters | {"mean_model": parameters_of(mean, inferred)}
        recipe, loader = self._posterior()
        return recipe.infer_from(
            replace(family, network=replace(family.network, parameters=start)), loader
        )

    @property
    def samples(self) -> bool:
        return bool(getattr(self.model.method, "samples", False))

    @property
    def samples_noise(self) -> bool:
        return self.samples and self._noise == "averaged"

    def _default_variance(self, mean: nnx.Module) -> nnx.Module:
        sample, outputs = self.feed.survey.sample, output_shape(self.feed.survey)
        layer = read_last_layer(Network.of(ModelPair(mean)), sample.inputs, sample.targets[0].size)
        if self.shares_features and layer.names:
            return NoiseLayer(mean, layer.names, outputs).reading(layer.feature_sizes)
        twin = Twin(mean, outputs)
        twin.start(sample.inputs, layer)
        return twin

    def _learn_noise(self, state: TrainingState, variance: nnx.Module) -> None:
        recipe, loader = self._supervised(can_overfit(parameters_of(variance), self.feed))
        recipe.learn_noise(state, variance, loader)

    def _supervised(self, decays: bool) -> tuple[StageRecipe, Loader]:
        steps = self._steps(self._lengths.mean_steps)
        epochs, loader = self._epochs(self.model.epochs, steps, _MEAN_EPOCHS)
        decay = min(_MOST_DECAY, _DECAY_ROWS / row_count(self.feed)) if decays else 0.0
        return replace(self._recipe(epochs), weight_decay=decay), loader

    def _posterior(self) -> tuple[StageRecipe, Loader]:
        method, epochs = self.model.method, self.model.posterior_epochs
        if isinstance(method, Laplace):
            epochs = epochs or math.ceil(row_count(self.feed) / self.feed.survey.rows)
        elif steps := getattr(method, "full_batch_steps", None):
            epochs = epochs or math.ceil(_FULL_BATCH_STEPS / steps)
        # A user's own burn-in or thinning was chosen for a run of the full length.
        is_scheduled = getattr(method, "burn_in", None) or getattr(method, "thinning", None)
        steps = self._steps(self._lengths.posterior_steps) // self.runs
        steps = max(steps, _ALONE.posterior_steps) if is_scheduled else steps
        epochs, loader = self._epochs(epochs, steps, _POSTERIOR_EPOCHS)
        return self._recipe(epochs), loader

    def _steps(self, least: int) -> int:
        return max(least, self._lengths.passes * self.feed.survey.batches)

    def _epochs(self, given: int | None, steps: int, parts: int) -> tuple[int, Loader]:
        """The epochs that the user gave, or else those that make `steps`, and their loader."""
        batches, seed = self.feed.survey.batches, self._seed
        if given is None and self.source.may_cut_epochs:
            return parts, self.source.loader(seed, math.ceil(steps / parts))
        return given or math.ceil(steps / batches), self.source.loader(seed)

    def _recipe(self, epochs: int) -> StageRecipe:
        settings: dict[str, Any] = {
            name: getattr(self.model, name) for name in STAGE_SETTINGS + _RUN_SETTINGS
        }
        return StageRecipe(
            epochs=epochs,
            variance_epochs=math.ceil(epochs / _MEAN_EPOCHS_PER_VARIANCE_EPOCH),
            posterior_epochs=epochs,
            num_draws=self.model.num_draws or self._lengths.draws,
            seed=self._seed,
            noise=self._noise,
            decays_vectors=False,
            keeps_sampled_noise=self.samples,
            **settings,
        )

    @property
    def _noise(self) -> str:
        """A user's prior or subnetwork speaks of the mean alone, and so leaves the noise fixed."""
        model = self.model
        is_plain = isinstance(model.prior, DefaultPrior) and model.inferred_subnetwork is nnx.Param
        suits = self.members > 1 and isinstance(model.method, SGHMC) and model.safeguard
        return model.noise or ("averaged" if is_plain and suits else "fixed")

    @property
    def _lengths(self) -> Lengths:
        return _ALONE if self.members == 1 else _AMONG_MEMBERS

    @property
    def _seed(self) -> int:
        if not self.index and not self.turn:
            return self.model.seed
        sequence = np.random.SeedSequence([self.model.seed, self.index, self.turn])
        return int(sequence.generate_state(1)[0])

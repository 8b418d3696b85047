"""The three stages in order, as both the estimator and `StagedNetwork` run them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import optax
from flax import nnx

from tercet.inference.family import ModelFamily, warm_started_family
from tercet.inference.posteriors import FinitePosterior, warm_start
from tercet.inference.priors import IsotropicGaussianPrior, Prior
from tercet.inference.problem import InferenceMethod
from tercet.likelihoods import Likelihood, Normal
from tercet.networks.compiling import CpuOptions
from tercet.stages.base import Stage, StageResult
from tercet.stages.mean import MeanStage
from tercet.stages.options import PosteriorStageOptions, SupervisedStageOptions, create_optimizer
from tercet.stages.posterior import GivenFamilyStage, PosteriorStage, SampledNoiseStage
from tercet.stages.variance import GammaVarianceStage
from tercet.training.batch import Loader
from tercet.training.events import EventSink
from tercet.training.feed import Feed
from tercet.training.schedule import cosine_adam
from tercet.training.state import StageState, TrainingState

_LEARNING_RATE = 0.01


@dataclass(frozen=True, kw_only=True)
class StageRecipe:
    """The settings of one run through the stages. A loader's validation split safeguards them.

    Attributes:
        method: None stops after the variance stage, with the trained networks as the only draw.
        optimizer: For the mean and the variance. By default AdamW, from 0.01 down a cosine.
        weight_decay, decays_vectors: Of that default. Vectors are biases and norms' scales.
        judged_out_of_fold: Whether the caller scores and recalibrates the draws on unseen rows.
        keeps_sampled_noise: Whether the safeguards leave the noise's last rescaling to the caller.
        safeguard: False is a user's demand that the stages do no more than they are told.
    """

    method: InferenceMethod | None
    epochs: int
    variance_epochs: int
    posterior_epochs: int
    num_draws: int
    seed: int = 0
    likelihood: Likelihood = field(default_factory=Normal)
    noise: str = "fixed"
    prior: Prior = field(default_factory=IsotropicGaussianPrior)
    inferred_subnetwork: Any = nnx.Param
    temperature: float = 1.0
    chains: int = 1
    optimizer: optax.GradientTransformation | None = None
    weight_decay: float = 0.0
    decays_vectors: bool = True
    judged_out_of_fold: bool = False
    keeps_sampled_noise: bool = False
    safeguard: bool = True
    event_sinks: Sequence[EventSink] = ()
    devices: Sequence[Any] | None = None
    cpu_options: CpuOptions = ()

    @property
    def is_safeguarded(self) -> bool:
        """Training residuals run small, so noise that is learnt from them needs unseen rows.

        A chain that samples its noise network corrects that itself, if someone then checks it.
        """
        samples_noise = getattr(self.method, "samples", False) and self.noise == "averaged"
        return self.safeguard and not (samples_noise and self.judged_out_of_fold)

    def warm_up(self, mean: nnx.Module, variance: nnx.Module, loader: Loader) -> TrainingState:
        """Train the two modules in place, one after the other."""
        state = self.learn_mean(mean, loader).state
        self.learn_noise(state, variance, loader)
        return state

    def learn_mean(self, mean: nnx.Module, loader: Loader, wrt: Any = nnx.Param) -> StageResult:
        optimizer = create_optimizer(mean, self._optimizer(self.epochs, loader), wrt)
        options = SupervisedStageOptions(self.epochs, **self._options)
        state = TrainingState(self.seed, likelihood=self.likelihood)
        return _run(MeanStage(mean, optimizer, loader, options), state)

    def learn_noise(self, state: TrainingState, variance: nnx.Module, loader: Loader) -> None:
        optimizer = create_optimizer(variance, self._optimizer(self.variance_epochs, loader))
        options = SupervisedStageOptions(self.variance_epochs, **self._options)
        _run(GammaVarianceStage(variance, optimizer, loader, options, ("train",)), state)

    def infer(
        self, state: TrainingState, loader: Loader, shape_model: nnx.Module | None = None
    ) -> FinitePosterior:
        """Take a warm `state` through the posterior stage. Pass a `branch()` to keep it warm.

        Whatever the safeguards found of the noise's level is in the draws' `family.noise_factor`.
        """
        if self.method is not None:
            kind = SampledNoiseStage if self.keeps_sampled_noise else PosteriorStage
            return self._draws(partial(kind, shape_model=shape_model), state, loader)
        models, factor = state.model_components, state.safeguards.noise_factor
        family = warm_started_family(
            models["mean_model"],
            models["variance_model"],
            likelihood=self.likelihood,
            shape_model=shape_model,
        )
        return warm_start(family if factor == 1 else family.with_noise_times(factor))

    def infer_from(self, family: ModelFamily, loader: Loader) -> FinitePosterior:
        """The posterior of the loader's rows, from the start, prior and noise of `family`.

        With `draws.last_family()`, a run goes on from where it stopped. No row is set aside.
        """
        if self.method is None:
            return warm_start(family)
        state = TrainingState(self.seed, StageState.VARIANCE_READY, likelihood=self.likelihood)
        return self._draws(partial(GivenFamilyStage, family=family), state, loader)

    def _draws(
        self, kind: Callable[..., PosteriorStage], state: TrainingState, loader: Loader
    ) -> FinitePosterior:
        options = PosteriorStageOptions(
            self.posterior_epochs,
            self.num_draws,
            check_fit=not self.judged_out_of_fold,
            **self._options,
        )
        stage = kind(
            self.method,
            loader,
            getattr(loader, "dataset_size", None) or Feed(loader, "train", "posterior").survey.rows,
            options,
            prior=self.prior,
            inferred_subnetwork=self.inferred_subnetwork,
            temperature=self.temperature,
            noise=self.noise,
            likelihood=None if self.likelihood == state.likelihood else self.likelihood,
            chains=self.chains,
        )
        _run(stage, state)
        return stage.draws()

    def _optimizer(self, epochs: int, loader: Loader) -> optax.GradientTransformation:
        if self.optimizer is not None:
            return self.optimizer
        batches = getattr(loader, "batches_per_epoch", None)
        steps = epochs * (batches or Feed(loader, "train", "mean").survey.batches)
        return cosine_adam(
            _LEARNING_RATE, steps, self.weight_decay, decays_vectors=self.decays_vectors
        )

    @property
    def _options(self) -> dict[str, Any]:
        return {
            "event_sinks": self.event_sinks,
            "devices": self.devices,
            "cpu_options": self.cpu_options,
            "safeguard": self.is_safeguarded,
        }


def _run(stage: Stage, state: TrainingState) -> StageResult:
    stage.prepare(state)
    return stage.train(state)

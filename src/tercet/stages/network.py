"""All three stages in one call."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import optax
from flax import nnx

from tercet.errors import TercetError, require_choice, require_count, require_positive
from tercet.inference.chains import Convergence
from tercet.inference.laplace import Laplace
from tercet.inference.posteriors import FinitePosterior
from tercet.inference.priors import DefaultPrior, Prior
from tercet.inference.problem import InferenceMethod
from tercet.inference.sghmc import SGHMC
from tercet.likelihoods import Likelihood, Normal
from tercet.networks.functional import ModelPair, parameters_of
from tercet.networks.inputs import Inputs, columns_of, in_order
from tercet.networks.twin import Twin
from tercet.predictive import Predictive
from tercet.stages.base import StageResult
from tercet.stages.fitted import FittedNetworks
from tercet.stages.recipe import StageRecipe
from tercet.stages.safeguards import can_overfit, output_shape, row_count
from tercet.training.batch import ArrayLoader, Batch, Loader, WithValidation
from tercet.training.events import EventSink
from tercet.training.feed import Feed
from tercet.training.observing import Observer
from tercet.training.state import TrainingState

# Weight decay is so many rows over the number there are, as a prior's pull would be. On noisy rows
# it halves the error that stopping at the best epoch leaves; on clean ones it blurs the fit.
_DECAY_ROWS, _MOST_DECAY = 300, 0.5
# A default run takes this many steps or, if the rows are so many that it is more, passes over them.
_MEAN_STEPS, _MINIBATCH_STEPS, _FULL_BATCH_STEPS, _LEAST_EPOCHS = 2000, 4000, 1000, 10
_MEAN_EPOCHS_PER_VARIANCE_EPOCH = 4
_STAGE_SETTINGS = "method", "prior", "inferred_subnetwork", "temperature", "noise", "chains"
_POSTERIOR_SETTINGS = *_STAGE_SETTINGS, "shape_model", "rounds", "posterior_epochs", "num_draws"
_RECIPE_SETTINGS = (
    *_STAGE_SETTINGS,
    *("num_draws", "seed", "likelihood", "optimizer", "safeguard", "event_sinks"),
)


@dataclass(eq=False)
class StagedNetwork:
    """Your own Flax NNX modules, through the mean, variance and posterior stages.

    `fit` trains copies, so the modules that you pass never change.

    Args:
        mean: Maps inputs to an array shaped as the targets are.
        variance: Maps inputs to a `Gamma`, as a `GammaHead` does. By default it is a copy of the
            trained mean under such a head.
        method: How the posterior is inferred.
        trained: Whether `mean` is trained already, and skips its stage. If it can overfit, `fit`
            then needs `validation` rows that it has never seen.
        chains: Runs of the method, whose draws are pooled.
        rounds: How often the variance and posterior stages take turns.
        optimizer: For the mean and the variance. By default Adam, from 0.01 down a cosine. A mean
            that overfits is then trained again with weight decay, and the better one is kept.
        epochs: Of the mean; by default 2,000 steps, and at least 10. The variance has a quarter.
        posterior_epochs: By default 4,000 steps and at least 10, or 1,000 steps on all the rows.
        num_draws: Of each chain.
        safeguard: As in the stages' options.
        likelihood, shape_model, prior, inferred_subnetwork, temperature, noise: As in
            `PosteriorStage`.
    """

    mean: nnx.Module = field(repr=False)
    variance: nnx.Module | None = field(default=None, repr=False)
    _: KW_ONLY
    method: InferenceMethod = field(default_factory=SGHMC)
    trained: bool = False
    chains: int = 1
    rounds: int = 1
    likelihood: Likelihood = field(default_factory=Normal)
    shape_model: nnx.Module | None = field(default=None, repr=False)
    prior: Prior = field(default_factory=DefaultPrior)
    inferred_subnetwork: Any = field(default=nnx.Param, repr=False)
    temperature: float = 1.0
    noise: str = "fixed"
    optimizer: optax.GradientTransformation | None = field(default=None, repr=False)
    batch_size: int = 64
    epochs: int | None = None
    posterior_epochs: int | None = None
    num_draws: int = 64
    seed: int = 0
    safeguard: bool = True
    event_sinks: Sequence[EventSink] = field(default=(), repr=False)
    _fitted: FittedNetworks | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("mean", "variance"):
            module = getattr(self, name)
            if not isinstance(module, nnx.Module) and (name == "mean" or module is not None):
                raise TercetError(f"{name} must be a Flax NNX module; got {type(module).__name__}")
        if isinstance(self.method, type) or not hasattr(self.method, "step"):
            raise TercetError(f"method must be one such as tercet.MCLMC(); got {self.method!r}")
        if not isinstance(self.likelihood, Likelihood):
            raise TercetError(f"likelihood must be one such as Normal(); got {self.likelihood!r}")
        for name in ("chains", "rounds", "batch_size", "num_draws", "epochs", "posterior_epochs"):
            if getattr(self, name) is not None or not name.endswith("epochs"):
                require_count(name, getattr(self, name))
        require_positive("temperature", self.temperature)
        require_choice("noise", self.noise, ("fixed", "averaged"))

    def fit(
        self,
        inputs: Inputs | Loader,
        targets: Any = None,
        sample_weight: Any = None,
        censored: Any = None,
        *,
        validation: tuple[Inputs, Any] | Batch | None = None,
    ) -> Self:
        """Run the stages on arrays, which are those of a `Batch`, or on a loader alone.

        Args:
            validation: `(inputs, targets)` of rows that the mean never learns from. By default the
                loader's validation split or, if the mean can overfit, some rows chosen at random.
        """
        rows = inputs, targets, sample_weight, censored
        [fitted] = self.fit_variants([{}], *rows, validation=validation)
        self._fitted = fitted._fitted
        return self

    def fit_variants(
        self,
        variants: Iterable[Mapping[str, Any]],
        inputs: Inputs | Loader,
        targets: Any = None,
        sample_weight: Any = None,
        censored: Any = None,
        *,
        validation: tuple[Inputs, Any] | Batch | None = None,
    ) -> list[Self]:
        """A fitted copy for each change to the posterior's settings, such as `{"chains": 4}`.

        The mean and variance stages run once for all of them.
        """
        copies = []
        for changes in variants:
            for name in changes:
                require_choice("a variant's setting", name, _POSTERIOR_SETTINGS)
            copies.append(replace(self, **changes))
        feed = self._feed(Batch(inputs, targets, sample_weight, censored), validation)
        warm = self._warm_up(feed)
        for copy in copies:
            state, draws = copy._infer(warm.branch(), feed)
            chains = copy.chains if state.model_components["posterior"].num_draws else None
            copy._fitted = FittedNetworks.of(state, draws, chains, feed.survey, columns_of(inputs))
        return copies

    @property
    def fitted(self) -> FittedNetworks:
        """The trained modules, the posterior's draws and the metrics' history."""
        if self._fitted is None:
            raise TercetError("this StagedNetwork is not fitted; call fit, or StagedNetwork.load")
        return self._fitted

    def predict(self, inputs: Inputs) -> Predictive:
        """The posterior predictive, in NumPy and in the targets' units."""
        return self.fitted.draws.predictive(self.fitted.read(inputs)).to_numpy()

    def convergence(self, inputs: Inputs) -> Convergence:
        """R-hat and the effective sample size of the draws' means at `inputs`."""
        fitted = self.fitted
        return Convergence.of(fitted.draws.moments(fitted.read(inputs))[0], fitted.chains)

    def posterior_of(self, inputs: Inputs, targets: Any, seed: int = 0) -> FinitePosterior:
        """The draws that other rows would give, under the prior and the noise of this fit."""
        model, fitted = replace(self, seed=seed), self.fitted
        feed, family = model._feed(Batch(fitted.read(inputs), targets), None), fitted.draws.family
        mean, recipe = nnx.clone(fitted.mean), model._recipe(feed)
        recipe.learn_mean(mean, feed.loader, self.inferred_subnetwork)
        start = family.network.parameters | {
            "mean_model": parameters_of(mean, self.inferred_subnetwork)
        }
        family = replace(family, network=replace(family.network, parameters=start))
        return recipe.infer_from(family, feed.loader)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file of arrays and JSON. It holds no code and none of your rows."""
        self.fitted.save(Path(path))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        mean: nnx.Module,
        variance: nnx.Module | None = None,
        **settings: Any,
    ) -> Self:
        """Read a file, given modules that are built like those it was fitted with.

        Their weights do not matter. A `likelihood` or `shape_model` is code, so pass it again.
        """
        model = cls(mean, variance, **settings)
        modules = ModelPair(mean, variance, model.shape_model)
        model._fitted = FittedNetworks.load(Path(path), modules, model.likelihood)
        return model

    def _feed(self, rows: Batch, validation: tuple[Inputs, Any] | Batch | None) -> Feed:
        observe = Observer(self.likelihood, warm_start=True)
        return Feed(self._loader(rows, validation), "train", "mean", observe=observe)

    def _loader(self, rows: Batch, validation: tuple[Inputs, Any] | Batch | None) -> Loader:
        extras = {"sample_weight": rows.sample_weight, "censored": rows.censored}
        if callable(loader := rows.inputs):
            if any(each is not None for each in (rows.targets, *extras.values())):
                raise TercetError("a loader's batches hold the targets, the weights and censoring")
        elif rows.targets is None:
            raise TercetError("fit takes inputs and targets, or a loader; the targets are missing")
        else:
            loader = ArrayLoader(
                rows.inputs, rows.targets, self.batch_size, seed=self.seed, **extras
            )
        if validation is None:
            return loader
        if isinstance(validation, tuple | list) and len(validation) == 2:
            validation = Batch(*validation)
        if not isinstance(validation, Batch):
            came = type(validation).__name__
            raise TercetError(f"validation must be (inputs, targets) or a Batch; got {came}")
        inputs = in_order(validation.inputs, columns_of(rows.inputs))
        return WithValidation(loader, replace(validation, inputs=inputs))

    def _warm_up(self, feed: Feed) -> TrainingState:
        if self.trained:
            mean, variance = nnx.clone((self.mean, self.variance))
            state = TrainingState.from_trained_mean(mean, self.seed, likelihood=self.likelihood)
        else:
            result, variance = self._learn_mean(feed, decay=0.0)
            if self.optimizer is None and _overfitted(result):
                tries = (result, variance), self._learn_mean(feed, _decay(feed))
                result, variance = min(tries, key=lambda each: each[0].unseen_loss or 0)
            state, mean = result.state, result.state.model_components["mean_model"]
        if variance is None:
            variance = Twin(mean, output_shape(feed.survey))
            variance.start(feed.survey.sample.inputs)
        self._learn_noise(variance, state, feed)
        return state

    def _learn_mean(self, feed: Feed, decay: float) -> tuple[StageResult, nnx.Module | None]:
        """Train a copy. It comes with one of the variance module, which may share its layers."""
        mean, variance = nnx.clone((self.mean, self.variance))
        recipe = replace(self._recipe(feed), weight_decay=decay)
        return recipe.learn_mean(mean, feed.loader), variance

    def _learn_noise(self, variance: nnx.Module, state: TrainingState, feed: Feed) -> None:
        decay = _decay(feed) if can_overfit(parameters_of(variance), feed) else 0.0
        replace(self._recipe(feed), weight_decay=decay).learn_noise(state, variance, feed.loader)

    def _infer(self, state: TrainingState, feed: Feed) -> tuple[TrainingState, FinitePosterior]:
        recipe = self._recipe(feed)
        draws = recipe.infer(state, feed.loader, self.shape_model)
        for _ in range(1, self.rounds):
            state = state.next_round()
            models = state.model_components  # copied, since other variants start from them too
            models["mean_model"], models["variance_model"] = nnx.clone(
                (models["mean_model"], models["variance_model"])
            )
            self._learn_noise(models["variance_model"], state, feed)
            draws = recipe.infer(state, feed.loader, self.shape_model)
        return state, draws

    def _recipe(self, feed: Feed) -> StageRecipe:
        epochs = self._mean_epochs(feed)
        return StageRecipe(
            epochs=epochs,
            variance_epochs=math.ceil(epochs / _MEAN_EPOCHS_PER_VARIANCE_EPOCH),
            posterior_epochs=self._posterior_epochs(feed),
            decays_vectors=False,
            **{name: getattr(self, name) for name in _RECIPE_SETTINGS},
        )

    def _mean_epochs(self, feed: Feed) -> int:
        return self.epochs or max(_LEAST_EPOCHS, math.ceil(_MEAN_STEPS / feed.survey.batches))

    def _posterior_epochs(self, feed: Feed) -> int:
        if self.posterior_epochs is not None:
            return self.posterior_epochs
        if isinstance(self.method, Laplace):
            return math.ceil(row_count(feed) / feed.survey.rows)
        if steps := getattr(self.method, "full_batch_steps", None):
            return math.ceil(_FULL_BATCH_STEPS / steps)
        return max(_LEAST_EPOCHS, math.ceil(_MINIBATCH_STEPS / feed.survey.batches))


def _decay(feed: Feed) -> float:
    return min(_MOST_DECAY, _DECAY_ROWS / row_count(feed))


def _overfitted(result: StageResult) -> bool:
    """Whether the last quarter of training, at the least, made the mean worse on unseen rows."""
    return result.best_epoch is not None and result.best_epoch < 3 / 4 * result.epochs

"""Stage three: a posterior over networks."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from flax import nnx

from tercet.errors import TercetError, require_choice, require_count, require_positive
from tercet.inference.family import ModelFamily, warm_started_family
from tercet.inference.posteriors import FinitePosterior, Posterior, pooled_predictive
from tercet.inference.priors import IsotropicGaussianPrior, Prior
from tercet.inference.problem import BatchWithVariance, InferenceMethod, PosteriorProblem
from tercet.likelihoods import Likelihood, Outputs
from tercet.networks.compiling import compiled
from tercet.networks.functional import named_leaves
from tercet.networks.heads import SharedShape
from tercet.networks.static import Static
from tercet.predictive import Predictive, require_same_shape
from tercet.predictive.numerics import Key
from tercet.stages import identity
from tercet.stages.base import Plan, Stage
from tercet.stages.guards import require_sound
from tercet.stages.options import PosteriorStageOptions
from tercet.storage.stores import Checkpoint
from tercet.training.batch import Batch, Loader
from tercet.training.driver import Scores
from tercet.training.feed import SCORING_BLOCK_BYTES, Feed, Survey, gather
from tercet.training.keys import as_key, derive_seed
from tercet.training.loop import Metrics
from tercet.training.state import ParameterRole, StageState, TrainingState

_UNIT_PRIOR = IsotropicGaussianPrior(precision=1.0)
_log_prior = compiled(PosteriorProblem.log_prior)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Inference:
    method: Static[InferenceMethod]
    problem: PosteriorProblem

    def prepare(self, batch: Batch) -> Batch:
        return self.problem.with_variance(batch)

    def step(self, state: Any, batch: Batch, key: Key) -> tuple[Any, Metrics]:
        return self.method.value.step(self.problem, state, batch, key)


@dataclass(eq=False)
class PosteriorStage(Stage):
    """Infers a posterior from a copy of the trained networks. The caller's modules never change.

    Args:
        dataset_size: The number of training rows, to which each batch's likelihood is scaled.
        model: A module with the mean model's parameter tree, such as one with dropout, to infer
            in its place. A copy of it is warm-started.
        inferred_subnetwork: An NNX filter of the mean model's parameters to infer.
        temperature: The power of the likelihood.
        noise: `"averaged"` infers the variance network too, so that each draw has its own.
        subsamples: Declares that an epoch delivers only a sample of the rows. A loader may declare
            it too, by an attribute of the same name.
        likelihood: By default that of the earlier stages.
        shape_model: Gives the likelihood's shape at each row, `(*targets.shape, shape_size)`. A
            copy of it is inferred. By default all rows share one shape.
    """

    inference_method: InferenceMethod
    train_loader: Loader
    dataset_size: int
    options: PosteriorStageOptions
    prior: Prior = _UNIT_PRIOR
    model: nnx.Module | None = None
    inferred_subnetwork: Any = nnx.Param
    temperature: float = 1.0
    noise: str = "fixed"
    subsamples: bool = False
    likelihood: Likelihood | None = None
    shape_model: nnx.Module | None = None

    name = "posterior"
    follows = (StageState.VARIANCE_READY,)
    reaches = StageState.POSTERIOR_READY

    def __post_init__(self) -> None:
        require_count("dataset_size", self.dataset_size)
        require_positive("temperature", self.temperature)
        require_choice("noise", self.noise, ("fixed", "averaged"))
        stops_early = getattr(self.inference_method, "early_stopping", False)
        if self.options.early_stopper is not None and not stops_early:
            raise TercetError(
                f"{type(self.inference_method).__name__} does not support early stopping: it does "
                "not optimise, so no epoch is its best. Remove the early_stopper"
            )

    def predict(
        self, inputs: Any, key: Key | None = None, num_samples: int | None = None
    ) -> Predictive:
        """The posterior predictive. An unlimited posterior defaults to the validation's draws."""
        state = self._finished()
        draws = self._draws(state, state.model_components["posterior"], key, num_samples)
        return draws.predictive(inputs)

    def _draws(
        self, state: TrainingState, posterior: Posterior, key: Any = None, count: int | None = None
    ) -> FinitePosterior:
        if count is None and posterior.num_draws is None:
            count = self.options.num_draws
        return posterior.draws(derive_seed(state.rng_state, "draws") if key is None else key, count)

    def _family(self, state: TrainingState, start_shape: np.ndarray) -> ModelFamily:
        likelihood, shape_model = self._likelihood(state), None
        if likelihood.shape_size:
            shape_model = SharedShape(start_shape) if self.shape_model is None else self.shape_model
        return warm_started_family(
            state.model_components["mean_model"],
            state.model_components["variance_model"],
            stand_in=self.model,
            inferred=self.inferred_subnetwork,
            infer_noise=self.noise == "averaged",
            likelihood=likelihood,
            shape_model=shape_model,
        )

    def _register(self, state: TrainingState) -> None:
        self._family(state, np.zeros(0))

    def _problem(
        self, state: TrainingState, survey: Survey, repeats: int | None
    ) -> PosteriorProblem:
        subsamples = self.subsamples or getattr(self.train_loader, "subsamples", False)
        if subsamples and repeats:
            name = type(self.inference_method).__name__
            raise TercetError(f"{name} needs every row at each step, but the loader subsamples")
        if not subsamples and abs(survey.rows - self.dataset_size) >= survey.batch_size:
            raise TercetError(
                f"dataset_size is {self.dataset_size}, but an epoch delivers {survey.rows} rows. "
                "Correct it or, if the loader subsamples, pass subsamples=True"
            )
        epoch_scale, sample = self.dataset_size / survey.rows, survey.sample
        start = self._likelihood(state).noise.start_shape(sample.observation, sample.sample_weight)
        family = self._family(state, np.tile(start, (*sample.targets.shape[1:], 1)))
        variance = family.fixed_variance(survey.sample.inputs)
        return PosteriorProblem(
            family=family,
            prior=Static(self.prior),
            temperature=float(self.temperature),
            batch_scale=epoch_scale * (1 if repeats else survey.batches),
            dataset_size=float(self.dataset_size),
            steps=self.options.epochs * (repeats or survey.batches),
            num_draws=self.options.num_draws,
            sample=BatchWithVariance(**vars(survey.sample), variance=variance),
            sample_scale=epoch_scale * survey.weight / float(np.sum(survey.sample.sample_weight)),
        )

    def _plan(self, state: TrainingState, feed: Feed) -> Plan:
        method, loader = self.inference_method, self.options.validation_loader
        repeats = getattr(method, "full_batch_steps", None)
        advice = getattr(method, "advice", "Lower the method's step_size or learning rate")
        problem = self._problem(state, feed.survey, repeats)
        family, sample = problem.family, problem.sample
        require_same_shape(
            sample.targets.shape, _warm_means(family, sample.inputs).shape, "the mean model"
        )
        held_out = None
        if loader is not None:
            held_out = Feed(loader, "validation", self.name, block_bytes=SCORING_BLOCK_BYTES)

        def score(carried: Any, epoch: int) -> Scores:
            if not held_out or (posterior := method.posterior(problem, carried)).num_draws == 0:
                return {}
            return {"validation": self._score(self._draws(state, posterior), held_out, epoch)}

        def describe() -> dict[str, Any]:
            optimizer = getattr(method, "optimizer", None)
            return self._settings(family) | {
                "the method's settings": identity.without_addresses(method),
                "the optimizer's fingerprint": optimizer
                and identity.optimizer_digest(optimizer, problem.start),
                "the warm start's log prior": float(_log_prior(problem, problem.start)),
                "temperature": problem.temperature,
                "dataset_size": problem.dataset_size,
            }

        def snapshot(carried: Any) -> Checkpoint:
            posterior = method.posterior(problem, carried)
            probe = identity.probe_inputs(sample.inputs)
            metadata = {
                "posterior": type(posterior).__name__,
                "settings": self._settings(family),
                "functions": identity.functions_in(family.network.build().mean_model),
            }
            arrays = {"probe/inputs": probe, "probe/outputs": _warm_means(family, probe)}
            return Checkpoint(metadata, arrays | named_leaves(posterior.arrays(), "posterior/"))

        def finish(carried: Any) -> None:
            posterior = method.posterior(problem, carried)
            require_sound(problem, posterior, advice)
            _install(state, posterior)

        task = _Inference(Static(method), problem)
        initial = method.init(problem, as_key(derive_seed(state.rng_state, "init")))
        return Plan(
            task, initial, score, describe, snapshot, finish, advice, bool(held_out), repeats
        )

    def _score(self, draws: FinitePosterior, feed: Feed, epoch: int) -> dict[str, float]:
        def by_row(batch: Batch) -> Any:
            means, variance, shape = draws.outputs(batch.inputs)
            moments = [np.moveaxis(a, 0, -1) for a in np.broadcast_arrays(means, variance)]
            return *moments, None if shape is None else np.moveaxis(shape, (0, 1), (-2, -1))

        rows, (means, variances, shape) = gather(feed, epoch, by_row)
        outputs = Outputs(
            np.moveaxis(means, -1, 0),
            np.moveaxis(variances, -1, 0),
            None if shape is None else np.moveaxis(shape, (-2, -1), (0, 1)),
        )
        predictive = pooled_predictive(draws.family.likelihood.value, outputs)
        suite = self.options.validation_metrics
        return suite.evaluate(predictive, rows.targets, rows.sample_weight, rows.censored)

    def _settings(self, family: ModelFamily) -> dict[str, Any]:
        return {
            "the method": type(self.inference_method).__name__,
            "noise": self.noise,
            "the inferred subnetwork": list(named_leaves(family.network.parameters)),
            "the dropout rate": family.dropout_rates,
        }

    def _load(self, state: TrainingState, checkpoint: Checkpoint) -> None:
        target, metadata = checkpoint.arrays["probe/outputs"][0], checkpoint.metadata
        family = self._family(state, np.zeros((*target.shape, self._likelihood(state).shape_size)))
        if reason := identity.differences(self._settings(family), metadata["settings"]):
            raise identity.misfit(self.name, reason)
        model = family.network.build().mean_model
        identity.require_same_function(
            self.name, lambda probe: _warm_means(family, probe), model, checkpoint
        )
        # The name picks among classes that are already defined; nothing is imported or run.
        kinds = {kind.__name__: kind for kind in Posterior.__subclasses__()}
        require_choice("the checkpoint's kind of posterior", metadata["posterior"], kinds)
        arrays = {
            name.removeprefix("posterior/"): array
            for name, array in checkpoint.arrays.items()
            if name.startswith("posterior/")
        }
        _install(state, kinds[metadata["posterior"]](family, **arrays))  # type: ignore[abstract]


def _warm_means(family: ModelFamily, inputs: Any) -> np.ndarray:
    return FinitePosterior(family, family.start[None]).moments(inputs)[0][0]


def _install(state: TrainingState, posterior: Posterior) -> None:
    state.model_components["posterior"] = posterior
    state.parameter_roles["posterior"] = ParameterRole.POSTERIOR

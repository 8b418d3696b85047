"""Stage three: a posterior over networks."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
from flax import nnx

from tercet.errors import TercetError, require_choice, require_count, require_positive
from tercet.inference.chains import Chains, Convergence
from tercet.inference.family import ModelFamily, warm_started_family
from tercet.inference.laplace import Laplace
from tercet.inference.posteriors import FinitePosterior, Posterior, by_draw, pooled_predictive
from tercet.inference.priors import DefaultPrior, Prior, adaptive_widths
from tercet.inference.problem import BatchWithVariance, InferenceMethod, PosteriorProblem
from tercet.likelihoods import Likelihood, Normal
from tercet.networks.compiling import compiled
from tercet.networks.functional import named_leaves, parameters_of
from tercet.networks.heads import SharedShape
from tercet.networks.inputs import Inputs
from tercet.networks.rescaling import find_rescaling
from tercet.networks.static import Static
from tercet.predictive import Predictive, require_same_shape
from tercet.predictive.numerics import Key
from tercet.stages import identity, safeguards, saving
from tercet.stages.base import Plan, Stage
from tercet.stages.implied import implied_likelihood
from tercet.stages.options import PosteriorStageOptions
from tercet.stages.posterior_noise import NoiseLevel, at_average_level
from tercet.stages.safeguards import StageRows
from tercet.stages.soundness import require_sound
from tercet.storage.stores import Checkpoint
from tercet.training.batch import Batch, Loader
from tercet.training.driver import Scores
from tercet.training.feed import SCORING_BLOCK_BYTES, Feed, gather
from tercet.training.keys import as_key, derive_seed
from tercet.training.loop import Metrics
from tercet.training.state import ParameterRole, Safeguards, StageState, TrainingState

_DEFAULT_PRIOR = DefaultPrior()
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

    If the mean network can overfit, the posterior ends with its noise scaled so that noise and
    doubt together fit unseen rows.

    Args:
        dataset_size: The number of training rows, to which each batch's likelihood is scaled.
        prior: By default N(0, 1) on each parameter or, for a network that can overfit, a prior
            that learns the scale of each row of weights. Either is for targets on a unit scale.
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
        chains: Runs of the method from the same start, whose draws are pooled.
    """

    inference_method: InferenceMethod
    train_loader: Loader
    dataset_size: int
    options: PosteriorStageOptions
    prior: Prior = _DEFAULT_PRIOR
    model: nnx.Module | None = None
    inferred_subnetwork: Any = nnx.Param
    temperature: float = 1.0
    noise: str = "fixed"
    subsamples: bool = False
    likelihood: Likelihood | None = None
    shape_model: nnx.Module | None = None
    chains: int = 1

    name = "posterior"
    follows = (StageState.VARIANCE_READY,)
    reaches = StageState.POSTERIOR_READY
    _rescales_noise = True

    def __post_init__(self) -> None:
        require_count("dataset_size", self.dataset_size)
        require_count("chains", self.chains)
        require_positive("temperature", self.temperature)
        require_choice("noise", self.noise, ("fixed", "averaged"))
        if self.chains > 1 and isinstance(self.inference_method, Laplace):
            raise TercetError("every chain of Laplace would find the same posterior; use one")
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
        return self.draws(key, num_samples).predictive(inputs)

    def draws(self, key: Key | None = None, num_samples: int | None = None) -> FinitePosterior:
        """The draws that `predict` uses."""
        state = self._finished()
        return self._draws(state, state.model_components["posterior"], key, num_samples)

    def convergence(self, inputs: Inputs) -> Convergence:
        """R-hat and the effective sample size of the draws' means at `inputs`."""
        return Convergence.of(self.draws().moments(inputs)[0], self.chain_count())

    def chain_count(self) -> int | None:
        """How many chains the draws come from; None if they are independent."""
        return self.chains if self._finished().model_components["posterior"].num_draws else None

    def _draws(
        self, state: TrainingState, posterior: Posterior, key: Any = None, count: int | None = None
    ) -> FinitePosterior:
        if count is None and posterior.num_draws is None:
            count = self.options.num_draws
        return posterior.draws(derive_seed(state.rng_state, "draws") if key is None else key, count)

    def _family(
        self, state: TrainingState, start_shape: np.ndarray, inputs: Inputs = None
    ) -> ModelFamily:
        likelihood, shape_model = self._likelihood(state), None
        unchosen = self.likelihood is None and likelihood == Normal()
        if unchosen and inputs is not None and self.options.safeguard:
            likelihood = implied_likelihood(state.model_components["mean_model"], inputs)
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

    def _safeguarded(self, state: TrainingState, feed: Feed) -> StageRows:
        known = state.safeguards
        if known.mean_can_overfit is None:
            parameters = parameters_of(state.model_components["mean_model"])
            enough = self.dataset_size >= safeguards.FEWEST_ROWS
            overfits = enough and safeguards.can_overfit(parameters, feed)
            known = replace(known, mean_can_overfit=overfits)
        if not known.mean_can_overfit:
            return StageRows(feed, None, known)
        loaders = self.options.validation_loader, self.train_loader, state.validation_loader
        rows = safeguards.unseen_rows(feed, loaders, known, may_set_aside=False)
        if rows.held_out is None and not known.noise_is_checked:
            raise safeguards.no_unseen_rows(self.name)
        return rows

    def _is_guarded(self, rows: StageRows) -> bool:
        return bool(self.options.safeguard and rows.safeguards.mean_can_overfit)

    def _level_is_free(self, rows: StageRows) -> bool:
        """Whether a sampler infers the level of a fixed noise, beside the weights."""
        return self._is_guarded(rows) and NoiseLevel(rows).may_fall

    def _starting_family(self, state: TrainingState, rows: StageRows) -> ModelFamily:
        """The family with the scale, the prior and the noise from which inference starts."""
        survey, known, noise = rows.feed.survey, rows.safeguards, self._likelihood(state).noise
        sample = survey.sample
        if survey.ragged_targets and noise.shape_size and self.shape_model is None:
            raise TercetError(f"with targets of varying length, {noise!r} needs a shape_model")
        start = noise.start_shape(sample.observation, sample.sample_weight)
        family = self._family(state, np.tile(start, (*sample.targets.shape[1:], 1)), sample.inputs)
        is_guarded = self._is_guarded(rows)
        if is_guarded or known.noise_factor != 1:
            factor = np.broadcast_to(known.noise_factor, safeguards.output_shape(survey))
            family = family.with_noise_times(factor)
        if self.options.safeguard and isinstance(self.prior, DefaultPrior):
            weight = sample.sample_weight * noise.teaches_warm_start(sample.observation)
            found = find_rescaling(
                family.network, sample.inputs, sample.targets, weight, always=is_guarded
            )
            family = replace(family, rescaling=found or {})
            if is_guarded:
                family = replace(family, widths=adaptive_widths(family.warm_start))
        if self.options.check_fit:
            means = saving.warm_means(family, sample.inputs)
            require_same_shape(sample.targets.shape, means.shape, "the mean model")
        # After a round, the variance stage has told the noise from the doubt already.
        return family if state.previous_posterior else NoiseLevel(rows).started(family)

    def _problem(
        self, family: ModelFamily, rows: StageRows, repeats: int | None
    ) -> PosteriorProblem:
        survey = rows.feed.survey
        subsamples = self.subsamples or getattr(self.train_loader, "subsamples", False)
        if subsamples and repeats:
            name = type(self.inference_method).__name__
            raise TercetError(f"{name} needs every row at each step, but the loader subsamples")
        if not subsamples and abs(survey.rows - self.dataset_size) >= survey.batch_size:
            raise TercetError(
                f"dataset_size is {self.dataset_size}, but an epoch delivers {survey.rows} rows. "
                "Correct it or, if the loader subsamples, pass subsamples=True"
            )
        epoch_scale = self.dataset_size / survey.rows
        if self._level_is_free(rows) and self.noise == "fixed":
            family = replace(family, infers_level=getattr(self.inference_method, "samples", False))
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
            safeguard=self.options.safeguard,
        )

    def _plan(self, state: TrainingState, rows: StageRows) -> Plan:
        method, loader = self.inference_method, self.options.validation_loader
        repeats = getattr(method, "full_batch_steps", None)
        advice = getattr(method, "advice", "Lower the method's step_size or learning rate")
        family = self._starting_family(state, rows)
        problem = self._problem(family, rows, repeats)
        runner = method if self.chains == 1 else Chains(method, self.chains)
        validation = None
        if loader is not None:
            validation = Feed(loader, "validation", self.name, block_bytes=SCORING_BLOCK_BYTES)

        def score(carried: Any, epoch: int) -> Scores:
            if not validation or (found := runner.posterior(problem, carried)).num_draws == 0:
                return {}
            draws = self._draws(state, at_average_level(found))
            return {"validation": self._score(draws, validation, epoch)}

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

        def settle(carried: Any) -> Posterior:
            posterior = at_average_level(runner.posterior(problem, carried))
            losses = state.metric_history.get("posterior/train/loss", [])
            if self.options.check_fit:
                require_sound(replace(problem, family=family), posterior, losses, advice)
            if rows.held_out is None or not self._rescales_noise:
                return posterior
            draws = self._draws(state, posterior)
            return NoiseLevel(rows).fitted(posterior, draws, problem.family.infers_level)

        def snapshot(kept: Any) -> Checkpoint:
            """Of the posterior or, before the run has one, of the loop's best state."""
            posterior = kept if isinstance(kept, Posterior) else runner.posterior(problem, kept)
            saved = saving.posterior_checkpoint(posterior, problem.sample.inputs)
            return Checkpoint(saved.metadata | {"settings": self._settings(family)}, saved.arrays)

        def finish(posterior: Posterior) -> Safeguards:
            _install(state, posterior)
            return rows.safeguards

        task = _Inference(Static(runner), problem)
        initial = runner.init(problem, as_key(derive_seed(state.rng_state, "init")))
        steps = task, initial, score, describe, snapshot, finish
        return Plan(*steps, advice, bool(validation), repeats, settle=settle)

    def _score(self, draws: FinitePosterior, feed: Feed, epoch: int) -> dict[str, float]:
        rows, outputs = gather(feed, epoch, lambda batch: draws.by_row(batch.inputs))
        predictive = pooled_predictive(draws.family.likelihood.value, by_draw(outputs))
        suite = self.options.validation_metrics
        return suite.evaluate(predictive, rows.targets, rows.sample_weight, rows.censored)

    def _settings(self, family: ModelFamily) -> dict[str, Any]:
        return {
            "the method": type(self.inference_method).__name__,
            "noise": self.noise,
            "chains": self.chains,
            "the inferred subnetwork": list(named_leaves(family.network.parameters)),
            "the dropout rate": family.dropout_rates,
        }

    def _load(self, state: TrainingState, checkpoint: Checkpoint) -> None:
        target, metadata = checkpoint.arrays["probe/outputs"][0], checkpoint.metadata
        shape = np.zeros((*target.shape, self._likelihood(state).shape_size))
        family = self._family(state, shape, saving.probe_inputs(checkpoint))
        if reason := identity.differences(self._settings(family), metadata["settings"]):
            raise identity.MisfitError(self.name, reason)
        _install(state, saving.saved_posterior(family, checkpoint))


class SampledNoiseStage(PosteriorStage):
    """A posterior stage that leaves the noise as its chain found it, for the caller to check."""

    _rescales_noise = False


@dataclass(eq=False)
class GivenFamilyStage(PosteriorStage):
    """A posterior stage whose prior, noise and start are those of `family`, whatever the rows."""

    family: ModelFamily = field(kw_only=True)

    def _register(self, state: TrainingState) -> None:
        pass

    def _safeguarded(self, state: TrainingState, feed: Feed) -> StageRows:
        return StageRows(feed, None, Safeguards())

    def _starting_family(self, state: TrainingState, rows: StageRows) -> ModelFamily:
        return replace(self.family, infers_level=False)

    def _level_is_free(self, rows: StageRows) -> bool:
        return self.family.infers_level


def _install(state: TrainingState, posterior: Posterior) -> None:
    state.model_components["posterior"] = posterior
    state.parameter_roles["posterior"] = ParameterRole.POSTERIOR

"""Run one member through the three public stages."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from flax import nnx

from tercet.errors import TrainingError
from tercet.inference.family import warm_started_family
from tercet.inference.noise_level import held_out_noise_factor
from tercet.inference.posteriors import FinitePosterior, warm_start
from tercet.likelihoods import Hurdle, Normal, Outputs
from tercet.networks.compiling import FEW_STEPS, SHARED_CORES, CpuOptions
from tercet.networks.functional import ModelPair, Network, outputs_of
from tercet.networks.tabular import FurtherHeads, MeanNetwork, NoiseNetwork, ShapeNetwork
from tercet.stages.base import Stage
from tercet.stages.mean import MeanStage
from tercet.stages.options import PosteriorStageOptions, SupervisedStageOptions, create_optimizer
from tercet.stages.posterior import PosteriorStage
from tercet.stages.variance import GammaVarianceStage
from tercet.tabular.fitting.plans import EPOCH_STEPS, WARM_EPOCH_STEPS, MemberPlan
from tercet.tabular.model.assumption import Assumption
from tercet.training.batch import ArrayLoader, Batch
from tercet.training.events import EventSink
from tercet.training.observing import Observer
from tercet.training.schedule import cosine_adam
from tercet.training.state import StageState, TrainingState

_LEARNING_RATE = 0.01
_DECAY_ROWS = 30  # weight decay is this over the number of rows, as a prior's pull would be
_MEAN_EPOCHS_PER_VARIANCE_EPOCH = 5  # the noise head alone learns quickly
_SURVEYED_ROWS = 10_000
_BRIEF_EPOCHS = 3  # a warm start no longer than this takes more time to compile than to run
# The usual prior sd of a shape head's bend, line and level, and the spread of their learnt scales.
# An atom's chance often depends on the inputs. The shape of the noise seldom does.
_ATOM_SDS, _NOISE_SHAPE_SDS, _SHAPE_SPREADS = (0.3, 0.5, 1.0), (0.15, 0.15, 1.0), (1.0, 1.0, 0.0)


@dataclass(frozen=True, kw_only=True, eq=False)
class Run:
    """One member's work.

    Attributes:
        rows: Float32 inputs, and targets in their own units.
        held_out: Other rows, if the plan sets some aside.
        floor: The least noise variance, on the networks' scale.
        index: The member's place, which picks its device.
        warm_from: An earlier run on the same rows, whose warm start this one shares.
        padded_rows: A full batch has at least this many, to share the code of a run on all rows.
    """

    plan: MemberPlan
    assumption: Assumption
    rows: Batch
    held_out: Batch | None
    floor: float
    seed: int
    index: int = 0
    warm_from: "Run | None" = None
    padded_rows: int = 0
    sinks: Sequence[EventSink] = ()

    def warm_up(self) -> TrainingState:
        """Train the mean network, then the noise network."""
        plan, (mean, noise) = self.plan, self._networks()
        state = TrainingState(rng_state=self.seed, likelihood=self.assumption.likelihood)
        loader = self._minibatches(WARM_EPOCH_STEPS, self.seed)
        decay = _DECAY_ROWS / max(_DECAY_ROWS, float(np.sum(self.rows.sample_weight)))

        def optimizer(model: Any, epochs: int) -> Any:
            steps = epochs * WARM_EPOCH_STEPS
            return create_optimizer(model, cosine_adam(_LEARNING_RATE, steps, decay))

        brief = FEW_STEPS if plan.warm_epochs <= _BRIEF_EPOCHS else ()
        options = SupervisedStageOptions(plan.warm_epochs, **self._options(brief))
        _train(MeanStage(mean, optimizer(mean, options.epochs), loader, options), state)
        options = replace(options, epochs=max(1, options.epochs // _MEAN_EPOCHS_PER_VARIANCE_EPOCH))
        second = GammaVarianceStage(
            noise, optimizer(noise, options.epochs), loader, options, ("train",)
        )
        _train(second, state)
        if self.held_out is None:
            noise.settle(extra=self._extra_variance() if plan.full_batch else 0)
        else:
            noise.settle(factor=self._optimism(state))
        return state

    def infer(self, warm: TrainingState, temperature: float) -> FinitePosterior:
        """Run the posterior stage on a branch of `warm`, and fix its draws."""
        plan, state, models = self.plan, warm.branch(), warm.model_components
        shape_model = self.shape_network(models["mean_model"])
        if plan.method is None:
            family = warm_started_family(
                models["mean_model"], models["variance_model"], shape_model=shape_model
            )
            return warm_start(family)
        if plan.full_batch:
            loader = self._whole()
        elif plan.single_sweep:
            loader = self._loader(self.rows, plan.batch_size, shuffle=False)
        else:
            loader = self._minibatches(EPOCH_STEPS, self.seed + 1)
        # Every member is judged in NumPy afterwards, and run again if it went wrong.
        options = PosteriorStageOptions(plan.epochs, plan.draws, check_fit=False, **self._options())
        stage = PosteriorStage(
            plan.method,
            loader,
            loader.dataset_size,
            options,
            temperature=temperature,
            noise=plan.noise,
            likelihood=self.assumption.likelihood,
            shape_model=shape_model,
        )
        _train(stage, state)
        posterior = state.model_components["posterior"]
        return posterior.draws(self.seed, None if posterior.num_draws else plan.draws)

    def rehearse(self) -> None:
        """Compile the posterior stage, by an epoch on untrained networks that is thrown away.

        Tracing takes one core, so this is nearly free while another member's warm start compiles.
        """
        models = dict(zip(("mean_model", "variance_model"), self._networks(), strict=True))
        likelihood = self.assumption.likelihood
        state = TrainingState(0, StageState.VARIANCE_READY, models, likelihood=likelihood)
        with jax.enable_x64(False), suppress(TrainingError):
            replace(self, plan=self.plan.at_most(1)).infer(state, 1.0)

    def _networks(self) -> tuple[MeanNetwork, NoiseNetwork]:
        mean = MeanNetwork(self.plan.shape, self.plan.prior, self._spread(), self.seed)
        return mean, NoiseNetwork(mean, self.plan.prior, self.floor)

    def shape_network(self, mean: MeanNetwork) -> nnx.Module | None:
        likelihood, rows = self.assumption.likelihood, self._first_rows()
        noise = likelihood.noise
        if not noise.shape_size:
            return None
        atoms = len(noise.sides) if isinstance(noise, Hurdle) else 0
        sds = np.array([_ATOM_SDS] * atoms + [_NOISE_SHAPE_SDS] * (noise.shape_size - atoms))
        seen = likelihood.observe(rows.targets, rows.censored)
        start = noise.start_shape(seen, rows.sample_weight[:, None])
        heads = FurtherHeads(self.plan.shape, sds, _SHAPE_SPREADS, self._spread(), start)
        return ShapeNetwork(mean, heads)

    def _first_rows(self) -> Batch:
        return jax.tree.map(lambda array: array[:_SURVEYED_ROWS], self.rows)

    def _spread(self) -> float:
        """The root of the inputs' total variance, by which the first layer's weights divide."""
        inputs = self._first_rows().inputs[:, : self.plan.shape.inputs]
        return float(np.sqrt(max(1, inputs.var(axis=0).sum())))

    def _extra_variance(self) -> float:
        """A chain that starts from a mean that fits too well can stay there, so it starts with more
        noise: the target's whole variance at four rows a column, and never under a fiftieth of it.
        """
        columns = self.plan.shape.inputs + self.plan.shape.units
        return float(np.clip(4 * columns / len(self.rows.inputs), 0.02, 1))

    def _optimism(self, state: TrainingState) -> float:
        """How much larger the squared residuals of unseen rows are than the noise network says."""
        assert self.held_out is not None
        rows = replace(self.held_out, sample_weight=self.held_out.sample_weight[:, None])
        rows, models = Observer(state.likelihood, warm_start=True)(rows), state.model_components
        pair = ModelPair(models["mean_model"], models["variance_model"])
        mean, variance = outputs_of(Network.of(pair), rows.inputs)
        outputs = Outputs(mean[None], variance)
        seen, weight = rows.observation, rows.sample_weight
        return held_out_noise_factor(Normal(), outputs, seen, weight, least=1).item()

    def _options(self, cpu_options: CpuOptions = ()) -> dict[str, Any]:
        devices = jax.local_devices()
        device = devices[self.index % len(devices)]
        options = {"event_sinks": self.sinks, "devices": [device]}
        return options | {"safeguard": False, "cpu_options": SHARED_CORES + cpu_options}

    def _minibatches(self, steps: int, seed: int) -> ArrayLoader:
        return self._loader(self.rows, self.plan.batch_size, batches_per_epoch=steps, seed=seed)

    def _whole(self) -> ArrayLoader:
        """All the rows as one batch, padded so that tables of about one size share their code."""
        count = len(self.rows.inputs)
        size = max(count, self.padded_rows)
        unit = 128 if size <= 512 else 2 ** size.bit_length() // 16  # an eighth of the rows at most
        chosen = np.arange(-(-size // unit) * unit)
        rows = jax.tree.map(lambda array: array[chosen % count], self.rows)
        rows = replace(rows, sample_weight=rows.sample_weight * (chosen < count))
        return self._loader(rows, len(chosen), shuffle=False)

    @staticmethod
    def _loader(rows: Batch, size: int, **settings: Any) -> ArrayLoader:
        extras = {"sample_weight": rows.sample_weight, "censored": rows.censored}
        return ArrayLoader(rows.inputs, rows.targets, size, **extras, **settings)


def _train(stage: Stage, state: TrainingState) -> None:
    stage.prepare(state)
    stage.train(state)

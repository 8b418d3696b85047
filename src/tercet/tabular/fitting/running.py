"""Run one member through the three public stages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from tercet.inference.family import warm_started_family
from tercet.inference.posteriors import FinitePosterior
from tercet.networks.tabular import MeanNetwork, NoiseNetwork
from tercet.stages.base import Stage
from tercet.stages.mean import MeanStage
from tercet.stages.options import PosteriorStageOptions, SupervisedStageOptions, create_optimizer
from tercet.stages.posterior import PosteriorStage
from tercet.stages.variance import GammaVarianceStage
from tercet.tabular.fitting.recipe import EPOCH_STEPS, WARM_EPOCH_STEPS, Plan
from tercet.tabular.fitting.schedule import cosine_adam
from tercet.training.batch import ArrayLoader, Batch
from tercet.training.events import EventSink
from tercet.training.state import TrainingState

_RATE = 0.01
_DECAY_ROWS = 30  # weight decay is this over the number of rows


@dataclass(frozen=True)
class Run:
    """One member's work.

    Attributes:
        rows: Standardised float32 training rows.
        held_out: Other rows, if the plan sets some aside.
        floor: The least noise variance.
        index: The member's place, which picks its device.
    """

    plan: Plan
    rows: Batch
    held_out: Batch | None
    floor: float
    seed: int
    index: int = 0
    sinks: Sequence[EventSink] = ()

    def warm_up(self) -> TrainingState:
        """Train the mean network, then the noise network."""
        plan, state = self.plan, TrainingState(rng_state=self.seed)
        spread = float(np.sqrt(max(1, self.rows.inputs[:10_000].var(axis=0).sum())))
        mean = MeanNetwork(plan.shape, plan.character, spread, self.seed)
        noise = NoiseNetwork(mean, plan.character, self.floor)
        loader = self._minibatches(WARM_EPOCH_STEPS, self.seed)
        decay = _DECAY_ROWS / max(_DECAY_ROWS, float(np.sum(self.rows.sample_weight)))

        def optimizer(model: Any, epochs: int) -> Any:
            return create_optimizer(model, cosine_adam(_RATE, epochs * WARM_EPOCH_STEPS, decay))

        options = SupervisedStageOptions(plan.warm_epochs, **self._options())
        _train(MeanStage(mean, optimizer(mean, options.epochs), loader, options), state)
        options = replace(options, epochs=max(1, plan.warm_epochs // 5))
        second = GammaVarianceStage(
            noise, optimizer(noise, options.epochs), loader, options, ("train",)
        )
        _train(second, state)
        if plan.samples_noise:
            noise.settle(extra=self._extra_variance() if plan.full_batch else 0)
        else:
            noise.settle(factor=self._optimism(second))
        return state

    def infer(self, warm: TrainingState, temperature: float) -> FinitePosterior:
        """Run the posterior stage on a branch of `warm`, and fix its draws."""
        plan, state = self.plan, warm.branch()
        if plan.method is None:
            return plug_in(warm)
        loader = self._whole() if plan.full_batch else self._minibatches(EPOCH_STEPS, self.seed + 1)
        if plan.single_sweep:
            loader = self._loader(self.rows, plan.batch_size, shuffle=False)
        options = PosteriorStageOptions(plan.epochs, num_draws=plan.draws, **self._options())
        settings: dict[str, Any] = {"temperature": temperature, "noise": plan.noise}
        _train(PosteriorStage(plan.method, loader, loader.dataset_size, options, **settings), state)
        posterior = state.model_components["posterior"]
        return posterior.draws(self.seed, None if posterior.num_draws else plan.draws)

    def _extra_variance(self) -> float:
        """A chain that starts from a mean that fits too well can stay there, so it starts with more
        noise: the more, the fewer rows there are for each column.
        """
        rows, columns = self.rows.inputs.shape
        return float(np.clip(4 * columns / rows, 0.02, 1))

    def _optimism(self, stage: GammaVarianceStage) -> float:
        """How much larger the squared residuals of unseen rows are than the noise network says."""
        rows = self.held_out
        assert rows is not None
        dist = stage.predict(rows.inputs).to_numpy()
        errors = (rows.targets - dist.mean()) / dist.variance() ** 0.5
        if rows.censored is not None:
            errors = np.where(rows.censored, np.maximum(errors, 1), errors)
        ratio = np.average(errors[:, 0] ** 2, weights=rows.sample_weight)
        # Few rows measure a variance badly, and too small is the worse mistake.
        return max(1.0, float(ratio)) * (1 + 2 / len(errors))

    def _options(self) -> dict[str, Any]:
        devices = jax.local_devices()
        device = devices[self.index % len(devices)]
        return {"event_sinks": self.sinks, "devices": [device], "safeguard": False}

    def _minibatches(self, steps: int, seed: int) -> ArrayLoader:
        return self._loader(self.rows, self.plan.batch_size, batches_per_epoch=steps, seed=seed)

    def _whole(self) -> ArrayLoader:
        """All the rows as one batch, padded so that tables of about one size share their code."""
        count = len(self.rows.inputs)
        unit = max(128, 2 ** count.bit_length() // 16)
        chosen = np.arange(-(-count // unit) * unit)
        rows = jax.tree.map(lambda array: array[chosen % count], self.rows)
        rows = replace(rows, sample_weight=rows.sample_weight * (chosen < count))
        return self._loader(rows, len(chosen), shuffle=False)

    @staticmethod
    def _loader(rows: Batch, size: int, **settings: Any) -> ArrayLoader:
        extras = {"sample_weight": rows.sample_weight, "censored": rows.censored}
        return ArrayLoader(rows.inputs, rows.targets, size, **extras, **settings)


def plug_in(warm: TrainingState) -> FinitePosterior:
    """The trained networks as a posterior of one draw."""
    models = warm.model_components
    family = warm_started_family(models["mean_model"], models["variance_model"])
    return FinitePosterior(family, family.start[None])


def _train(stage: Stage, state: TrainingState) -> None:
    stage.prepare(state)
    stage.train(state)

"""Run one network through the three public stages."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from flax import nnx

from tercet.errors import TrainingError
from tercet.inference.family import ModelFamily, warm_started_family
from tercet.inference.mclmc import MCLMC
from tercet.inference.posteriors import FinitePosterior
from tercet.likelihoods import Hurdle, Normal
from tercet.networks.compiling import LITTLE_WORK, SHARED_CORES
from tercet.rows import Rows
from tercet.stages.recipe import StageRecipe
from tercet.tabular.fitting.plans import EPOCH_STEPS, WARM_EPOCH_STEPS, MemberPlan
from tercet.tabular.model.assumption import Assumption
from tercet.terms.monotone import STEPS
from tercet.terms.network.modules import (
    FurtherHeads,
    MeanNetwork,
    NoiseNetwork,
    ShapeNetwork,
    network_inputs,
)
from tercet.training.batch import ArrayLoader, Batch
from tercet.training.events import EventSink
from tercet.training.holdout import held_out_share
from tercet.training.observing import Observer
from tercet.training.state import StageState, TrainingState

_DECAY_ROWS = 30  # weight decay is this over the number of rows, as a prior's pull would be
_MEAN_EPOCHS_PER_VARIANCE_EPOCH = 5  # the noise head alone learns quickly
_SURVEYED_ROWS = 10_000
# Fewer rows have none to set aside, so noise that is not sampled stays wide.
_FEWEST_SAFEGUARDED_ROWS = 32
_BRIEF_EPOCHS = 3  # a warm start no longer than this takes more time to compile than to run
_FEW_ROWS, _FEW_ROWS_WITH_A_SHAPE = 1200, 640  # and so do the chains of so few rows
_LAST_BURN_IN = 0.3  # of a chain that has settled already, and only takes in its fold's rows
# XLA splits a sum into a tree of sums, each compiled apart. Up to so many terms need no such care.
_MOST_TERMS = 3000
_SHORT_SUMS = tuple((name, f"{passes},tree_reduction_rewriter") for name, passes in SHARED_CORES)
# The usual prior sd of a shape head's bend, line and level, and the spread of their learnt scales.
# An atom's chance often depends on the inputs. The shape of the noise seldom does.
_ATOM_SDS, _NOISE_SHAPE_SDS, _SHAPE_SPREADS = (0.3, 0.5, 1.0), (0.15, 0.15, 1.0), (1.0, 1.0, 0.0)


@dataclass(frozen=True, kw_only=True, eq=False)
class Run:
    """One member's work.

    Attributes:
        rows, held_out: What it learns from and is scored on, with the inputs of its view.
        probes: The rows at which its convergence is measured, if it is a chain.
        epochs: Of the posterior stage. With none, the warm start is the member.
        floor: The least noise variance, on the networks' scale.
        index: The member's place, which picks its device.
        padded_rows: A full batch has at least this many, to share the code of a run on all rows.
        start: Where an earlier run stopped, if this one goes on from there.
        is_only_judged: If so, a process takes fewer steps, and a chain keeps fewer draws. Their
            level is not drawn afresh, which only totals would feel.
    """

    plan: MemberPlan
    assumption: Assumption
    rows: Rows
    held_out: Rows
    probes: Rows | None
    epochs: int
    temperature: float
    floor: float
    seed: int
    index: int
    padded_rows: int
    start: Any = None
    is_only_judged: bool = False
    sinks: Sequence[EventSink] = ()

    def train(self) -> tuple[FinitePosterior, TrainingState | ModelFamily]:
        """The draws, and where the run stopped."""
        if isinstance(self.start, ModelFamily):
            recipe = self._posterior_recipe()
            if isinstance(recipe.method, MCLMC) and not len(self.held_out):
                steps = self.epochs * recipe.method.full_batch_steps
                method = replace(recipe.method, burn_in=int(_LAST_BURN_IN * steps))
                recipe = replace(recipe, method=method)
            draws = recipe.infer_from(self._resumed(self.start), self._posterior_loader())
            return draws, draws.last_family()
        warm = self.start or self.warm_up()
        draws = self.infer(warm)
        return draws, draws.last_family() if self.epochs else warm

    def warm_up(self) -> TrainingState:
        """Train the mean network, then the noise network."""
        plan, (mean, noise) = self.plan, self._networks()
        recipe = self._recipe(is_little_work=plan.warm_epochs <= _BRIEF_EPOCHS)
        loader = self._minibatches(self._for_squared_errors(), WARM_EPOCH_STEPS, self.seed)
        state = replace(recipe, likelihood=Normal()).warm_up(mean, noise, loader)
        is_unchecked = plan.full_batch if plan.samples_noise else not recipe.safeguard
        noise.settle(self._extra_variance() if is_unchecked else 0)
        # The loader has no validation rows, and would keep a long table's copies in memory.
        return replace(state, likelihood=recipe.likelihood, validation_loader=None)

    def infer(self, warm: TrainingState) -> FinitePosterior:
        """Run the posterior stage on a branch of `warm`."""
        recipe = self._posterior_recipe()
        recipe = recipe if self.epochs else replace(recipe, method=None)
        shape_model = self._shape_network(warm.model_components["mean_model"])
        draws = recipe.infer(warm.branch(), self._posterior_loader(), shape_model)
        if self.plan.method is not None:
            return draws
        # With no posterior, nothing else allows for the error of a variance measured on few rows.
        measured_on = held_out_share(len(self.rows)) * len(self.rows)
        return replace(draws, family=draws.family.with_noise_times(1 + (2 / measured_on) ** 0.5))

    def rehearse(self) -> None:
        """Compile the posterior stage, by an epoch on untrained networks that is thrown away.

        Tracing takes one core, so this is nearly free while another member's warm start compiles.
        """
        models = dict(zip(("mean_model", "variance_model"), self._networks(), strict=True))
        likelihood = self.assumption.likelihood
        state = TrainingState(0, StageState.VARIANCE_READY, models, likelihood=likelihood)
        with jax.enable_x64(False), suppress(TrainingError):
            replace(self, epochs=1).infer(state)

    def _for_squared_errors(self) -> Rows:
        """The rows with their targets on the networks' scale, found once and not in every epoch."""
        rows = self.rows
        if (exposure := self.assumption.exposure) is not None:
            linear = rows.inputs if rows.places is None else np.c_[rows.inputs, rows.places / STEPS]
            y = exposure.log_means(replace(rows, inputs=linear.astype(float)))
            return replace(rows, y=y, side=np.zeros_like(rows.side))
        observe = Observer(self.assumption.likelihood, warm_start=True)
        seen = observe(Batch(None, rows.y, rows.weight, rows.censoring))
        side = np.zeros_like(rows.side) if seen.censored is None else seen.censored
        return replace(rows, y=seen.targets, weight=seen.sample_weight, side=side)

    def _posterior_recipe(self) -> StageRecipe:
        has_shape = self.assumption.likelihood.shape_size > 0
        most = _FEW_ROWS_WITH_A_SHAPE if has_shape else _FEW_ROWS
        return self._recipe(is_little_work=self.plan.full_batch and self.padded_rows <= most)

    def _recipe(self, is_little_work: bool) -> StageRecipe:
        plan, devices = self.plan, jax.local_devices()
        options = SHARED_CORES if self._has_long_sums() else _SHORT_SUMS
        return StageRecipe(
            method=plan.method,
            epochs=plan.warm_epochs,
            variance_epochs=max(1, plan.warm_epochs // _MEAN_EPOCHS_PER_VARIANCE_EPOCH),
            posterior_epochs=self.epochs,
            num_draws=plan.draws,
            seed=self.seed,
            likelihood=self.assumption.likelihood,
            noise=plan.noise,
            temperature=self.temperature,
            weight_decay=_DECAY_ROWS / max(_DECAY_ROWS, float(np.sum(self.rows.weight))),
            judged_out_of_fold=True,
            safeguard=len(self.rows) >= _FEWEST_SAFEGUARDED_ROWS,
            event_sinks=self.sinks,
            devices=[devices[self.index % len(devices)]],
            cpu_options=options + LITTLE_WORK * is_little_work,
        )

    def _has_long_sums(self) -> bool:
        return self.plan.full_batch and self.padded_rows > _MOST_TERMS

    def _resumed(self, family: ModelFamily) -> ModelFamily:
        """The same networks under this run's likelihood, which may ask for more of a shape."""
        likelihood = self.assumption.likelihood
        if likelihood == family.likelihood.value:
            return family
        pair = family.network.build()
        same_shape = likelihood.noise == family.likelihood.value.noise
        shape_model = pair.shape_model if same_shape else self._shape_network(pair.mean_model)
        return warm_started_family(
            pair.mean_model, pair.variance_model, likelihood=likelihood, shape_model=shape_model
        )

    def _networks(self) -> tuple[MeanNetwork, NoiseNetwork]:
        mean = MeanNetwork(self.plan.shape, self.plan.prior, self._spread(), self.seed)
        return mean, NoiseNetwork(mean, self.plan.prior, self.floor)

    def _shape_network(self, mean: MeanNetwork) -> nnx.Module | None:
        likelihood, rows = self.assumption.likelihood, self.rows.take(slice(_SURVEYED_ROWS))
        noise = likelihood.noise
        if not noise.shape_size:
            return None
        atoms = len(noise.sides) if isinstance(noise, Hurdle) else 0
        sds = np.array([_ATOM_SDS] * atoms + [_NOISE_SHAPE_SDS] * (noise.shape_size - atoms))
        start = noise.start_shape(likelihood.observe(rows.y, rows.censoring), rows.weight)
        heads = FurtherHeads(self.plan.shape, sds, _SHAPE_SPREADS, self._spread(), start)
        return ShapeNetwork(mean, heads)

    def _spread(self) -> float:
        """The root of the inputs' total variance, by which the first layer's weights divide."""
        return float(np.sqrt(max(1, self.rows.inputs[:_SURVEYED_ROWS].var(axis=0).sum())))

    def _extra_variance(self) -> float:
        """A chain that starts from a mean that fits too well can stay there, so it starts with more
        noise: the target's whole variance at four rows a column, and never under a fiftieth of it.
        """
        columns = self.plan.shape.inputs + self.plan.shape.groups
        return float(np.clip(4 * columns / len(self.rows), 0.02, 1))

    def _posterior_loader(self) -> ArrayLoader:
        if self.plan.full_batch:
            return self._whole()
        if self.plan.single_sweep:
            return self._loader(self.rows, self.plan.batch_size, shuffle=False)
        return self._minibatches(self.rows, EPOCH_STEPS, self.seed + 1)

    def _minibatches(self, rows: Rows, steps: int, seed: int) -> ArrayLoader:
        size = self.plan.batch_size
        is_mixed = len(rows) > size  # or else every batch holds all the rows anyway
        return self._loader(rows, size, batches_per_epoch=steps, seed=seed, shuffle=is_mixed)

    def _whole(self) -> ArrayLoader:
        """All the rows as one batch, padded so that tables of about one size share their code."""
        count, size = len(self.rows), self.padded_rows
        step = 128 if size <= 512 else max(64, 2 ** size.bit_length() // 32)  # a sixteenth of them
        chosen = np.arange(-(-size // step) * step)
        rows = self.rows.take(chosen % count)
        rows = replace(rows, weight=rows.weight * (chosen < count))
        return self._loader(rows, len(chosen), shuffle=False)

    def _loader(self, rows: Rows, size: int, **settings: Any) -> ArrayLoader:
        return ArrayLoader(
            network_inputs(rows, self.plan.shape),
            rows.y[:, None],
            size,
            sample_weight=rows.weight.astype(np.float32),
            censored=None if rows.censoring is None else rows.side[:, None],
            **settings,
        )

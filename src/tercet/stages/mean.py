"""Stage one: the mean network."""

from dataclasses import replace

import jax
import numpy as np
from flax import nnx

from tercet.errors import TercetError
from tercet.networks.compiling import in_chunks
from tercet.networks.functional import ModelPair, Network, Tree, outputs_of
from tercet.networks.rescaling import (
    centre_and_spread,
    find_rescaling,
    is_ordinary,
    to_own_units,
    to_unit_scale,
)
from tercet.networks.static import Static
from tercet.predictive import Predictive, require_same_shape
from tercet.stages.base import Plan
from tercet.stages.implied import abstract_output
from tercet.stages.objectives import DescentState, Objective, SquaredError
from tercet.stages.safeguards import FEWEST_ROWS, StageRows, can_overfit, row_count, unseen_rows
from tercet.stages.supervised import SupervisedStage
from tercet.training.batch import Batch
from tercet.training.feed import Feed, per_output
from tercet.training.state import ParameterRole, Safeguards, StageState, TrainingState

# How many of the targets' sds away from them a model may start, if it cannot be rescaled.
_REACH = 20
# A model is trained already if its squared error is under this share of the targets' variance.
_TRAINED = 0.75
# Or it is in their units, at least, if a rescaling would raise that error this many times.
_HEAD_START = 4


class MeanStage(SupervisedStage):
    """Trains `model` in place by squared error, and leaves it in evaluation mode.

    A model that returns a distribution, as a `GaussianHead` does, is trained by likelihood instead.
    A `likelihood` holds for the later stages too, and all of them learn on its scale.

    A model that can overfit is kept at its best epoch on rows that it has not seen. It learns on a
    unit scale whatever the targets' units, and its outputs end in those units.
    """

    name = "mean"
    component = "mean_model"
    role = ParameterRole.MEAN
    follows = (StageState.NEW, StageState.INITIALIZED)
    reaches = StageState.MEAN_READY

    def _register(self, state: TrainingState) -> None:
        super()._register(state)
        state.lifecycle_state = StageState.INITIALIZED
        state.safeguards, state.previous_posterior = Safeguards(), None
        state.validation_loader = self._validation_loader() or self.train_loader

    def _pair(self, state: TrainingState, model: nnx.Module) -> ModelPair:
        return ModelPair(model)

    def _safeguarded(self, state: TrainingState, feed: Feed) -> StageRows:
        count = row_count(feed)
        overfits = count >= FEWEST_ROWS and can_overfit(self._network(state).parameters, feed)
        known = Safeguards(mean_can_overfit=overfits, mean_rows=count)
        if not overfits:
            return StageRows(feed, None, known)
        loaders = self._validation_loader(), self.train_loader
        return unseen_rows(feed, loaders, known, may_set_aside=True)

    def _judged(self, state: TrainingState, plan: Plan, task: Objective, rows: StageRows) -> Plan:
        held_out, unit = rows.held_out, 1 if task.loss_unit is None else task.loss_unit
        assert held_out is not None

        def judge(weights: DescentState) -> float:
            def losses(batch: Batch) -> np.ndarray:
                return in_chunks(lambda chunk: task.score(weights, chunk)[0], batch) / unit

            unseen, each = held_out.predicted(losses)
            return float(np.average(each, weights=unseen.sample_weight))

        return replace(plan, judge=judge)

    def _objective(self, state: TrainingState, network: Network, rows: StageRows) -> Objective:
        survey = rows.feed.survey
        task = SquaredError(
            network, Static(self.optimizer.tx.update), survey.weight / survey.batches
        )
        return self._on_a_unit_scale(task, rows) if self.options.safeguard else task

    def _on_a_unit_scale(self, task: Objective, rows: StageRows) -> Objective:
        network, survey, always = task.network, rows.feed.survey, rows.held_out is not None
        sample = survey.sample
        targets, weight = sample.targets, sample.sample_weight
        axes = per_output(targets, survey.ragged_targets)
        centre, spread = centre_and_spread(targets, weight, axes)
        if (ordinary := is_ordinary(centre, spread)) and not always:
            return task

        def error(parameters: Tree) -> float:
            means = outputs_of(replace(network, parameters=parameters).whole(), sample.inputs)[0]
            require_same_shape(targets.shape, means.shape, "the mean model")
            return float(np.average(((means.astype(float) - targets) / spread) ** 2, None, weight))

        as_it_is, rescaling = error(network.parameters), None
        if not isinstance(abstract_output(self.model, sample.inputs), Predictive):
            rescaling = find_rescaling(network, sample.inputs, targets, weight, always=always)
        if rescaling is None and not (ordinary or as_it_is < _REACH**2):
            raise TercetError(
                f"the targets are far from the scale of the mean model's outputs (their mean is "
                f"{centre.mean():.3g} and their sd {spread.mean():.3g}), and it does not end in a "
                "linear layer that could hold their units. Standardise them, or pass "
                f"likelihood=Standardised(Normal(), {centre.mean():.3g}, {spread.mean():.3g})"
            )
        if not rescaling:
            return task
        rescaled = error(to_own_units(rescaling, jax.device_get(network.parameters)))
        if as_it_is < max(min(_TRAINED, rescaled), rescaled / _HEAD_START):
            network = replace(network, parameters=to_unit_scale(rescaling, network.parameters))
        return replace(task, network=network, rescaling=rescaling, loss_unit=spread**2)

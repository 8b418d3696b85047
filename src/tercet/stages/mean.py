"""Stage one: the mean network."""

from flax import nnx

from tercet.networks.functional import ModelPair, Network
from tercet.networks.static import Static
from tercet.stages.objectives import Objective, SquaredError
from tercet.stages.supervised import SupervisedStage
from tercet.training.feed import Feed
from tercet.training.state import ParameterRole, StageState, TrainingState


class MeanStage(SupervisedStage):
    """Trains `model` in place by squared error, and leaves it in evaluation mode.

    A model that returns a distribution, as a `GaussianHead` does, is trained by likelihood instead.
    A `likelihood` holds for the later stages too, and all of them learn on its scale.
    """

    name = "mean"
    component = "mean_model"
    role = ParameterRole.MEAN
    follows = (StageState.NEW, StageState.INITIALIZED)
    reaches = StageState.MEAN_READY

    def _register(self, state: TrainingState) -> None:
        super()._register(state)
        state.lifecycle_state = StageState.INITIALIZED

    def _pair(self, state: TrainingState, model: nnx.Module) -> ModelPair:
        return ModelPair(model)

    def _objective(self, network: Network, feed: Feed) -> Objective:
        batch_weight = feed.survey.weight / feed.survey.batches
        return SquaredError(network, Static(self.optimizer.tx.update), batch_weight)

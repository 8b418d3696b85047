"""What a run has reached, handed from stage to stage."""

from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any

from flax import nnx

from tercet.errors import TercetError
from tercet.likelihoods import Likelihood, Normal
from tercet.predictive.numerics import Key
from tercet.training.batch import Loader
from tercet.training.holdout import SetAside


class StageState(StrEnum):
    """How far a run has come."""

    NEW = "new"
    INITIALIZED = "initialized"
    MEAN_READY = "mean_ready"
    VARIANCE_READY = "variance_ready"
    POSTERIOR_READY = "posterior_ready"


class ParameterRole(StrEnum):
    """What a component's parameters describe."""

    MEAN = "mean"
    VARIANCE = "variance"
    POSTERIOR = "posterior"


@dataclass(frozen=True)
class Safeguards:
    """What the stages so far have done against overfitting. Their checkpoints keep it.

    Attributes:
        mean_can_overfit: None if no safeguarded stage trained the mean.
        mean_rows: How many rows the mean's loader had.
        set_aside: The rows of the training split that the mean has not seen.
        noise_is_checked: Whether the variance stage set the noise on unseen rows.
        noise_from_other_rows: Whether it was given other rows than the mean.
        noise_factor: For each output, what it found that the variance model could not hold.
    """

    mean_can_overfit: bool | None = None
    mean_rows: int | None = None
    set_aside: SetAside | None = None
    noise_is_checked: bool = False
    noise_from_other_rows: bool = False
    noise_factor: list[float] | float = 1.0

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Safeguards":
        known = cls(**saved)
        return replace(known, set_aside=known.set_aside and SetAside(**saved["set_aside"]))


@dataclass
class TrainingState:
    """A run of the three stages.

    Attributes:
        rng_state: A JAX key or an integer. Each stage derives its own randomness from it.
        model_components: `"mean_model"`, `"variance_model"` and `"posterior"`, as they arrive.
        metric_history: `"stage/split/metric"` to one float per epoch.
        likelihood: The latest that a stage was given. Later stages take it unless given their own.
        validation_loader: The mean stage's, for later stages that have no unseen rows of their own.
        previous_posterior: That of the round before, from which the variance stage learns.
    """

    rng_state: Key = 0
    lifecycle_state: StageState = StageState.NEW
    model_components: dict[str, Any] = field(default_factory=dict)
    parameter_roles: dict[str, ParameterRole] = field(default_factory=dict)
    frozen_components: frozenset[str] = frozenset()
    metric_history: dict[str, list[float]] = field(default_factory=dict)
    likelihood: Likelihood = field(default_factory=Normal, kw_only=True)
    prepared_stage: Any = field(default=None, repr=False, compare=False)
    safeguards: Safeguards = field(default=Safeguards(), kw_only=True, repr=False)
    validation_loader: Loader | None = field(default=None, kw_only=True, repr=False)
    previous_posterior: Any = field(default=None, kw_only=True, repr=False)

    @classmethod
    def from_trained_mean(
        cls, model: nnx.Module, rng_state: Key = 0, *, likelihood: Likelihood | None = None
    ) -> "TrainingState":
        """A run that skips the mean stage. Validate the others on rows that `model` never saw."""
        if not isinstance(model, nnx.Module):
            raise TercetError(f"the mean must be a Flax NNX module; got {type(model).__name__}")
        components, roles = {"mean_model": model}, {"mean_model": ParameterRole.MEAN}
        likelihood = likelihood or Normal()
        return cls(rng_state, StageState.MEAN_READY, components, roles, likelihood=likelihood)

    def next_round(self) -> "TrainingState":
        """A copy that is ready for the variance stage again, to learn from the posterior."""
        if self.lifecycle_state is not StageState.POSTERIOR_READY:
            raise TercetError(
                f"a round follows the posterior stage, but the state is {self.lifecycle_state.name}"
            )
        state = self.branch()
        state.lifecycle_state = StageState.MEAN_READY
        state.previous_posterior = state.model_components.pop("posterior")
        del state.parameter_roles["posterior"]
        return state

    def branch(self) -> "TrainingState":
        """A copy that shares the trained models, for trying several posterior stages on them."""
        return replace(
            self,
            model_components=dict(self.model_components),
            parameter_roles=dict(self.parameter_roles),
            metric_history={name: list(values) for name, values in self.metric_history.items()},
            prepared_stage=None,
        )

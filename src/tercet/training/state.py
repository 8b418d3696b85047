"""What a run has reached, handed from stage to stage."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from tercet.likelihoods import Likelihood, Normal
from tercet.predictive.numerics import Key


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


@dataclass
class TrainingState:
    """A run of the three stages.

    Attributes:
        rng_state: A JAX key or an integer. Each stage derives its own randomness from it.
        model_components: `"mean_model"`, `"variance_model"` and `"posterior"`, as they arrive.
        metric_history: `"stage/split/metric"` to one float per epoch.
        likelihood: The latest that a stage was given. Later stages take it unless given their own.
    """

    rng_state: Key = 0
    lifecycle_state: StageState = StageState.NEW
    model_components: dict[str, Any] = field(default_factory=dict)
    parameter_roles: dict[str, ParameterRole] = field(default_factory=dict)
    frozen_components: frozenset[str] = frozenset()
    metric_history: dict[str, list[float]] = field(default_factory=dict)
    likelihood: Likelihood = field(default_factory=Normal, kw_only=True)
    prepared_stage: Any = field(default=None, repr=False, compare=False)

    def branch(self) -> "TrainingState":
        """A copy that shares the trained models, for trying several posterior stages on them."""
        return replace(
            self,
            model_components=dict(self.model_components),
            parameter_roles=dict(self.parameter_roles),
            metric_history={name: list(values) for name, values in self.metric_history.items()},
            prepared_stage=None,
        )

"""How long a stage runs, and how it is validated, watched and saved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import optax
from flax import nnx

from tercet.errors import TercetError, require_count
from tercet.networks.compiling import CpuOptions
from tercet.storage.stores import CheckpointStore
from tercet.training.batch import Loader
from tercet.training.events import EventSink
from tercet.training.metrics import (
    MetricSuite,
    NegativeLogLikelihood,
    SampleContinuousRankedProbabilityScore,
)
from tercet.training.stopping import EarlyStopper

_POSTERIOR_METRICS = MetricSuite(
    (NegativeLogLikelihood(), SampleContinuousRankedProbabilityScore(name="crps"))
)


@dataclass(frozen=True)
class Optimizer:
    """An Optax transformation `tx`, bound to the parameters of `model` that `wrt` selects."""

    model: nnx.Module
    tx: optax.GradientTransformation
    wrt: Any = nnx.Param


def create_optimizer(
    model: nnx.Module, transformation: optax.GradientTransformation, wrt: Any = nnx.Param
) -> Optimizer:
    """Bind an Optax transformation to a model. Runs that share the transformation compile once."""
    if not (hasattr(transformation, "init") and hasattr(transformation, "update")):
        raise TercetError(
            f"expected an Optax transformation such as optax.adam(1e-3); got {transformation!r}"
        )
    return Optimizer(model, transformation, wrt)


@dataclass(frozen=True)
class HeldOutValidation:
    """Validation of `model` on the `"validation"` split of `loader`.

    Attributes:
        loss: `loss(model, inputs, targets, sample_weight, key, training)`, a batch's mean loss, to
            record in place of the stage's own. It sees the loader's batches as they are, in the
            variance stage too.
        metrics: A suite for validation alone.
    """

    model: nnx.Module
    loader: Loader
    loss: Callable[..., Any] | None = None
    metrics: MetricSuite | None = None


@dataclass(frozen=True, kw_only=True)
class _Running:
    """Options that every stage takes by keyword.

    Attributes:
        checkpoint_every: Epochs between the checkpoints from which an interrupted run resumes. By
            default every epoch, or fewer if saving is slow.
        devices: The JAX devices that share each batch's rows; by default all the local ones.
        safeguard: False makes the stage do no more than it is told. It then holds no rows out,
            keeps its last epoch, and leaves the noise, the targets' scale and the prior alone.
        cpu_options: Further `(name, value)` pairs for XLA, when it compiles the steps on a CPU.
    """

    checkpoint_every: int | None = None
    devices: Sequence[Any] | None = None
    safeguard: bool = True
    cpu_options: CpuOptions = ()

    def __post_init__(self) -> None:
        if self.checkpoint_every is not None:
            require_count("checkpoint_every", self.checkpoint_every)


@dataclass(frozen=True)
class SupervisedStageOptions(_Running):
    """Options of the mean and variance stages.

    Attributes:
        metrics: Scored each epoch on the training and validation rows. Without it, validation
            records `loss`, `nll` and `rmse`, and training its `loss`.
        validation_loader: Short for a `validation` that records the stage's own loss.
    """

    epochs: int
    validation: HeldOutValidation | None = None
    early_stopper: EarlyStopper | None = None
    event_sinks: Sequence[EventSink] = ()
    checkpoint_store: CheckpointStore | None = None
    metrics: MetricSuite | None = None
    validation_loader: Loader | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("epochs", self.epochs)
        if self.validation is not None and self.validation_loader is not None:
            raise TercetError("give either validation or validation_loader, not both")
        if not isinstance(self.validation, HeldOutValidation | None):
            raise TercetError(
                f"validation must be a HeldOutValidation; got {self.validation!r}. "
                "Pass a plain loader as validation_loader"
            )


@dataclass(frozen=True)
class PosteriorStageOptions(_Running):
    """Options of the posterior stage.

    Attributes:
        num_draws: The draws that validate an unlimited posterior, and that a sampler retains.
        check_fit: Whether to refuse a posterior that has plainly lost the fit it started from.
            A caller that scores each run itself can spare that compilation.
    """

    epochs: int
    num_draws: int = 32
    validation_loader: Loader | None = None
    validation_metrics: MetricSuite = _POSTERIOR_METRICS
    early_stopper: EarlyStopper | None = None
    event_sinks: Sequence[EventSink] = ()
    checkpoint_store: CheckpointStore | None = None
    check_fit: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("epochs", self.epochs)
        require_count("num_draws", self.num_draws)


StageOptions = SupervisedStageOptions | PosteriorStageOptions

"""The order of the stages, and the one way in which each of them trains."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax

from tercet.errors import TercetError, TrainingError
from tercet.likelihoods import Likelihood
from tercet.networks.functional import weights_of
from tercet.networks.inputs import join_by_shape, take_rows
from tercet.stages import resuming
from tercet.stages.identity import MisfitError, differences, digest, without_addresses
from tercet.stages.keeping import COMPONENTS, StageCheckpoints
from tercet.stages.options import StageOptions
from tercet.stages.safeguards import StageRows
from tercet.storage.stores import Checkpoint
from tercet.training.batch import Batch, Loader
from tercet.training.collecting import collecting_seldom
from tercet.training.driver import Driver, Progress, Scores
from tercet.training.feed import Feed
from tercet.training.keys import derive_seed
from tercet.training.loop import Loop, Task
from tercet.training.observing import Observer
from tercet.training.state import Safeguards, StageState, TrainingState


@dataclass(frozen=True)
class StageResult:
    """How a stage ended.

    Attributes:
        metrics: `"split/metric"` to its value at the epoch that was kept.
        best_epoch: That epoch, if a stopper or unseen rows chose it; None if it is just the last.
        unseen_loss: The loss by which unseen rows chose it, if they did.
    """

    state: TrainingState
    metrics: dict[str, float]
    epochs: int
    best_epoch: int | None
    unseen_loss: float | None = None

    @property
    def loss(self) -> float:
        """The training loss."""
        return self.metrics["train/loss"]


@dataclass(frozen=True)
class Plan:
    """What one stage contributes to a run. Each function takes a state of the loop.

    Attributes:
        describe: The settings that a resumed run must share with the interrupted one.
        snapshot: A checkpoint that `restore` can use.
        finish: Checks the result and hands it to the training state, and says what guarded it.
        repeats: Steps in an epoch, if they all use the same single batch.
        judge: The loss on unseen rows, by which the best epoch is kept.
        settle: Turns the state that is kept into what `finish` and the last `snapshot` take.
    """

    task: Task
    initial: Any
    score: Callable[[Any, int], Scores]
    describe: Callable[[], dict[str, Any]]
    snapshot: Callable[[Any], Checkpoint]
    finish: Callable[[Any], Safeguards]
    advice: str
    validates: bool
    repeats: int | None = None
    judge: Callable[[Any], float] | None = None
    settle: Callable[[Any], Any] = lambda state: state


class Stage(ABC):
    """`prepare` then `train`, or else `restore`. A call out of order changes nothing."""

    name: ClassVar[str]
    follows: ClassVar[tuple[StageState, ...]]
    reaches: ClassVar[StageState]

    train_loader: Loader
    options: StageOptions
    likelihood: Likelihood | None
    _resume_from: Checkpoint | None = None
    _result: TrainingState | None = None

    @abstractmethod
    def _register(self, state: TrainingState) -> None:
        """Check the stage's models against the state, then enter them there."""

    @abstractmethod
    def _safeguarded(self, state: TrainingState, feed: Feed) -> StageRows:
        """The rows to learn from, and those to be judged by."""

    @abstractmethod
    def _plan(self, state: TrainingState, rows: StageRows) -> Plan: ...

    @abstractmethod
    def _load(self, state: TrainingState, checkpoint: Checkpoint) -> None:
        """Check that a checkpoint fits, and only then take its content."""

    def prepare(self, state: TrainingState) -> None:
        """Enter this stage into the run, and freeze the earlier ones."""
        self._require_turn(state, "prepare")
        self._likelihood(state)
        self._register(state)
        state.frozen_components = frozenset(self._earlier)
        state.prepared_stage, self._resume_from = self, None

    @collecting_seldom()
    def train(self, state: TrainingState) -> StageResult:
        """Train, resuming from the store's periodic checkpoint if this run was interrupted."""
        self._require_turn(state, "train")
        if state.prepared_stage is not self:
            raise TercetError(f"call prepare on this {self.name} stage before train")
        options, store = self.options, self.options.checkpoint_store
        devices = options.devices or jax.local_devices()
        feed = Feed(
            self.train_loader,
            "train",
            self.name,
            row_multiple=len(devices),
            observe=self._observer(state),
        )
        rows = StageRows(feed, None, state.safeguards)
        rows = self._safeguarded(state, feed) if options.safeguard else rows
        feed, plan = rows.feed, self._plan(state, rows)
        stopper = options.early_stopper
        if stopper is not None and stopper.source == "validation" and not plan.validates:
            raise TercetError(
                f"the early stopper watches validation, but the {self.name} stage has none; "
                "give a validation_loader, or use source='train'"
            )
        seed = derive_seed(state.rng_state, self.name)
        loop = Loop(plan.task, seed, devices, plan.repeats, options.cpu_options)
        loop.start(plan.initial)

        checkpoints = StageCheckpoints(store, self.name)
        interrupted = self._resume_from or checkpoints.interrupted()
        run = self._describe(state, rows, plan) if store is not None or interrupted else {}
        progress = resuming.resume(interrupted, run, loop) if interrupted else Progress()
        pace = resuming.Pace(options.checkpoint_every)
        holds_result = checkpoints.result() is not None  # which stays until this run has its own

        def on_epoch(progress: Progress) -> None:
            state.metric_history.update(progress.history)
            if store is None:
                return
            if progress.best_epoch == progress.epochs_done - 1 and not holds_result:
                best = plan.snapshot(progress.best_state)
                checkpoints.save(
                    "best", self._labelled(state, best, "best", progress, rows.safeguards)
                )
            periodic = partial(resuming.periodic_checkpoint, self.name, run, loop, progress)
            pace.save_if_due(progress.epochs_done, lambda: checkpoints.save("latest", periodic()))

        blocks = _whole_data(feed) if plan.repeats else _epochs(feed)
        running = self.name, options.epochs, loop, blocks, plan.score, on_epoch
        driver = Driver(*running, stopper, options.event_sinks, plan.advice, plan.judge)
        try:
            final = plan.settle(driver.run(progress))
            safeguards = plan.finish(final)
        except TrainingError:
            checkpoints.end_resuming()
            raise
        self._advance(state, progress.history, safeguards)
        if store is not None:
            result = plan.snapshot(final)
            checkpoints.save_result(
                self._labelled(state, result, "finalized", progress, safeguards)
            )
        checkpoints.end_resuming()
        at = -1 if progress.best_epoch is None else progress.best_epoch
        metrics = {name.split("/", 1)[1]: values[at] for name, values in progress.history.items()}
        unseen_loss = progress.best_value if stopper is None else None
        return StageResult(state, metrics, progress.epochs_done, progress.best_epoch, unseen_loss)

    def restore(self, state: TrainingState, checkpoint: Checkpoint) -> None:
        """Take this stage's result from a checkpoint, in place of `prepare` and `train`.

        A run that is further on goes back to the end of this stage. A periodic checkpoint takes
        the place of `prepare` alone: `train` then goes on from it.
        """
        if not self._is_done(state):
            self._require_turn(state, "restore")
        metadata = checkpoint.metadata
        if metadata.get("stage") != self.name:
            raise MisfitError(self.name, f"it is from the {metadata.get('stage')} stage")
        if resuming.is_resumable(checkpoint):
            self.prepare(state)
            self._resume_from = checkpoint
            return
        if metadata["status"] == "ended":
            raise MisfitError(self.name, f"its run has ended; restore '{self.name}/best'")
        for model, fingerprint in self._earlier_models(state).items():
            if metadata["earlier"][model] != fingerprint:
                raise MisfitError(
                    self.name, f"it is from another run, with other weights in {model}"
                )
        likelihood = {"likelihood": without_addresses(self._likelihood(state))}
        if reason := differences(likelihood, metadata):
            raise MisfitError(self.name, f"the {reason}")
        self._load(state, checkpoint)
        if metadata["status"] == "best":
            warnings.warn(
                f"this checkpoint is the best epoch so far of a {self.name} stage that did not "
                "finish; to finish it, call prepare and train with the same store instead",
                stacklevel=2,
            )
        history = {name: list(values) for name, values in metadata["history"].items()}
        self._advance(state, history, Safeguards.from_json(metadata.get("safeguards", {})))

    def _likelihood(self, state: TrainingState) -> Likelihood:
        """This stage's own, if it agrees with the earlier stages on the networks' scale."""
        own, earlier = self.likelihood, state.likelihood
        if own is None:
            return earlier
        if not isinstance(own, Likelihood):
            raise TercetError(f"likelihood must be a Likelihood, such as Normal(); got {own!r}")
        scales = [(each.recording.warp, each.standardisation) for each in (own, earlier)]
        if self._earlier and scales[0] != scales[1]:
            raise TercetError(
                f"the {self.name} stage's likelihood, {own!r}, is on another scale than the mean "
                f"was trained on, that of {earlier!r}; give it to the mean stage too"
            )
        return own

    def _observer(self, state: TrainingState) -> Observer:
        return Observer(self._likelihood(state), warm_start=self.name != "posterior")

    def _is_done(self, state: TrainingState) -> bool:
        order = list(StageState)
        return order.index(state.lifecycle_state) >= order.index(self.reaches)

    def _finished(self) -> TrainingState:
        """The run as this stage last left it."""
        if self._result is None:
            raise TercetError(f"train or restore the {self.name} stage before predict")
        return self._result

    def _require_turn(self, state: TrainingState, call: str) -> None:
        if state.lifecycle_state in self.follows:
            return
        if self._is_done(state):
            remedy = "it is done; to run it again, start from a new state or an earlier branch()"
        else:
            missing = "variance" if state.lifecycle_state is StageState.MEAN_READY else "mean"
            remedy = f"train or restore the {missing} stage first"
        raise TercetError(
            f"cannot {call} the {self.name} stage while the state is "
            f"{state.lifecycle_state.name}: {remedy}"
        )

    def _advance(
        self, state: TrainingState, history: dict[str, list[float]], safeguards: Safeguards
    ) -> None:
        for stage, component in list(COMPONENTS.items())[len(self._earlier) :]:
            for name in [name for name in state.metric_history if name.startswith(f"{stage}/")]:
                del state.metric_history[name]
            if stage != self.name:
                state.model_components.pop(component, None)
                state.parameter_roles.pop(component, None)
        state.metric_history.update(history)
        state.likelihood, state.safeguards = self._likelihood(state), safeguards
        state.frozen_components = frozenset(self._earlier)
        state.lifecycle_state, state.prepared_stage = self.reaches, None
        self._result = state.branch()

    @property
    def _earlier(self) -> list[str]:
        return list(COMPONENTS.values())[: list(COMPONENTS).index(self.name)]

    def _earlier_models(self, state: TrainingState) -> dict[str, str]:
        return {name: digest(weights_of(state.model_components[name])) for name in self._earlier}

    def _describe(self, state: TrainingState, rows: StageRows, plan: Plan) -> dict[str, Any]:
        feed = rows.feed
        return {
            "the safeguard": rows.describe(),
            "rng_state": digest(derive_seed(state.rng_state, self.name)),
            "the number of rows": feed.survey.rows,
            "the batch size": feed.survey.batch_size,
            "the data's fingerprint": digest(feed.survey.sample),
            "the likelihood": without_addresses(self._likelihood(state)),
            "the early stopper": repr(self.options.early_stopper),
            **self._earlier_models(state),
            **plan.describe(),
        }

    def _labelled(
        self,
        state: TrainingState,
        snapshot: Checkpoint,
        status: str,
        progress: Progress,
        safeguards: Safeguards,
    ) -> Checkpoint:
        metadata = snapshot.metadata | {
            "stage": self.name,
            "status": status,
            "likelihood": without_addresses(self._likelihood(state)),
            "earlier": self._earlier_models(state),
            "history": progress.history,
            "safeguards": safeguards.to_json(),
        }
        return Checkpoint(metadata, snapshot.arrays)


def _epochs(feed: Feed) -> Callable[[int], Iterable[Batch]]:
    return lambda epoch: (block.stacked for block in feed.blocks(epoch))


def _whole_data(feed: Feed) -> Callable[[int], Iterable[Any]]:
    """All the rows as one batch or, if they differ in shape, a tuple of one for each shape."""
    parts = join_by_shape(block.flat() for block in feed.blocks(0))
    whole = tuple(take_rows(part, None) for part in parts)
    return lambda epoch: [whole if len(whole) > 1 else whole[0]]

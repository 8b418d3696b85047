"""Epoch after epoch: train, score, tell the sinks, keep the best, and stop when it is time."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from tercet.errors import TercetError, TrainingError
from tercet.training.batch import Batch
from tercet.training.events import EventSink, TrainingEvent
from tercet.training.loop import Loop
from tercet.training.stopping import EarlyStopper

Scores = dict[str, dict[str, float]]
# A judge looks at each early epoch, and later whenever the run has grown by this share.
_JUDGED_GROWTH = 1 / 8


@dataclass
class Progress:
    """All that a run must remember, beside the loop's state, to go on after an interruption.

    Attributes:
        history: `"stage/split/metric"` to one float per epoch.
        best_state: A copy of the loop's state at `best_epoch`.
    """

    epochs_done: int = 0
    history: dict[str, list[float]] = field(default_factory=dict)
    best_epoch: int | None = None
    best_value: float | None = None
    best_state: Any = None


@dataclass
class Driver:
    """Runs one stage's epochs.

    Attributes:
        blocks: An epoch's stacked batches.
        score: The metrics of a state at an epoch, by split.
        on_epoch: Called after each epoch, when `progress` is up to date.
        advice: What to change if training diverges.
        judge: A state's loss on unseen rows. With no stopper, it picks the epoch to keep.
    """

    stage: str
    epochs: int
    loop: Loop
    blocks: Callable[[int], Iterable[Batch]]
    score: Callable[[Any, int], Scores]
    on_epoch: Callable[[Progress], None]
    stopper: EarlyStopper | None
    sinks: Sequence[EventSink]
    advice: str
    judge: Callable[[Any], float] | None = None

    def run(self, progress: Progress) -> Any:
        """Train on from `progress`. Return the best state if any was found so, else the last."""
        self._emit("stage_start", progress.epochs_done)
        try:
            while progress.epochs_done < self.epochs and not self._out_of_patience(progress):
                self._run_epoch(progress)
            if self._out_of_patience(progress):
                self._emit("early_stop", progress.epochs_done - 1)
        finally:
            self._emit("stage_end", max(0, progress.epochs_done - 1))
        return self._finite_copy(progress) if progress.best_state is None else progress.best_state

    def _run_epoch(self, progress: Progress) -> None:
        epoch = progress.epochs_done
        trained = self.loop.run(self.blocks(epoch))
        if not all(map(math.isfinite, trained.values())):
            raise self._diverged(epoch, "loss")
        scores = self.score(self.loop.state, epoch)
        scores = {"train": {}} | scores | {"train": trained | scores.get("train", {})}
        for split, metrics in scores.items():
            for name, value in metrics.items():
                progress.history.setdefault(f"{self.stage}/{split}/{name}", []).append(value)
        progress.epochs_done += 1
        improved = self._keep_if_best(progress, scores)
        self.on_epoch(progress)
        for split, metrics in scores.items():
            self._emit("epoch_end" if split == "train" else "validation_end", epoch, split, metrics)
        if improved and self.stopper is not None:
            self._emit("best_model", epoch, self.stopper.source, scores[self.stopper.source])

    def _keep_if_best(self, progress: Progress, scores: Scores) -> bool:
        epoch = progress.epochs_done - 1
        if self.stopper is not None:
            value = self._watched(self.stopper, scores, epoch)
            improved = self.stopper.improves(value, progress.best_value)
        elif self.judge is not None and self._is_judged(epoch):
            value = self.judge(self.loop.state)
            improved = value < (math.inf if progress.best_value is None else progress.best_value)
        else:
            return False
        if improved:
            progress.best_state = self._finite_copy(progress)
            progress.best_epoch, progress.best_value = epoch, value
        return improved

    def _is_judged(self, epoch: int) -> bool:
        return epoch % max(1, int(epoch * _JUDGED_GROWTH)) == 0 or epoch == self.epochs - 1

    def _watched(self, stopper: EarlyStopper, scores: Scores, epoch: int) -> float:
        watched = scores[stopper.source]
        if stopper.metric not in watched:
            raise TercetError(
                f"the early stopper watches {stopper.metric!r}, but the {self.stage} stage's "
                f"{stopper.source} metrics are {', '.join(watched)}"
            )
        if math.isnan(value := watched[stopper.metric]):
            raise self._diverged(epoch, f"{stopper.source} {stopper.metric}")
        return value

    def _out_of_patience(self, progress: Progress) -> bool:
        if self.stopper is None or progress.best_epoch is None:
            return False
        return progress.epochs_done - 1 - progress.best_epoch > self.stopper.patience

    def _finite_copy(self, progress: Progress) -> Any:
        state = jax.tree.map(np.array, self.loop.state)
        if any(np.isnan(leaf).any() for leaf in jax.tree.leaves(state)):
            raise self._diverged(progress.epochs_done - 1, "state")
        return state

    def _diverged(self, epoch: int, what: str) -> TrainingError:
        return TrainingError(
            f"{self.stage} stage: training diverged in epoch {epoch}; its {what} is NaN or "
            f"infinite. {self.advice}. Your models keep the weights they had"
        )

    def _emit(self, name: str, epoch: int, split: str = "train", metrics: Any = None) -> None:
        for sink in self.sinks:
            sink.on_event(TrainingEvent(name, self.stage, split, epoch, metrics or {}, self.epochs))

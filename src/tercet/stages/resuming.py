"""Periodic checkpoints, from which an interrupted stage goes on exactly where it was."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax

from tercet.errors import TercetError
from tercet.networks.functional import named_leaves, shape_differences
from tercet.stages.identity import differences
from tercet.stages.safeguards import NOT_JUDGED
from tercet.storage.stores import Checkpoint
from tercet.training.driver import Progress
from tercet.training.loop import Loop

_COUNTERS = ("epochs_done", "history", "best_epoch", "best_value")
_QUICK_SAVE_SECONDS = 0.05
_WORK_PER_SAVE = 10


@dataclass
class Pace:
    """Spaces the periodic checkpoints: `every` so many epochs or, if None, as their cost allows."""

    every: int | None
    _resting_until: float = 0.0

    def save_if_due(self, epochs_done: int, save: Callable[[], None]) -> None:
        start = time.monotonic()
        if epochs_done % self.every == 0 if self.every else start >= self._resting_until:
            save()
            cost = time.monotonic() - start
            if cost > _QUICK_SAVE_SECONDS:
                self._resting_until = start + (1 + _WORK_PER_SAVE) * cost


def is_resumable(checkpoint: Checkpoint) -> bool:
    return checkpoint.metadata.get("status") == "periodic"


def periodic_checkpoint(
    stage: str, run: dict[str, Any], loop: Loop, progress: Progress
) -> Checkpoint:
    counters = {name: getattr(progress, name) for name in _COUNTERS}
    metadata = {"stage": stage, "status": "periodic", "run": run, "steps": loop.steps} | counters
    arrays = named_leaves(loop.state, "state/") | named_leaves(progress.best_state, "best/")
    return Checkpoint(metadata, arrays)


def ended_checkpoint(stage: str) -> Checkpoint:
    """Takes the place of the periodic checkpoint once there is nothing left to resume."""
    return Checkpoint({"stage": stage, "status": "ended"}, {})


def resume(checkpoint: Checkpoint, run: dict[str, Any], loop: Loop) -> Progress:
    """Move a freshly started loop to the checkpoint's state, if it comes from this same run."""
    metadata, arrays = checkpoint.metadata, checkpoint.arrays
    ours = named_leaves(loop.state, "state/")
    theirs = {name: array for name, array in arrays.items() if name.startswith("state/")}
    reason = shape_differences(ours, theirs, "in the checkpoint")
    if reason := differences(run, {"the safeguard": NOT_JUDGED} | metadata["run"]) or reason:
        raise TercetError(
            f"the store's checkpoint '{metadata['stage']}/latest' is from another, unfinished run: "
            f"{reason}. Repeat that run to resume it, or delete the checkpoint to start afresh"
        )
    layout = jax.tree.structure(loop.state)

    def tree(prefix: str) -> Any:
        return jax.tree.unflatten(layout, [arrays[prefix + n.removeprefix("state/")] for n in ours])

    progress = Progress(**{name: metadata[name] for name in _COUNTERS})
    progress.history = {name: list(values) for name, values in progress.history.items()}
    if progress.best_epoch is not None:
        progress.best_state = tree("best/")
    loop.start(tree("state/"), metadata["steps"])
    return progress

"""One progress bar over all of a fit's members, and a way to call them off."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from tercet.training.events import TrainingEvent, progress_display


class Watcher:
    """An event sink that counts epochs. A copy sent to another process does nothing."""

    def __init__(self, display: Any = None, epochs: int = 0) -> None:
        self.cancelled, self._display = False, display
        self._task = display and display.add_task("Fitting", total=epochs)

    def on_event(self, event: TrainingEvent) -> None:
        if self.cancelled:
            raise CancelledError
        if self._display and event.name == "epoch_end" and event.stage != "variance":
            self._display.advance(self._task)

    def finish(self) -> None:
        self._display.update(self._task, total=1, completed=1)

    def __reduce__(self) -> tuple[Any, ...]:
        return Watcher, ()


@contextmanager
def watching(verbose: Any, epochs: int) -> Iterator[Watcher]:
    """Threads cannot be interrupted, so after Ctrl-C the members end at their next epoch."""
    display = progress_display(None if verbose == "auto" else bool(verbose))
    watcher = Watcher(display, epochs)
    display.start()
    try:
        yield watcher
        watcher.finish()
    finally:
        watcher.cancelled = True
        if not display.disable:
            display.stop()

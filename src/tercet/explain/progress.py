"""A progress bar that appears only once the work has proved long."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import TypeVar

from tercet.training.events import progress_display

T = TypeVar("T")

_PATIENCE = 1.0  # seconds


def with_progress(steps: Sequence[T], description: str) -> Iterator[T]:
    """Each of `steps`. The bar is drawn on standard error, and only on a terminal."""
    display, start = progress_display(), time.monotonic()
    task = display.add_task(description, total=len(steps))
    with ExitStack() as shown:
        for step in steps:
            is_long = time.monotonic() - start > _PATIENCE
            if is_long and not (display.disable or display.live.is_started):
                shown.enter_context(display)
            yield step
            display.advance(task)

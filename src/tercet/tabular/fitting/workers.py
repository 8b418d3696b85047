"""Run members side by side under one progress bar."""

import ctypes
import platform
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from tercet.tabular.fitting.outcomes import Outcome, conclude
from tercet.tabular.fitting.recipe import SMALL_ROWS
from tercet.tabular.fitting.running import Run
from tercet.tabular.fitting.weighing import Entrant
from tercet.tabular.model.threads import one_blas_thread
from tercet.tabular.settings import Settings
from tercet.training.events import TrainingEvent, progress_display

T = TypeVar("T")
_REUSED_BYTES = 30 * 2**20  # just under the most that glibc will adapt to


class Watcher:
    """An event sink that counts epochs. A copy sent to another process does nothing."""

    def __init__(self, display: Any = None, epochs: int = 0) -> None:
        self.cancelled, self._display, self._epochs, self._begun = False, display, epochs, 0
        self._task = display and display.add_task("Fitting", total=epochs)

    def expect(self, epochs: int) -> None:
        """More epochs are about to run, which may be more than were foreseen."""
        self._begun += epochs
        self._display.update(self._task, total=max(self._epochs, self._begun))

    def on_event(self, event: TrainingEvent) -> None:
        if self.cancelled:
            raise CancelledError
        if self._display and event.name == "epoch_end" and event.stage != "variance":
            self._display.advance(self._task)

    def finish(self) -> None:
        self._display.update(self._task, total=1, completed=1)

    def __reduce__(self) -> tuple[Any, ...]:
        return Watcher, ()


class Workers:
    def __init__(self, n_jobs: int | None, watcher: Watcher) -> None:
        # Compiled code releases the interpreter's lock, so threads share it and fill the cores.
        self._parallel, self._watcher = Parallel(n_jobs, prefer="threads", batch_size=1), watcher
        self._is_cold = effective_n_jobs(n_jobs) > 1

    def outcomes(self, teams: Sequence[Sequence[Run]]) -> list[list[Outcome | None]]:
        """Every run of every team, side by side."""
        runs = [run for team in teams for run in team]
        networks = [run for run in runs if run.plan.is_network]
        self._watcher.expect(
            sum(run.epochs + (run.start is None) * run.plan.warm_epochs for run in networks)
        )
        ahead = self._rehearsals(networks)
        jobs = [delayed(conclude)(replace(run, sinks=(self._watcher,))) for run in runs]
        results = iter(self._parallel(ahead + jobs)[len(ahead) :])
        if any(len(run.rows) > SMALL_ROWS for run in networks):
            _return_freed_memory()
        return [[next(results) for _ in team] for team in teams]

    def entrants(self, teams: Sequence[Sequence[Run]]) -> list[Entrant]:
        """Each team is one kind, with a run on each fold."""
        pairs = zip(teams, self.outcomes(teams), strict=True)
        return [Entrant(team[0].plan, outcomes) for team, outcomes in pairs]

    def map(self, function: Callable[[Run], T], runs: Sequence[Run]) -> list[T]:
        return self._parallel(delayed(function)(run) for run in runs)

    def _rehearsals(self, runs: list[Run]) -> list[Any]:
        """One for a fit's first chain, if other threads have work to do meanwhile."""
        if not self._is_cold or not runs:
            return []
        self._is_cold, first = False, runs[0]
        return [delayed(first.rehearse)()] if first.plan.samples_noise and first.epochs else []


def reuse_freed_memory() -> None:
    """Free one large array, from which glibc learns to keep smaller ones' memory for the next.

    Until then it returns each to the system, and fetching the pages again can take twice as long
    as the arithmetic on them. This array's own pages are never touched.
    """
    np.empty(_REUSED_BYTES, np.uint8)


def _return_freed_memory() -> None:
    """glibc keeps what each thread has freed, which on a long table grows with every round."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def working(settings: Settings, epochs: int) -> Iterator[Workers]:
    """Threads cannot be interrupted, so after Ctrl-C the members end at their next epoch."""
    display = progress_display(None if settings.verbose == "auto" else bool(settings.verbose))
    watcher = Watcher(display, epochs)
    reuse_freed_memory()
    display.start()
    try:
        with one_blas_thread():  # the members already fill the cores
            yield Workers(settings.n_jobs, watcher)
        watcher.finish()
    finally:
        watcher.cancelled = True
        if not display.disable:
            display.stop()

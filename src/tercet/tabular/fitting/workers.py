"""Run members side by side under one progress bar, and none of their stages twice."""

from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from threadpoolctl import threadpool_limits

from tercet.tabular.fitting.judging import Outcome, conclude
from tercet.tabular.fitting.plans import PROCESS
from tercet.tabular.fitting.process import conclude_process
from tercet.tabular.fitting.running import Run
from tercet.tabular.settings import Settings
from tercet.training.events import TrainingEvent, progress_display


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
    """Keeps each run's warm start, so that another temperature reruns only the posterior stage."""

    def __init__(self, n_jobs: int | None, watcher: Watcher) -> None:
        # Compiled code releases the interpreter's lock, so threads share it and fill the cores.
        self._parallel, self._watcher = Parallel(n_jobs, prefer="threads", batch_size=1), watcher
        self._warm_starts: dict[Run, Any] = {}
        self._outcomes: dict[tuple[Run, float], Outcome | None] = {}

    def outcomes(self, runs: Sequence[Run], temperature: float) -> list[Outcome | None]:
        new = [run for run in runs if (run, temperature) not in self._outcomes]
        cold = [run for run in new if (run.warm_from or run) not in self._warm_starts]
        self._watcher.expect(
            sum(r.plan.epochs for r in new) + sum(r.plan.warm_epochs for r in cold)
        )
        jobs = [
            delayed(conclude_process if run.plan.kind == PROCESS else conclude)(
                replace(run, sinks=(self._watcher,), warm_from=None),
                self._warm_starts.get(run.warm_from or run),
                temperature,
            )
            for run in new
        ]
        ahead = self._rehearsals(cold)
        results = self._parallel(ahead + jobs)[len(ahead) :]
        for run, (warm, outcome) in zip(new, results, strict=True):
            self._warm_starts[run.warm_from or run] = warm
            self._outcomes[run, temperature] = outcome
        return [self._outcomes[run, temperature] for run in runs]

    def _rehearsals(self, cold: list[Run]) -> list[Any]:
        """One for a fit's first chain, if other threads have work to do meanwhile."""
        chains = [run for run in cold if run.plan.is_chain and run.plan.kind != PROCESS]
        if self._warm_starts or not chains or effective_n_jobs(self._parallel.n_jobs) == 1:
            return []
        return [delayed(chains[0].rehearse)()]


@contextmanager
def working(settings: Settings, epochs: int) -> Iterator[Workers]:
    """Threads cannot be interrupted, so after Ctrl-C the members end at their next epoch."""
    display = progress_display(None if settings.verbose == "auto" else bool(settings.verbose))
    watcher = Watcher(display, epochs)
    display.start()
    try:
        with threadpool_limits(1, "blas"):  # the members already fill the cores
            yield Workers(settings.n_jobs, watcher)
        watcher.finish()
    finally:
        watcher.cancelled = True
        if not display.disable:
            display.stop()

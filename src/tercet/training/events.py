"""What a stage tells those who watch it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn


@dataclass(frozen=True)
class TrainingEvent:
    """One moment of a stage.

    Attributes:
        name: `stage_start`, `epoch_end`, `validation_end`, `best_model`, `early_stop` or
            `stage_end`. The last is sent even if the stage fails.
        step: The epoch, counted from 0 in each stage.
        epochs: The most epochs that the stage will run.
    """

    name: str
    stage: str
    split: str
    step: int
    metrics: Mapping[str, float]
    epochs: int


class EventSink(Protocol):
    def on_event(self, event: TrainingEvent) -> None: ...


def progress_display(enabled: bool | None = None) -> Progress:
    """A progress display on standard error; by default it is silent outside a terminal."""
    console = Console(stderr=True, force_jupyter=False)
    return Progress(
        *Progress.get_default_columns()[:3],
        TimeElapsedColumn(),
        console=console,
        disable=not (console.file.isatty() if enabled is None else enabled),
        redirect_stdout=False,
    )


class ProgressBar:
    """A sink that draws each stage's epochs and latest metrics on a terminal."""

    def __init__(self, enabled: bool | None = None) -> None:
        self._enabled = enabled

    def on_event(self, event: TrainingEvent) -> None:
        if event.name == "stage_start":
            self._display = progress_display(self._enabled)
            self._task = self._display.add_task(event.stage, total=event.epochs)
            self._latest: dict[str, str] = {}
            self._display.start()
        elif event.name in ("epoch_end", "validation_end"):
            for name, value in list(event.metrics.items())[:1]:
                self._latest[event.split] = f"{event.split} {name} {value:.4g}"
            text = "  ".join([event.stage, *self._latest.values()])
            self._display.update(self._task, completed=event.step + 1, description=text)
        elif event.name == "stage_end" and not self._display.disable:
            self._display.stop()


@dataclass(frozen=True)
class TrackerSink:
    """A sink for anything with `log_metrics(values, step=)`, such as the `mlflow` module."""

    tracker: Any

    def on_event(self, event: TrainingEvent) -> None:
        if event.name in ("epoch_end", "validation_end"):
            prefix = f"{event.stage}/{event.split}/"
            values = {prefix + name: value for name, value in event.metrics.items()}
            self.tracker.log_metrics(values, step=event.step)

"""What the report says of rows that follow each other in time."""

import numpy as np
import pandas as pd

from tercet.checks.alarms import on_errors
from tercet.checks.errors_by_row import errors_of, shared_sd
from tercet.checks.reading import Outcomes
from tercet.checks.timeline import Timeline, time_column
from tercet.ensemble.protocol import Outline
from tercet.report.held_out import TargetRows
from tercet.rows import Rows


def timeline_of(outline: Outline, rows: Rows) -> Timeline | None:
    """By the model's time or, if it has none, by its only column of dates."""
    columns = outline.encoder.columns if outline.encoder else []
    dates = [column.name for column in columns if column.kind == "date"]
    time = time_column(outline) or (dates[0] if len(dates) == 1 else None)
    return None if time is None else Timeline.of(outline, rows.inputs, rows.label, time, None)


def changes(line: Timeline, own: TargetRows, places: Outcomes, level: float) -> list[str]:
    """A sentence on each change in one target's errors that `monitor` would find."""
    uniform = np.random.default_rng(0).random(len(own.y))
    errors = pd.DataFrame(errors_of(own.dist, own.y, own.sides, uniform, level), places.row)
    found = on_errors(own.name, errors.reindex(line.order), shared_sd(own.dist, 0), line, level, 1)
    return [alarm.sentence for alarm in found]

"""What the report says of rows that follow each other in time."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from tercet.checks.alarms import on_errors
from tercet.checks.errors_by_row import errors_of, shared_sd, shared_variance, simulated_places
from tercet.checks.pit import Calibration, pit_uniformity
from tercet.checks.reading import Outcomes
from tercet.checks.timeline import Timeline
from tercet.ensemble.protocol import Outline
from tercet.report.held_out import TargetRows
from tercet.report.wording import percent
from tercet.rows import Rows


def timeline_of(outline: Outline, rows: Rows) -> Timeline | None:
    """By the model's time or, if it has none, by its only column of dates."""
    columns = outline.encoder.columns if outline.encoder else []
    dates = [column.name for column in columns if column.kind == "date"]
    time = outline.time or (dates[0] if len(dates) == 1 else None)
    return None if time is None else Timeline.of(outline, rows.inputs, rows.label, time, None)


def as_a_forecast(check: Calibration, own: TargetRows, level: float) -> Calibration:
    """The check, once it allows for the level that the rows of a forecast share.

    n rows with an average correlation r, by the model's own account, are worth n / (1 + (n - 1) r).
    """
    places, count = simulated_places(own.dist, 0)[..., 0], 1 / (own.shares @ own.shares)
    of_places, of_hits = (
        max(check.design_effect, 1 + (count - 1) * shared_variance(each) / (each.var() or 1))
        for each in (places, 1.0 * (abs(places - 0.5) < level / 2))
    )
    [(name, test)], rows = check.tests.items(), max(round(count / of_hits), 1)
    fewest, most = stats.binom.interval(1 - test.alpha, rows, check.table["level"])
    return replace(
        check,
        table=check.table.assign(chance_low=fewest / rows, chance_high=most / rows),
        tests={name: pit_uniformity(check.pit, own.shares, test.alpha, min(of_places, count))},
        rows=rows,
        design_effect=of_hits,
    )


def changes(line: Timeline, own: TargetRows, places: Outcomes, level: float) -> list[str]:
    """A sentence on each change in one target's errors that `monitor` would find."""
    uniform = np.random.default_rng(0).random(len(own.y))
    errors = pd.DataFrame(errors_of(own.dist, own.y, own.sides, uniform, level), places.row)
    found = on_errors(own.name, errors.reindex(line.order), shared_sd(own.dist, 0), line, level, 1)
    return [alarm.sentence for alarm in found]


def horizons(outline: Outline, target: int) -> list[tuple[str, ...]]:
    """The fit's own trial forecasts: the periods ahead, their number, coverage and score."""
    found = outline.diagnostics.targets[target].horizons if outline.diagnostics else []
    return [(h.name, f"{h.rows:,}", percent(h.coverage), f"{h.nll:z,.3f}") for h in found]

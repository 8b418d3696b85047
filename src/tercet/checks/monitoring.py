"""Whether a model in use has gone stale: its errors and its inputs, period by period."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pandas as pd

from tercet.checks import alarms, timeline
from tercet.checks.alarms import LEAST_SHARE, Alarm, Kind
from tercet.checks.errors_by_row import SIMULATED_ROWS, errors_of, shared_sd
from tercet.checks.evaluation import conformal_intervals, interval_scores
from tercet.checks.reading import (
    by_output,
    indexable,
    inputs_for,
    predict_readings,
    read_known,
    some_of,
)
from tercet.checks.timeline import Timeline
from tercet.ensemble.protocol import Model, Outline, require_model
from tercet.errors import require_level
from tercet.files.cells import as_text, lacks_value
from tercet.files.names import find_columns
from tercet.rows import Rows, rows_at
from tercet.tabular.encoding.shares import Share, read_values

if TYPE_CHECKING:
    from tercet.report.layout import Page

_BLOCK_OUTPUTS = 8192  # so that only some tens of megabytes of draws exist at once
_NO_SUMMARY = (
    "This model keeps no summary of its training inputs, so they are watched only through the "
    "rows that it flags."
)
_TRAINED = "The model was trained on about {:.0%} of these rows, so they flatter it."
_PAST_THE_HORIZON = (
    "{:.0%} of the rows are flagged only because they lie further ahead than the model was "
    "checked. Update it with the latest rows, or fit it again."
)


@dataclass(frozen=True, eq=False, repr=False)
class Monitoring:
    """The result of `monitor`.

    Attributes:
        table: For each `period`: its `rows`, the share of them that is `flagged` as extrapolating,
            and the inputs that have `moved`. With outcomes, also their number, `outcomes`; the
            `bias`, which is the average outcome less its prediction; `bias_in_sds`; and the
            intervals' `coverage`. Several targets add a `target` column.
        alarms: The troubles that were found, those of the errors first. Each prints as a sentence.
        notes: What these rows, or this model, cannot show.
        moved: For each input with an alarm, the share of each period's rows that the alarm
            speaks of. The first row is that of training.
    """

    table: pd.DataFrame
    alarms: list[Alarm]
    notes: list[str]
    moved: pd.DataFrame
    targets: list[str]
    level: float

    def report(self) -> "Page":
        """A page of HTML with the alarms, the plots and the table. Its `save` writes it."""
        from tercet.report.monitoring import monitoring_page

        return monitoring_page(self)

    def __repr__(self) -> str:
        shares = dict.fromkeys(["coverage", "flagged"], "{:.0%}".format)
        formats = shares | {"bias": bias_format(self.table), "bias_in_sds": "{:z.2f}".format}
        shown = self.table if self.alarms else self.table.drop(columns="moved")
        table = shown.to_string(index=False, formatters=formats, na_rep="")
        found = [f"Alarm: {alarm}" for alarm in self.alarms] or ["No alarm."]
        return "\n".join([*map(str.rstrip, table.splitlines()), "", *found, *self.notes])


def monitor(
    model: Model,
    X: Any,
    y: Any = None,
    by: Any = None,
    *,
    time: Any = None,
    groups: Any = None,
    censored: Any = None,
    y_sd: Any = None,
    level: float = 0.9,
    seed: int = 0,
) -> Monitoring:
    """Check the rows that a model has met since it was fitted or updated, for signs of a change.

    Give it all of those rows each time. However often it is run as they grow, the chance that an
    unchanged process ever raises an alarm is about 5% at most.

    Args:
        model: a fitted `StagedRegressor` or `StagedNetwork`.
        y: the outcomes, with gaps where they are not yet known. None checks the inputs alone.
        by: the periods of the table: `"hour"`, `"day"`, `"week"`, `"month"`, `"quarter"`,
            `"year"`, a column's name, or a label for each row.
        time: the column that orders the rows, or a value for each. By default it is the model's
            own; if it has none, the rows are taken in the order given.
        groups: likewise, which rows may err together, if the model has no groups of its own.
        censored, y_sd: as for `fit`.
        level: the probability of the intervals whose coverage is given.
        seed: for the place of an outcome that is a count, a bound or a limit.
    """
    require_model(model)
    require_level("level", level)
    outline = model.outline()
    X = inputs_for(model, X)
    known = read_known(model, X, y, None, censored, outline, y_sd) if _has_outcomes(y) else None
    is_flagged = np.asarray(model.extrapolating(X), bool)
    label = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(is_flagged))
    line = timeline.arrange(outline, X, label, by, time, groups)
    periods = line.period
    X, is_flagged, places = rows_at(X, line.order), is_flagged[line.order], np.argsort(line.order)

    is_unlike = _flagged_but_for_time(model, outline, X, is_flagged)
    found, moved = list(alarms.on_flags(is_unlike, line)), {}
    by_period = pd.Series(is_flagged).groupby(periods, sort=False)
    table = pd.DataFrame({"rows": by_period.size(), "flagged": by_period.mean(), "moved": ""})
    for alarm, share, holds, title in _moved_inputs(outline, X, line):
        found.append(alarm)
        now = pd.Series(holds).groupby(periods, sort=False).mean()
        moved[title] = [share.share, *now]
        is_off = now.index.isin(alarm.periods)
        table.loc[is_off & (abs(now - share.share) >= LEAST_SHARE), "moved"] += f", {alarm.name}"
    table["moved"] = table["moved"].str.removeprefix(", ")

    encoder = outline.encoder
    is_summed_up = encoder and (encoder.shares or all(c.kind == "date" for c in encoder.columns))
    notes = [] if is_summed_up else [_NO_SUMMARY]
    if (only_late := (is_flagged & ~is_unlike).mean()) >= LEAST_SHARE:
        notes.append(_PAST_THE_HORIZON.format(only_late))
    if known is not None:
        known = known.take(np.argsort(places[known.position]))
        by_target, tables = _errors(model, outline, known, level, seed), {}
        for name, (errors, shared) in by_target.items():
            errors = errors.set_axis(places[known.position]).reindex(range(len(places)))
            found += alarms.on_errors(name, errors, shared, line, level, len(by_target))
            tables[name] = table[["rows"]].join([_summary(errors, periods), table.iloc[:, 1:]])
        table = pd.concat(tables, names=["target"]).swaplevel() if len(tables) > 1 else tables[name]
        if trained := model.training_share(known.inputs, known.y):
            notes.append(_TRAINED.format(trained))
    return Monitoring(
        table=table.rename_axis(["period", *table.index.names[1:]]).reset_index(),
        alarms=sorted(found, key=lambda alarm: list(get_args(Kind)).index(alarm.kind)),
        notes=notes,
        moved=pd.DataFrame(moved, ["training", *pd.unique(periods)]),
        targets=["y"] if outline.pooled else outline.targets,
        level=level,
    )


def bias_format(table: pd.DataFrame) -> Callable[[float], str]:
    """Three digits of the largest bias. Targets may differ in their units, so each keeps three."""
    largest = table["bias"].abs().max() if "bias" in table and "target" not in table else np.nan
    if not 1e-4 < largest < 1e12:
        return "{:.3g}".format
    return f"{{:z,.{max(0, 2 - math.floor(math.log10(largest)))}f}}".format


def _has_outcomes(y: Any) -> bool:
    return y is not None and not lacks_value(as_text(pd.Series(np.ravel(indexable(y))))).all()


def _flagged_but_for_time(
    model: Model, outline: Outline, X: Any, is_flagged: np.ndarray
) -> np.ndarray:
    """A forecast's rows all lie after training. So flagged ones are tried at an earlier date."""
    time = outline.time
    if time is None or outline.encoder is None or not is_flagged.any():
        return is_flagged
    X = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, columns=outline.inputs)
    earlier, is_unlike = X[is_flagged].copy(), is_flagged.copy()
    dates = {time, *(each.name for each in outline.encoder.columns if each.kind == "date")}
    for at in find_columns(list(dates), list(map(str, X.columns))):
        earlier.isetitem(at, X.iloc[:, at].array.take(np.full(len(earlier), is_flagged.argmin())))
    is_unlike[is_flagged] = model.extrapolating(earlier)
    return is_unlike


def _moved_inputs(
    outline: Outline, X: Any, line: Timeline
) -> Iterator[tuple[Alarm, Share, np.ndarray, str]]:
    """Each alarm, its share, the rows in which that holds, and a title for it."""
    if (encoder := outline.encoder) is None:
        return
    groups = outline.groups
    table = encoder.locate(X if groups is None else groups.split(X, len(encoder.input_names))[0])
    # An input may belong to its group, and then training showed only so many values of it.
    has_new_groups = groups is not None and line.is_new.any()
    by_chance = 0.5 / len(groups.labels) ** 0.5 if groups and has_new_groups else 0.0
    by_column = defaultdict(list)
    for share in encoder.shares:
        by_column[share.column].append(replace(share, sd=max(share.sd, by_chance)))
    for column in encoder.columns:
        if column.name in by_column and column.name != outline.time:
            values = read_values(column, table[column.name])
            watched = {share: share.holds(values) for share in by_column[column.name]}
            for alarm, share in alarms.on_input(column, watched, line, len(encoder.shares)):
                title = f"{column.name} {alarms.describe_share(column, share)}"
                yield alarm, share, watched[share], title


def _errors(
    model: Model, outline: Outline, rows: Rows, level: float, seed: int
) -> dict[str, tuple[pd.DataFrame, float]]:
    """For each target, its rows' `errors_of` and their `shared_sd`. A curve's are averaged."""
    uniform, blocks = np.random.default_rng(seed).random(rows.y.shape), []
    size = max(1, _BLOCK_OUTPUTS // rows.y.shape[1])
    for at in (slice(start, start + size) for start in range(0, len(rows), size)):
        part = rows.take(at)
        dist = by_output(as_predicted := predict_readings(model, part), part)
        blocks.append(errors_of(dist, part.y, part.side, uniform[at], level))
        if (ends := conformal_intervals(model, part, as_predicted, level)) is not None:
            ends = ends.reshape(*part.y.shape, 2)
            hits = interval_scores(ends, dist, np.nan_to_num(part.y), part.side)["coverage"]
            blocks[-1]["coverage"] = np.where(np.isnan(part.y), np.nan, hits)
    joined = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    if len(blocks) > 1:  # what rows share is judged across all of them
        some = rows.take(some_of(len(rows), min(size, SIMULATED_ROWS)))
        dist = by_output(predict_readings(model, some), some)
    if outline.pooled:
        means = {name: pd.DataFrame(values).mean(axis=1) for name, values in joined.items()}
        return {"y": (pd.DataFrame(means), shared_sd(dist, seed))}
    return {
        target: (
            pd.DataFrame({k: v[:, at] for k, v in joined.items()}),
            shared_sd(dist[:, at], seed),
        )
        for at, target in enumerate(outline.targets)
    }


def _summary(errors: pd.DataFrame, periods: np.ndarray) -> pd.DataFrame:
    by_period = errors.groupby(periods, sort=False)
    counts, means = by_period.count(), by_period.mean()
    return pd.DataFrame(
        {
            "outcomes": counts["score"],
            # Without its censored outcomes, the average would be biased itself.
            "bias": means["error"].where(counts["error"] == counts["score"]),
            "bias_in_sds": means["score"],
            "coverage": means["coverage"],
        }
    )

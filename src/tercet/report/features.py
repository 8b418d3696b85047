"""The input columns as the model reads them: their values, groups and sweeps."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from tercet.checks.predicted import group_labels_of
from tercet.ensemble.protocol import Outline
from tercet.errors import TercetError
from tercet.explain.inputs import MISSING, in_step, read_column
from tercet.files.dates import from_days, to_days
from tercet.files.frames import to_pandas
from tercet.files.names import find_columns
from tercet.report.wording import number
from tercet.tabular.encoding.columns import Date, Number

_GROUPS, _GROUP_ROWS, _CATEGORIES, _SWEEP = 5, 20, 8, 80


def inputs_of(outline: Outline, X: Any, rows: int = 0) -> pd.DataFrame:
    """The columns of `X` that the model uses, under the model's names for them.

    Numbers and dates are read here, since a few rows alone may not settle 1,234 or 01/02/2024.
    If the inputs are not a table, as images are not, the result has `rows` rows and no column.
    """
    encoder, groups, names = outline.encoder, outline.groups, outline.inputs
    if names is None:
        return pd.DataFrame(index=range(rows))
    if encoder is None:
        table = pd.DataFrame(to_pandas(X)).rename(columns=str)
        return table[names] if set(names) <= set(table.columns) else table.set_axis(names, axis=1)
    table = encoder.locate(X if groups is None else groups.split(X, len(encoder.input_names))[0])
    for position, column in enumerate(encoder.columns):
        cells = table.iloc[:, position]
        if isinstance(column, Date | Number) and cells.dtype.kind == "O":
            table.isetitem(position, read_column(column, cells).to_numpy())
    return table


def main_columns(outline: Outline, table: pd.DataFrame) -> list[str]:
    """The columns that vary, the most important first if the model knows which those are."""
    if outline.encoder is None or outline.importances is None:
        return list(table.columns[table.nunique() > 1])
    names = [column.name for column in outline.encoder.columns if column.kind != "constant"]
    return list(outline.importances[names].sort_values(ascending=False, kind="stable").index)


def values_of(outline: Outline, table: pd.DataFrame, name: str) -> pd.Series:
    """One column as floats, dates or texts, whatever its cells were typed as."""
    [position] = find_columns([name], list(table.columns), "the model")
    reader = outline.encoder and outline.encoder.columns[position]
    values = read_column(reader, table.iloc[:, position].reset_index(drop=True))
    return values.mask(values.isin([MISSING])).rename(table.columns[position])


def sweep(outline: Outline, X: Any, name: str) -> tuple[Any, pd.DataFrame]:
    """Values across one column's range, and copies of the most typical row that take them."""
    if outline.inputs is None:
        raise TercetError("this model's inputs are not one table, so it has no column to vary")
    values = values_of(outline, inputs_of(outline, X), name)
    seen = values.dropna()
    if seen.empty:
        return np.array([MISSING]), like_the_typical_row(outline, X, str(values.name), None)
    if seen.dtype.kind not in "fM":
        x = seen.value_counts().index[:_CATEGORIES].to_numpy(object)
    elif seen.nunique() == 1:
        x = seen.astype(str).to_numpy(object)[:1]
    elif seen.dtype.kind == "M":
        x = _dates_in_step(outline, seen)
    else:
        # One far outlier must not squeeze all the other rows into a corner.
        low, high = seen.quantile([0.005, 0.995], interpolation="nearest")
        x = np.linspace(*((seen.min(), seen.max()) if low == high else (low, high)), _SWEEP)
    return x, like_the_typical_row(outline, X, str(values.name), x)


def like_the_typical_row(outline: Outline, X: Any, name: str, values: Any) -> pd.DataFrame:
    """Copies of the most typical row, with these values in one column; for None, that row."""
    table = inputs_of(outline, X)
    typical = _typical_row(outline, table)
    rows = table.iloc[np.full(1 if values is None else len(values), typical)].reset_index(drop=True)
    if values is not None:
        rows[name] = values
    groups, labels = outline.groups, group_labels_of(outline, X)
    if groups is not None and labels is not None:
        # It goes first, since an array's other columns are renumbered and one may have its name.
        rows.insert(0, groups.column, labels.iloc[typical], allow_duplicates=True)
    return rows


def _dates_in_step(outline: Outline, dates: pd.Series) -> np.ndarray:
    readers = {column.name: column for column in outline.encoder.columns} if outline.encoder else {}
    days = in_step(np.unique(to_days(dates)), readers.get(str(dates.name)))
    if len(days) > _SWEEP:  # one far date, such as 9999-12-31, is then left out too
        days = np.unique(np.quantile(days, (np.arange(_SWEEP) + 0.5) / _SWEEP, method="nearest"))
    return from_days(days).to_numpy()


def _typical_row(outline: Outline, table: pd.DataFrame) -> int:
    if outline.encoder is None:
        values, unknown = table.to_numpy(float), np.zeros(table.shape)
    else:
        values, unknown = outline.encoder.transform(table)
    spread = values.std(axis=0)
    distance = (abs(values - np.median(values, axis=0)) / np.where(spread, spread, 1)).sum(axis=1)
    return int(np.lexsort([distance, unknown.sum(axis=1)])[0])


def coverage_by_group(
    values: pd.Series, hits: np.ndarray, weights: np.ndarray, level: float, design_effect: float = 1
) -> pd.DataFrame:
    """For each part of a feature's range: `rows`, `coverage`, `chance_low` and `chance_high`.

    `rows` is the number of independent, equally weighted rows that the group is worth.
    """
    part, labels = _parts(values)
    total, squares, held = (
        np.bincount(part, each) for each in (weights, weights**2, weights * hits)
    )
    used = np.flatnonzero(total > 0)
    rows = np.maximum((total[used] ** 2 / squares[used] / design_effect).round(), 1).astype(int)
    fewest, most = stats.binom.interval(0.95, rows, level)
    table = {"rows": rows, "coverage": held[used] / total[used]}
    table |= {"chance_low": fewest / rows, "chance_high": most / rows}
    return pd.DataFrame(table, pd.Index([labels[at] for at in used], name=values.name))


def _parts(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's part of the range, and the parts' labels. Gaps come last."""
    is_seen, seen = values.notna().to_numpy(), values.dropna()
    if seen.dtype.kind in "iufM" and not seen.empty:
        count = int(np.clip(len(seen) // _GROUP_ROWS, 2, _GROUPS))
        which, distinct = pd.factorize(seen, sort=True)
        sizes = np.bincount(which)
        middles = (sizes.cumsum() - sizes / 2) / len(seen)  # so equal values share a part
        cut = np.arange(len(sizes)) if len(sizes) <= count else (middles * count).astype(int)
        _, firsts, cut = np.unique(cut, return_index=True, return_inverse=True)
        ends = np.c_[firsts, np.r_[firsts[1:], len(cut)] - 1]
        texts = np.reshape(_describe(distinct[ends.ravel()]), (-1, 2))
        own, labels = cut[which], [" to ".join(dict.fromkeys(pair)) for pair in texts]
    else:
        common = seen.astype(str).value_counts().index[:_CATEGORIES]
        own, labels = common.get_indexer(seen.astype(str)), [*common, "(others)"]
    part = np.full(len(values), len(labels))
    part[is_seen] = own % len(labels)
    return part, [*labels, MISSING]


def _describe(ends: pd.Index) -> list[str]:
    """The first and the last value of each part, with as few digits as tell the parts apart."""
    starts = ends[::2] if len(ends) > 2 else ends
    span = (starts[1:] - starts[:-1]).min()
    if ends.dtype.kind != "M":
        return [number(value, 10 * span, trim=True) for value in ends]
    days = span / pd.Timedelta(days=1)
    return list(ends.strftime("%Y-%m" if days > 90 else "%Y-%m-%d" if days > 2 else "%m-%d %H:%M"))

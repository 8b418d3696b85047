"""Each column of a table as it is read, for people to check before they fit or predict."""

from typing import Any

import numpy as np
import pandas as pd

from tercet.files.cells import as_text, is_gap, lacks_value
from tercet.files.names import find_columns, list_names
from tercet.files.numbers import read_limits
from tercet.tabular.encoding.columns import Category, Column, Date, Number, Time
from tercet.tabular.encoding.encoder import TableEncoder
from tercet.tabular.encoding.markers import find_target_markers
from tercet.tabular.encoding.summary import describe

LEFT_OUT = "left out"
_MOST_WORDS = 3


def account_for_table(
    table: pd.DataFrame, inputs: pd.DataFrame, encoder: TableEncoder, targets: list[int]
) -> list[dict[str, Any]]:
    """An entry for each column of `table`, of which `encoder` reads `inputs`."""
    entries = [account_for(cells, None) for _, cells in table.items()]
    for position in targets:
        entries[position] = account_for_target(table.iloc[:, position])
    used, names = encoder.locate(inputs), list(table.columns)
    by_name = encoder.named or set(used) <= set(names)
    positions = find_columns(list(used), names if by_name else encoder.input_names)
    for column, position in zip(encoder.columns, positions, strict=True):
        entries[position] = account_for(used[column.name].rename(names[position]), column)
    return entries


def account_for(cells: pd.Series, column: Column | None) -> dict[str, Any]:
    """Plain data: `name`, `kind`, `gaps`, `details`, and `min` and `max` or `categories`."""
    entry: dict[str, Any] = {"name": str(cells.name), "kind": column.kind if column else LEFT_OUT}
    if column is None:
        # `as_text` alone would refuse formulas.
        text = as_text(cells.map(str, na_action="ignore") if cells.dtype == object else cells)
        return entry | {"gaps": int(is_gap(text).sum()), "details": []}
    entry["details"] = describe(column)
    if isinstance(column, Category):
        text = as_text(cells)
        counts = text[text != ""].value_counts()
        counts = counts.groupby([column.level_of(each) or each for each in counts.index]).sum()
        counts = counts.sort_values(ascending=False, kind="stable")
        return entry | {"gaps": int(is_gap(text).sum()), "categories": counts.index.tolist()}
    values = column.read(cells)
    if isinstance(column, Number) and (column.words or column.has_lone_words):
        text = as_text(cells)
        words = text[np.isnan(values) & ~lacks_value(text)].unique().tolist()
        entry["details"] += [f"{list_names(words, _MOST_WORDS)} as a gap"] if words else []
    seen = values[~np.isnan(values)]
    ends = [_shown(column, end(seen)) if len(seen) else None for end in (np.min, np.max)]
    return entry | {"gaps": len(values) - len(seen), "min": ends[0], "max": ends[1]}


def account_for_target(cells: pd.Series) -> dict[str, Any]:
    """The same for a column to predict, whose cells may be limits such as `<0.5`."""
    values, side = read_limits(cells)
    is_marker = find_target_markers(np.where(side, np.nan, values))
    details = [f"{np.count_nonzero(side):,} only as limits"] if side.any() else []
    details += [f"{marker:.15g} as a gap" for marker in np.unique(values[is_marker])]
    readings = pd.Series(values, name=cells.name).mask(is_marker)
    entry = account_for(readings, Number("", (0.0,), 0.0, None))
    return entry | {"kind": "target", "details": details}


def account_for_groups(cells: pd.Series) -> dict[str, Any]:
    """The same for the column that names each row's group."""
    text = as_text(cells)
    labels = text[~is_gap(text)].value_counts().index.tolist()
    return account_for(cells, None) | {"kind": "group", "categories": labels}


def _shown(column: Column, value: float) -> float | str:
    if isinstance(column, Date):
        local = column.clock.to_local(np.array([value]))[0]
        moment = str(np.datetime64(round(local * 86_400), "s"))
        return moment.removesuffix("T00:00:00").replace("T", " ")
    if isinstance(column, Time):
        minutes, seconds = divmod(round(abs(value) * 3600), 60)
        return f"{'-' * int(value < 0)}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return float(value)

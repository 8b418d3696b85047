"""The total of a table's rows, whole or by the values of a column, from a stream of tables."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from tercet.errors import TercetError
from tercet.files.names import find_columns, quote
from tercet.tabular.model.fitted import Fitted
from tercet.tabular.model.worlds import count_worlds, simulate

MAX_TOTALS = 10_000


def predict_total(fitted: Fitted, tables: Iterable[Any], by: Any, level: float) -> pd.DataFrame:
    """`mean`, `sd`, `lower`, `upper`, `rows`, and how many of those are `extrapolating`."""
    names: dict[Any, int] = {}
    means, worlds, counts = np.zeros((0, len(fitted.targets))), None, np.zeros((0, 2), int)
    first = 0
    for table in tables:
        group = _numbered(table, by, names)
        if worlds is None:
            worlds = np.zeros((0, len(fitted.targets), count_worlds(len(table))))
        means, worlds, counts = (_grown(each, len(names)) for each in (means, worlds, counts))
        for rows in fitted.blocks(table, first):
            own, group = np.split(group, [len(rows.values)])
            for target, ensemble in enumerate(fitted.ensembles):
                mean, values = simulate(ensemble, rows, worlds.shape[2], [target, first])
                np.add.at(means[:, target], own, mean)
                for number in np.unique(own):
                    worlds[number, target] += values[:, own == number].sum(axis=1)
            flags = fitted.extrapolating(rows, [each.predict(rows) for each in fitted.ensembles])
            np.add.at(counts, own, np.column_stack([np.ones_like(flags), flags]))
            first += len(own)
    if worlds is None:
        raise TercetError("the table has no rows")
    lower, upper = np.quantile(worlds, [(1 - level) / 2, (1 + level) / 2], 2, method="inverted_cdf")
    results = {"mean": means, "sd": worlds.std(axis=2), "lower": lower, "upper": upper}
    columns = fitted.by_target(results) | {"rows": counts[:, 0], "extrapolating": counts[:, 1]}
    return pd.DataFrame(columns, pd.Index(list(names), name=None if by is None else str(by)))


def _numbered(table: Any, by: Any, names: dict[Any, int]) -> np.ndarray:
    """The number of each row's total. `names` grows by the values that are new."""
    if by is None:
        return np.full(len(table), names.setdefault("total", 0))
    frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table)
    [position] = find_columns([str(by)], list(map(str, frame.columns)))
    which, values = pd.factorize(frame.iloc[:, position], use_na_sentinel=False)
    numbers = [names.setdefault(None if pd.isna(each) else each, len(names)) for each in values]
    if len(names) > MAX_TOTALS:
        raise TercetError(f"column {quote(by)} has over {MAX_TOTALS:,} values to total by")
    return np.array(numbers, int)[which]


def _grown(array: np.ndarray, length: int) -> np.ndarray:
    return np.concatenate([array, np.zeros((length - len(array), *array.shape[1:]), array.dtype)])

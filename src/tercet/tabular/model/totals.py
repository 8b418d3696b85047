"""The total of a table's rows, whole or by the values of a column, from a stream of tables."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from tercet.errors import TercetError
from tercet.files.names import find_columns, quote
from tercet.tabular.model.fitted import Fitted
from tercet.tabular.model.joint_samples import count_samples, simulate
from tercet.tabular.model.reading import group_labels

MAX_TOTALS = 10_000
LEFT_OUT = "Left out"
"""How a fit's remark starts if it is of rows that were set aside."""

Names = dict[str, tuple[int, Any]]
"""For each label, whatever its case or spacing: its total's number, and its first spelling."""


def predict_total(fitted: Fitted, tables: Iterable[Any], by: Any, level: float) -> pd.DataFrame:
    """`mean`, `sd`, `lower`, `upper`, `rows`, and how many of those are `extrapolating`."""
    names: Names = {}
    means, samples, counts = np.zeros((0, len(fitted.targets))), None, np.zeros((0, 2), int)
    first = 0
    for table in tables:
        group = _numbered(table, by, names)
        if samples is None:
            samples = np.zeros((0, len(fitted.targets), count_samples(len(table))))
        means, samples, counts = (_grown(each, len(names)) for each in (means, samples, counts))
        for rows in fitted.blocks(table, first):
            own, group = np.split(group, [len(rows)])
            for target, ensemble in enumerate(fitted.ensembles):
                mean, values = simulate(ensemble, rows, samples.shape[2], [target, first])
                np.add.at(means[:, target], own, mean)
                for number in np.unique(own):
                    samples[number, target] += values[:, own == number].sum(axis=1)
            flags = fitted.extrapolating(rows, [each.predict(rows) for each in fitted.ensembles])
            np.add.at(counts, own, np.column_stack([np.ones_like(flags), flags]))
            first += len(own)
    if samples is None:
        raise TercetError("the table has no rows")
    lower, upper = np.quantile(
        samples, [(1 - level) / 2, (1 + level) / 2], 2, method="inverted_cdf"
    )
    results = {"mean": means, "sd": samples.std(axis=2), "lower": lower, "upper": upper}
    columns = fitted.by_target(results) | {"rows": counts[:, 0], "extrapolating": counts[:, 1]}
    spellings = [spelling for _, spelling in names.values()]
    return pd.DataFrame(columns, pd.Index(spellings, name=None if by is None else str(by)))


def caveats(fitted: Fitted) -> list[str]:
    """What a total does not allow for: the fit's remarks on the rows that it set aside."""
    return [
        f"Totals of {quote(each.target)} miss some training rows. {sentence} {rows}".rstrip()
        for each in fitted.diagnostics.targets
        for sentence, _, rows in each.remarks
        if sentence.startswith(LEFT_OUT)
    ]


def _numbered(table: Any, by: Any, names: Names) -> np.ndarray:
    """The number of each row's total. `names` grows by the values that are new."""
    if by is None:
        return np.full(len(table), names.setdefault("total", (0, "total"))[0])
    frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table)
    [position] = find_columns([str(by)], list(map(str, frame.columns)))
    column = frame.iloc[:, position]
    which, labels = pd.factorize(group_labels(column))
    spellings = column.iloc[np.unique(which, return_index=True)[1]]
    for label, spelling in zip(labels, spellings, strict=True):
        names.setdefault(label, (len(names), None if pd.isna(spelling) else spelling))
    if len(names) > MAX_TOTALS:
        raise TercetError(f"column {quote(by)} has over {MAX_TOTALS:,} values to total by")
    return np.array([names[label][0] for label in labels], int)[which]


def _grown(array: np.ndarray, length: int) -> np.ndarray:
    return np.concatenate([array, np.zeros((length - len(array), *array.shape[1:]), array.dtype)])

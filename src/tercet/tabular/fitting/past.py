"""What the training rows achieved, which a suggested experiment has to beat."""

import numpy as np

from tercet.tabular.fitting.table import TrainingTable
from tercet.tabular.model.ensemble import Ensemble
from tercet.tabular.model.rows import Rows

_MOST_ROWS = 256  # beyond them, the extremes of each target and an even spread will do


def past_results(table: TrainingTable, ensembles: list[Ensemble]) -> np.ndarray:
    """`(rows, targets)`: fitted means, which leave out a row's luck. They are sorted."""
    count, targets = table.y.shape
    chosen = np.arange(count)
    if count > _MOST_ROWS:
        order, ends = table.y.argsort(axis=0), max(1, _MOST_ROWS // (4 * targets))
        spread = order[:: -(-2 * count // _MOST_ROWS), 0]
        chosen = np.union1d(spread, [order[:ends], order[-ends:]])
    rows = Rows.of(table.values[chosen], len(table.encoder.columns), table.unit[chosen])
    means = [each.distribution(each.predict(rows).outputs).mean() for each in ensembles]
    return np.column_stack(means)[np.argsort(means[0])]

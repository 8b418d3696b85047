"""What the training rows achieved, which a suggested experiment has to beat."""

from dataclasses import replace

import numpy as np

from tercet.ensemble.past import on_a_coarse_grid
from tercet.rows import Rows
from tercet.tabular.model.ensemble import Ensemble

_MOST_ROWS = 256  # beyond them, the extremes of each target and an even spread will do
_MOST_VALUES = 2**14  # rows times draws: many rows' cells do not need every draw


def past_results(rows: Rows, ensembles: list[Ensemble]) -> np.ndarray:
    """`(results, targets)`: the cells of a coarse grid in which some row's fitted means lie.

    A fitted mean leaves out a row's luck, and the grid keeps the rows out of the model's file.
    """
    rows, (count, targets) = replace(rows, y_sd=None), rows.y.shape
    if count > _MOST_ROWS:
        order = np.where(np.isnan(rows.y), np.nanmedian(rows.y, axis=0), rows.y).argsort(axis=0)
        ends = max(1, _MOST_ROWS // (4 * targets))
        spread = order[:: -(-2 * count // _MOST_ROWS), 0]
        rows = rows.take(np.union1d(spread, [order[:ends], order[-ends:]]))
    ensembles = [each.thinned(_MOST_VALUES // len(rows)) for each in ensembles]
    means = [each.distribution(each.predict(rows).outputs).mean() for each in ensembles]
    return on_a_coarse_grid(np.column_stack(means))

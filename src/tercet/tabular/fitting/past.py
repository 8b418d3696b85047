"""What the training rows achieved, which a suggested experiment has to beat."""

from dataclasses import replace

import numpy as np

from tercet.ensemble.past import on_a_coarse_grid
from tercet.rows import Rows
from tercet.tabular.model.ensemble import Ensemble

_MOST_ROWS = 256  # beyond them, the extremes of each target and an even spread will do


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
    means = [each.distribution(each.predict(rows).outputs).mean() for each in ensembles]
    return on_a_coarse_grid(np.column_stack(means))

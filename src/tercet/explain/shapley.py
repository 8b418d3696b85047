"""Shapley values: each input's part of one row's predicted mean.

Start from a background row, and give it the explained row's cells one input at a time. An input's
contribution is the change that it makes, averaged over all orders and all background rows. The
changes along any one order add up to the whole difference, so a sample of orders sums exactly too.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tercet.errors import require_level
from tercet.explain.bands import band, error_of_mean
from tercet.explain.inputs import InputTable, renamed
from tercet.explain.prior_mean import require_formula
from tercet.explain.progress import with_progress
from tercet.explain.response import Response

_MOST_EXACT = 2**14  # predictions for one explained row, up to which every subset is tried
_SAMPLED = 2**12  # predictions for one explained row, where orders are sampled
_FEWEST_ORDERS = 32
_MOST_BACKGROUND = 5000


def contributions(
    model: Any, rows: Any, background: Any, *, target: str | int | None = None
) -> pd.DataFrame:
    """Why each of `rows` is predicted above or below the average of the `background` rows.

    The values are exact if the background's rows times 2 to the number of inputs is at most
    16,384. Beyond that, orders of the inputs are sampled.

    Args:
        model: a fitted `StagedRegressor`, or a `StagedNetwork` with a table of inputs.
        background: the rows to compare with, such as the training table, or one reference design.
            Of more than 5,000 rows, a random 5,000 are used.
        target: which of several targets.

    Returns:
        A line for each row, with a column for each input, and `base`: the background's average
        prediction. A line sums to the row's predicted mean.
    """
    response = Response(model, target)
    explained, others = response.table(rows), response.table(background)
    lines = [draws.mean(axis=0) for draws, _ in _by_row(response, explained, others)]
    return pd.DataFrame(lines, explained.cells.index, _labels(explained))


def contribution_bands(
    model: Any, rows: Any, background: Any, *, target: str | int | None = None, level: float = 0.9
) -> pd.DataFrame:
    """`contributions` with their bands: `mean`, `lower` and `upper`, for each row and input.

    A band holds the model's doubt, and the error of sampling orders where they are sampled.
    """
    require_level("level", level)
    response = Response(model, target)
    explained, others = response.table(rows), response.table(background)
    parts = [
        np.column_stack([mean := draws.mean(axis=0), *band(mean, draws, error, level)])
        for draws, error in _by_row(response, explained, others)
    ]
    levels = [explained.cells.index.to_flat_index(), _labels(explained)]
    index = pd.MultiIndex.from_product(levels, names=["row", "input"])
    return pd.DataFrame(np.vstack(parts), index, ["mean", "lower", "upper"])


def _labels(table: InputTable) -> list[str]:
    names = table.names
    return [renamed(name, names) if name == "base" else name for name in names] + ["base"]


def _by_row(
    response: Response, explained: InputTable, background: InputTable
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each draw's contributions and base, `(draws, inputs + 1)`, and their sampling errors."""
    require_formula(response.outline, explained.names)
    others = background.cells.reindex(columns=explained.names)  # either may lack the groups
    if len(others) > _MOST_BACKGROUND:
        others = others.sample(_MOST_BACKGROUND, random_state=0)
    table = InputTable(pd.concat([others, explained.cells]), explained.readers)
    at_background = response.means(others)
    is_exact = len(others) * 2 ** len(table.names) <= _MOST_EXACT
    method = _over_subsets if is_exact else _over_orders
    for row in with_progress(range(len(others), len(table)), "Contributions"):
        values, errors = method(response, table, row, at_background)
        yield np.column_stack([values, at_background.mean(axis=1)]), np.r_[errors, 0]


def _mixed_means(
    response: Response, table: InputTable, row: int, taken: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Each draw's mean with the cells of `row` where `taken`, and elsewhere those of `others`."""
    sources = np.where(taken, row, others)
    means = response.means(table.rows(sources.reshape(-1, sources.shape[-1])))
    return means.reshape(-1, *sources.shape[:-1])


def _over_subsets(
    response: Response, table: InputTable, row: int, at_background: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of d inputs, a given k come just before another in k! (d - k - 1)! / d! of the orders."""
    count, others = len(table.names), np.arange(at_background.shape[1])
    taken = (np.arange(2**count)[:, None] >> np.arange(count)) % 2 == 1
    worth = _mixed_means(response, table, row, taken, others[:, None, None]).mean(axis=1)
    before = taken.sum(axis=1, keepdims=True) - taken
    weights = np.where(taken, 1, -1) / (count * special.comb(count - 1, before))
    return worth @ weights, np.zeros(count)


def _over_orders(
    response: Response, table: InputTable, row: int, at_background: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each order is also walked backward, which is exact for inputs that interact in pairs."""
    count, available = len(table.names), at_background.shape[1]
    orders = max(_FEWEST_ORDERS, _SAMPLED // (2 * count + 2))
    if available < orders:
        orders = available * math.ceil(orders / available)
    # Background rows are spread evenly from the lowest prediction to the highest.
    places = ((np.arange(orders) + 0.5) * available / orders).astype(int)
    others = np.argsort(at_background.mean(axis=0))[places]
    turn = np.random.default_rng(0).permuted(np.tile(np.arange(count), (orders, 1)), axis=1)
    taken = turn[:, None] < np.arange(count + 1)[:, None]
    means = _mixed_means(response, table, row, np.stack([taken, ~taken]), others[:, None, None])
    steps = np.diff(means[:, 0] - means[:, 1], axis=-1) / 2
    changes = np.take_along_axis(steps, turn[None], axis=-1)
    errors = error_of_mean(changes.mean(axis=0))
    # What the chosen rows' average misses of the whole background's goes where the errors are.
    missed = at_background[:, others].mean(axis=1) - at_background.mean(axis=1)
    shares = errors**2 + np.finfo(float).tiny
    return changes.mean(axis=1) + np.outer(missed, shares / shares.sum()), errors

"""The scores of a predictive on recorded targets. Every layer above takes them from here.

`side` says where each truth lies beside its record `y`: see `observation.read_sides`.
"""

from typing import Any

import numpy as np

from tercet.errors import TercetError
from tercet.predictive.base import Predictive, require_same_shape
from tercet.predictive.observation import EXACT, sides_of

_BLOCK_ROWS = 2048  # a score may hold a thousand numbers for each row


def log_scores(dist: Predictive, y: np.ndarray, side: Any = EXACT) -> np.ndarray:
    """`log_prob` or, for a censored target, log P(Y >= y) or log P(Y <= y)."""
    if not np.any(side):
        return dist.log_prob(y)
    side = np.broadcast_to(side, y.shape)
    has_atom = dist.cdf(y) > (below := dist.cdf_below(y))
    with np.errstate(divide="ignore"):
        at_least = np.where(has_atom, np.log1p(-below), dist.log_survival(y))
    exact = dist.log_prob(np.where(side == EXACT, y, dist.quantile(0.5)))
    return np.select([side > 0, side < 0], [at_least, dist.log_cdf(y)], exact)


def pit_range(dist: Predictive, y: np.ndarray, side: Any = EXACT) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value of the probability integral transform that `y` allows."""
    return np.where(side < 0, 0.0, dist.cdf_below(y)), np.where(side > 0, 1.0, dist.cdf(y))


def covered(low: np.ndarray, high: np.ndarray, level: float) -> np.ndarray:
    """The chance that a PIT, uniform from `low` to `high`, is in the central interval.

    It averages `level` under a true model. An interval that ends on an atom holds all of that
    atom, and so more than `level`; this counts only the share that the level needs.
    """
    start, stop = (1 - level) / 2, (1 + level) / 2
    overlap = np.clip(high, start, stop) - np.clip(low, start, stop)
    inside = np.array((start <= low) & (low <= stop), float)
    return np.divide(overlap, high - low, out=inside, where=high > low)


def row_scores(
    dist: Predictive, y: np.ndarray, side: Any = EXACT, level: float = 0.9
) -> dict[str, np.ndarray]:
    """Each target's `nll`, `crps`, `squared_error`, `coverage` and `width`.

    The CRPS and the error need the value itself, so they are NaN where it is censored.
    """
    side = np.broadcast_to(side, y.shape)

    def of_block(rows: slice) -> dict[str, np.ndarray]:
        part, seen, exact = dist[rows], y[rows], side[rows] == EXACT
        lower, upper = np.moveaxis(part.interval(level), -1, 0)
        return {
            "crps": np.where(exact, part.crps(seen), np.nan),
            "squared_error": np.where(exact, (seen - part.mean()) ** 2, np.nan),
            "coverage": covered(*pit_range(part, seen, side[rows]), level),
            "width": upper - lower,
        }

    blocks = [of_block(slice(at, at + _BLOCK_ROWS)) for at in range(0, len(y), _BLOCK_ROWS)]
    joined = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    return {"nll": -log_scores(dist, y, side)} | joined


def summarise(
    dist: Predictive, y: Any, level: float = 0.9, sample_weight: Any = None, censored: Any = None
) -> dict[str, float]:
    """Return `rows`, `nll`, `crps`, `rmse`, `coverage` and `mean_width`, averaged over targets.

    A censored row enters the NLL by the probability of its half line, and the coverage by its
    chance of lying inside the interval given that. CRPS and RMSE use the other rows.
    """
    dist, y = dist.to_numpy(), np.asarray(y, dtype=np.float64)
    require_same_shape(y.shape, dist.shape, "the distribution")
    weight = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
    side = sides_of(censored, y.shape)
    return average_scores(row_scores(dist, y, side, level), weight, side)


def average_scores(
    scores: dict[str, np.ndarray], weight: np.ndarray, side: np.ndarray
) -> dict[str, float]:
    """`summarise`, from what `row_scores` gave."""
    weight = np.broadcast_to(weight.T, side.T.shape).T
    if not weight[side == EXACT].sum() > 0:
        raise TercetError("no row can be scored: every row is censored or has zero weight")

    def average(name: str, where: Any = True) -> float:
        used = (weight > 0) & where
        return float(np.average(scores[name][used], weights=weight[used]))

    return {
        "rows": len(side),
        "nll": average("nll"),
        "crps": average("crps", side == EXACT),
        "rmse": average("squared_error", side == EXACT) ** 0.5,
        "coverage": average("coverage"),
        "mean_width": average("width"),
    }

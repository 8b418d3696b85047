"""The headline scores of a predictive on observed targets."""

from typing import Any

import numpy as np

from tercet.errors import TercetError
from tercet.predictive.base import Predictive, require_same_shape


def summarise(
    dist: Predictive, y: Any, level: float = 0.9, sample_weight: Any = None, censored: Any = None
) -> dict[str, float]:
    """Return `rows`, `nll`, `crps`, `rmse`, `coverage` and `mean_width`, averaged over targets.

    A censored row gives only a lower bound. It enters the NLL by its probability of exceeding the
    bound, and the coverage by its chance of lying inside the interval given that it does. CRPS and
    RMSE need the value itself, so they use the other rows.
    """
    dist, y = dist.to_numpy(), np.asarray(y, dtype=np.float64)
    require_same_shape(y.shape, dist.shape, "the distribution")

    def per_target(values: Any, default: Any) -> np.ndarray:
        values = np.full(len(y), default) if values is None else np.asarray(values, type(default))
        return np.broadcast_to(values.T, y.T.shape).T

    weight, bounded = per_target(sample_weight, 1.0), per_target(censored, False)
    if not weight[~bounded].sum() > 0:
        raise TercetError("no row can be scored: every row is censored or has zero weight")

    def average(values: np.ndarray, where: Any = True) -> float:
        used = (weight > 0) & where
        return float(np.average(values[used], weights=weight[used]))

    lower, upper = np.moveaxis(dist.interval(level), -1, 0)
    log_score, covered = dist.log_prob(y), ((lower <= y) & (y <= upper)).astype(float)
    if bounded.any():
        log_above = dist.log_survival(y)
        above, tail = np.maximum(np.exp(log_above), 1e-300), (1 - level) / 2
        log_score = np.where(bounded, log_above, log_score)
        covered = np.where(bounded, (np.clip(above, tail, 1 - tail) - tail) / above, covered)
    return {
        "rows": len(y),
        "nll": -average(log_score),
        "crps": average(dist.crps(y), ~bounded),
        "rmse": average((y - dist.mean()) ** 2, ~bounded) ** 0.5,
        "coverage": average(covered),
        "mean_width": average(upper - lower),
    }

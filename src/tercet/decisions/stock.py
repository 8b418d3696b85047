"""The newsvendor's problem: how much to stock when both shortage and surplus cost."""

from typing import Any

import numpy as np

from tercet.decisions.choice import as_predictive
from tercet.errors import TercetError, require_positive
from tercet.predictive import Predictive


def newsvendor(dist: Predictive, *, under_cost: Any, over_cost: Any) -> np.ndarray:
    """The stock of least expected cost: the under / (under + over) quantile of demand.

    Args:
        under_cost, over_cost: the cost of each unit short and of each unit left over; a number,
            or one per row.

    >>> from tercet.predictive import Gaussian
    >>> round(float(newsvendor(Gaussian(100.0, 20.0), under_cost=3, over_cost=1)), 2)
    113.49
    """
    dist = as_predictive(dist)
    under, over = _costs("under_cost", under_cost, dist), _costs("over_cost", over_cost, dist)
    stock = dist.quantile(under / (under + over))
    if not np.isfinite(stock).all():
        raise TercetError(
            "no finite stock is best: dist must be finite, and the costs within 1e15 of each other"
        )
    return stock


def newsvendor_cost(dist: Predictive, stock: Any, *, under_cost: Any, over_cost: Any) -> np.ndarray:
    """The expected cost of any `stock`: E[under (y - stock)+ + over (stock - y)+], in closed form.

    >>> from tercet.predictive import Gaussian
    >>> round(float(newsvendor_cost(Gaussian(100.0, 20.0), 113.49, under_cost=3, over_cost=1)), 2)
    25.42
    """
    dist = as_predictive(dist)
    under, over = _costs("under_cost", under_cost, dist), _costs("over_cost", over_cost, dist)
    stock = np.asarray(stock, dtype=np.float64)
    if stock.shape not in ((), dist.shape):
        raise TercetError(f"stock must be a number or have shape {dist.shape}; got {stock.shape}")
    # CRPS(x) is E|y - x| less a constant, and below all the mass E|y - x| is just mean - x.
    parts = dist.components()
    floor = parts.quantile(1e-16)
    distance = parts.crps(np.broadcast_to(stock, parts.shape)) - parts.crps(floor)
    distance = (distance + (parts.mean() - floor)).mean(axis=0)
    return ((under + over) * distance + (over - under) * (stock - dist.mean())) / 2


def _costs(name: str, value: Any, dist: Predictive) -> np.ndarray:
    costs = np.asarray(value)
    if costs.shape not in ((), dist.shape):
        raise TercetError(f"{name} must be a number or have shape {dist.shape}; got {costs.shape}")
    for cost in np.unique(costs).tolist():
        require_positive(name, cost)
    return costs.astype(np.float64)

"""The newsvendor's problem: how much to stock when both shortage and surplus cost."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tercet.decisions.parts import as_predictive, blocks, recording_of, require_finite
from tercet.decisions.surplus import surplus_and_shortage
from tercet.errors import TercetError, require_positive
from tercet.predictive import Predictive


class StockPlan(NamedTuple):
    """The result of `plan_stock`. Each array has the predictive's shape.

    Attributes:
        decision: the amount to stock.
        expected_cost: what that amount costs on average, in shortage and surplus.
        shortage_probability: the chance that demand exceeds it.
    """

    decision: np.ndarray
    expected_cost: np.ndarray
    shortage_probability: np.ndarray


def plan_stock(
    dist: Predictive, *, under_cost: Any, over_cost: Any, at_least: float | None = None
) -> StockPlan:
    """The `newsvendor`'s stock, with what it costs and how often it runs out.

    Args:
        at_least: the least amount allowed. Where demand comes in steps, it is rounded up to one.

    >>> from tercet.predictive import Gaussian, Recorded, Recording
    >>> demand = Recorded(Gaussian([1.0, 9.0], 2.0), Recording(low=0, step=1))
    >>> plan = plan_stock(demand, under_cost=3, over_cost=1, at_least=2.5)
    >>> plan.decision, plan.shortage_probability.round(2)
    (array([ 3., 10.]), array([0.11, 0.23]))
    """
    dist = as_predictive(dist)
    stock = newsvendor(dist, under_cost=under_cost, over_cost=over_cost)
    if at_least is not None:
        stock = np.maximum(stock, _least_stock(dist, at_least))
    cost = newsvendor_cost(dist, stock, under_cost=under_cost, over_cost=over_cost)
    return StockPlan(stock, cost, np.exp(dist.log_survival(stock)))


def newsvendor(dist: Predictive, *, under_cost: Any, over_cost: Any) -> np.ndarray:
    """The stock of least expected cost: the under / (under + over) quantile of demand.

    It is a value that demand can take: within its bounds, and whole if demand is a count.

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
    """The expected cost of any `stock`: E[under (y - stock)+ + over (stock - y)+].

    >>> from tercet.predictive import Gaussian
    >>> round(float(newsvendor_cost(Gaussian(100.0, 20.0), 113.49, under_cost=3, over_cost=1)), 2)
    25.42
    """
    dist = as_predictive(dist)
    under, over = _costs("under_cost", under_cost, dist), _costs("over_cost", over_cost, dist)
    stock = np.asarray(stock, dtype=np.float64)
    if stock.shape not in ((), dist.shape):
        raise TercetError(f"stock must be a number or have shape {dist.shape}; got {stock.shape}")
    if not np.isfinite(stock).all():
        raise TercetError(f"stock must be finite; got {stock[~np.isfinite(stock)][0]}")
    stock = np.broadcast_to(stock, dist.shape).ravel()
    units = np.empty((2, len(stock)))
    for rows, parts in blocks(dist):
        units[:, rows] = surplus_and_shortage(parts, stock[rows])
    surplus, shortage = require_finite(units).reshape(2, *dist.shape)
    return under * shortage + over * surplus


def _least_stock(dist: Predictive, at_least: float) -> np.ndarray:
    if not (isinstance(at_least, Real) and math.isfinite(at_least)):
        raise TercetError(f"at_least must be a finite number; got {at_least!r}")
    least = np.full(math.prod(dist.shape), float(at_least))
    for rows, parts in blocks(dist):
        if parts.step:
            recording = recording_of(parts)
            # 0.07 / 0.01 is a little over 7 in floating point.
            least[rows] = recording.on_grid(math.ceil(round(recording.index(at_least), 6)))
    return least.reshape(dist.shape)


def _costs(name: str, value: Any, dist: Predictive) -> np.ndarray:
    costs = np.asarray(value)
    if costs.shape not in ((), dist.shape):
        raise TercetError(f"{name} must be a number or have shape {dist.shape}; got {costs.shape}")
    for cost in np.unique(costs).tolist():
        require_positive(name, cost)
    return costs.astype(np.float64)

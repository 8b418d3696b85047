"""A batch that fills the space, for a campaign that has no model yet.

It is a maximum projection design (Joseph, Gul and Ba, 2015 and 2020), which minimises

    the sum over pairs of rows of 1 / the product over columns of (their gap + 1 / levels)^2.

Two rows that are alike in any one column cost much, so the rows stay spread in whichever columns
turn out to matter. They are chosen from the candidates, and so meet every constraint.
"""

import numpy as np

from tercet.decisions.experiments.coordinates import Coordinates

_EXCHANGES = 3  # sweeps in which each row in turn may be swapped for a better one
_MOST_EXCHANGED = 100  # a larger design gains little by them


def fill_space(
    coordinates: Coordinates, points: np.ndarray, earlier: np.ndarray, n: int, weight: np.ndarray
) -> list[int]:
    """The places of `n` of `points`, which keep away from `earlier` too.

    A point's cost is divided by its `weight`, so one of zero is never chosen.
    """
    levels = [len(np.unique(own)) for own in points.T]

    def log_costs(others: np.ndarray) -> np.ndarray:
        gaps = (coordinates.gaps(points, others, at) + 1 / own for at, own in enumerate(levels))
        return -2 * sum(map(np.log, gaps), np.zeros((len(points), len(others))))

    def cheapest(costs: np.ndarray, taken: list[int]) -> int:
        with np.errstate(divide="ignore"):
            costs = costs - np.log(weight)
        costs[taken] = np.inf
        return int(costs.argmin())

    def total(logs: np.ndarray) -> np.ndarray:
        peak = logs.max(axis=1, keepdims=True)
        return peak[:, 0] + np.log(np.exp(logs - peak).sum(axis=1))

    floor = np.full((len(points), 1), -2.0 * len(levels))  # below any pair's, for the first row
    logs = np.c_[total(np.hstack([floor, log_costs(earlier)])), np.tile(floor, n)]
    chosen: list[int] = []
    for turn in range(n * (1 + _EXCHANGES * (n <= _MOST_EXCHANGED))):
        slot = turn % n
        logs[:, 1 + slot] = floor[:, 0]
        chosen[slot : slot + 1] = [cheapest(total(logs), chosen[:slot] + chosen[slot + 1 :])]
        logs[:, 1 + slot] = log_costs(points[[chosen[slot]]])[:, 0]
    return chosen

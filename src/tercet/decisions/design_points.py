"""The likeliest inputs for each separate way to fail, in standard normal scores.

With many inputs, random points seldom come near any way to fail but one. A slope, though, points
straight at the nearest. Write the chance of the event at x as Phi(z(x)), and take z to be a plane
with the gradient g. The likeliest x, given the event, is then near

    g (g . x - z(x)) / (1 + g . g).

That is the step of Hasofer and Lind (1974) and Rackwitz and Fiessler (1978), with the noise as one
more input. It is taken from many starts.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from tercet.explain.scatter import normal_scores

LogChances = Callable[[np.ndarray], np.ndarray]
"""Gives each of several events' log probability at scores: `(events, points)`."""

_STARTS, _STEPS = 32, 2  # each step takes one prediction for each start and input
_DIFFERENCE = 0.05  # in sds; far less would be lost in a network's rounding
# A sure event has no slope, so slopes are taken short of its edge, and chances just past it.
_SHORT, _PAST = 0.9, 1.1
_PROBES = np.r_[-6:-1, 2:7]  # one extreme input may fail with no slope to show it near the centre
_SAME = 1.0  # the sample around one point also serves any other within this distance
_FARTHEST = 8.0  # beyond it lies under 1e-15
_LEAST_SHARE = 1e-3  # of the likeliest point's density


def find_design_points(
    log_chances: LogChances, inputs: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Distinct points, `(points, inputs)`, and the share of the sample that each deserves."""
    points = normal_scores(_STARTS, inputs, generator)
    for step in range(_STEPS):
        points = _stepped(log_chances, points * (_SHORT if step else 1))
        points = points[np.linalg.norm(points, axis=1) < _FARTHEST]  # nor is a NaN kept
        if not len(points):
            break
    along_one_input = np.multiply.outer(_PROBES, np.eye(inputs)).reshape(-1, inputs)
    points = np.vstack([points, along_one_input])
    log_densities = log_chances(_PAST * points).max(axis=0) - (points**2).sum(axis=1) / 2
    kept: list[int] = []
    for at in np.argsort(-log_densities):
        matters = log_densities[at] > log_densities.max() + np.log(_LEAST_SHARE)
        if matters and (np.linalg.norm(points[kept] - points[at], axis=1) > _SAME).all():
            kept.append(at)
    # The root evens the shares, since a plane gives only a rough idea of each way's chance.
    shares = np.exp((log_densities[kept] - log_densities.max()) / 2)
    return points[kept], shares / max(shares.sum(), 1)


def _stepped(log_chances: LogChances, points: np.ndarray) -> np.ndarray:
    """For the event that is likeliest at each point; NaN where it is sure or impossible."""
    count, inputs = points.shape
    nearby = points[:, None] + _DIFFERENCE * np.eye(inputs + 1, inputs, k=-1)
    logs = log_chances(nearby.reshape(-1, inputs)).max(axis=0)
    z = special.ndtri_exp(np.minimum(logs, 0)).reshape(count, inputs + 1)
    with np.errstate(invalid="ignore", over="ignore"):
        slopes = (z[:, 1:] - z[:, :1]) / _DIFFERENCE
        reach = ((slopes * points).sum(axis=1) - z[:, 0]) / (1 + (slopes**2).sum(axis=1))
        return slopes * reach[:, None]

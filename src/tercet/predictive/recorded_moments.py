"""The mean and the variance of a recorded target."""

import math
from typing import Any

import numpy as np

from tercet.predictive.base import Predictive
from tercet.predictive.events import Events
from tercet.predictive.gaussian import Gaussian
from tercet.predictive.inflated import Inflated
from tercet.predictive.mixture import Mixed
from tercet.predictive.numerics import Array, namespaces
from tercet.predictive.recording import Recording
from tercet.predictive.truncated import Truncated
from tercet.predictive.warps import Log, PartialMoments

# This many cells around a part's median are summed exactly. A part that reaches farther is smooth
# on the scale of a cell, and rounding moves its mean by a few thousandths of a step at most.
_EXACT_CELLS = 12
_FINE_CELL_MASS = 0.02  # with no more in the median's cell, Sheppard's correction alone will do
_NO_MASS = 1e-14  # a tail with less is left out, which spares most of the work


def recorded_moments(latent: Predictive, recording: Recording) -> tuple[Array, Array]:
    """Those of `recording.record(Z)`: of each simple part of Z, and then of their mixture."""
    if isinstance(latent, Mixed):
        return latent.total_moments(*recorded_moments(latent.parts, recording))
    if isinstance(latent, Inflated):
        return _with_atoms(latent, recording)
    if isinstance(latent, Events) and recording == latent.recording:
        return latent.recorded_moments()
    if type(latent) is Gaussian and recording == Recording(Log()):
        xp, _ = namespaces(latent.loc)
        mean = xp.exp(latent.loc + latent.variance() / 2)
        return mean, xp.expm1(latent.variance()) * mean**2
    latent = latent.to_numpy()
    # PartialMoments are taken about the median, so that a large offset costs no digits.
    centre = recording.record(latent.quantile(0.5))
    if recording.step:
        first, second = _rounded_sums(latent, recording, centre)
    else:
        first, second = _clipped_sums(latent, recording, -np.inf, np.inf, centre)
    return centre + first, np.maximum(second - first**2, 0)


def _with_atoms(latent: Inflated, recording: Recording) -> tuple[Array, Array]:
    xp, _ = namespaces(latent.log_between)
    parts: list[Any] = [(latent.log_between, *recorded_moments(latent.between, recording))]
    for log_chance, bound in zip(
        (latent.log_lowest, latent.log_highest), (recording.low, recording.high), strict=True
    ):
        parts += [(log_chance, bound, 0.0)] if math.isfinite(bound) else []
    mean = sum(xp.exp(log_chance) * own for log_chance, own, _ in parts)
    return mean, sum(xp.exp(log) * (spread + (own - mean) ** 2) for log, own, spread in parts)


def _clipped_sums(
    latent: Predictive, recording: Recording, start: Array, stop: Array, centre: Array
) -> PartialMoments:
    """The sums for Z from `start` to `stop`, with the mass past each bound put on it."""
    low, high = recording.latent(np.array([recording.low, recording.high]))
    start, stop = np.broadcast_to(start, latent.shape), np.broadcast_to(stop, latent.shape)
    inner = np.clip(start, low, high), np.clip(stop, low, high)
    first, second = (
        latent.partial_moments(recording.warp, *inner, centre)
        if isinstance(latent, Truncated)
        else recording.warp.partial_moments(latent, *inner, centre)
    )
    for bound, ends in [
        (recording.low, (np.minimum(start, low), np.minimum(stop, low))),
        (recording.high, (np.maximum(start, high), np.maximum(stop, high))),
    ]:
        if math.isfinite(bound):
            mass = latent.cdf(ends[1]) - latent.cdf(ends[0])
            first, second = first + mass * (bound - centre), second + mass * (bound - centre) ** 2
    return first, second


def _rounded_sums(latent: Predictive, recording: Recording, centre: Array) -> PartialMoments:
    start, stop = recording.threshold(centre, inclusive=False), recording.threshold(centre)
    coarse = np.asarray(latent.cdf(stop) - latent.cdf(start) > _FINE_CELL_MASS)
    sums = _sums_where(~coarse, latent, recording, -np.inf, np.inf, centre)
    sums[1] += recording.step**2 / 12
    if coarse.any():
        sums[:, coarse] = _cell_sums(latent[coarse], recording, np.asarray(centre)[coarse])
    return sums[0], sums[1]


def _cell_sums(latent: Predictive, recording: Recording, centre: Array) -> PartialMoments:
    offsets = (np.arange(_EXACT_CELLS + 1) - _EXACT_CELLS // 2) * recording.step
    centres, which = np.unique(centre, return_inverse=True)  # they are few, and edges are slow
    start = recording.threshold(centres + offsets[0], inclusive=False)[which]
    before = below = latent.cdf(start)
    first, second = _sums_where(before > _NO_MASS, latent, recording, -np.inf, start, centre)
    for offset in offsets:
        stop = recording.threshold(centres + offset)[which]
        mass = (reached := latent.cdf(stop)) - below
        first, second, below = first + mass * offset, second + mass * offset**2, reached
    above = _sums_where(1 - below > _NO_MASS, latent, recording, stop, np.inf, centre)
    # Sheppard's correction, for the values that were not summed cell by cell.
    rounding = (before + 1 - below) * recording.step**2 / 12
    return first + above[0], second + above[1] + rounding


def _sums_where(
    wanted: Array, latent: Predictive, recording: Recording, *ends_and_centre: Array
) -> np.ndarray:
    """`_clipped_sums` along a first axis, where they are `wanted`, and elsewhere 0."""
    if wanted.all():
        return np.array(_clipped_sums(latent, recording, *ends_and_centre))
    sums = np.zeros((2, *latent.shape))
    if wanted.any():
        own = (np.broadcast_to(each, latent.shape)[wanted] for each in ends_and_centre)
        sums[:, wanted] = np.broadcast_arrays(*_clipped_sums(latent[wanted], recording, *own))
    return sums

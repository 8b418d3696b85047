"""The units that a stock s leaves over, E(s - Y)+, and falls short by, E(Y - s)+.

The surplus is the integral of the cdf up to s, and the shortage is the surplus + E Y - s.
"""

import math
from dataclasses import replace

import numpy as np

from tercet.decisions.sums import Sums
from tercet.predictive import Predictive, Recorded, Recording
from tercet.predictive.inflated import Inflated
from tercet.predictive.layers import unrecorded
from tercet.predictive.mixture import Mixed

# So many cells around a part's median are summed exactly. A part that reaches farther is smooth on
# the scale of a cell, and to leave the rest unrounded moves a cost by about a ten-thousandth.
_EXACT_CELLS = 48


def surplus_and_shortage(parts: Predictive, stock: np.ndarray) -> np.ndarray:
    """Both, `(2, rows)`, averaged over the draws `parts`, `(S, rows)`."""
    if parts.step and not isinstance(parts, Recorded):
        return _by_sums(parts, stock)
    latent, recording = unrecorded(parts)
    with np.errstate(divide="ignore", invalid="ignore"):  # the caller refuses a NaN
        return _of_mixture(latent, recording, stock).mean(axis=1).clip(min=0)


def _by_sums(parts: Predictive, stock: np.ndarray) -> np.ndarray:
    def beyond(action: tuple[float, int], y: np.ndarray) -> np.ndarray:
        amount, side = action
        return np.maximum(side * (y - amount), 0)

    sums = Sums(parts)
    each = [
        sums.weights(row).mean(axis=0) @ sums.run_utilities(row, beyond, [(s, -1), (s, 1)])
        for row, s in enumerate(stock)
    ]
    return np.transpose(each)


def _of_mixture(latent: Predictive, recording: Recording, stock: np.ndarray) -> np.ndarray:
    """Both for Y = recording.record(Z), Z ~ `latent`: `(2, *latent.shape)`."""
    stock = np.broadcast_to(stock, latent.shape)
    if isinstance(latent, Mixed):
        return latent.average(_of_mixture(latent.parts, recording, stock))
    if isinstance(latent, Inflated):
        total = np.exp(latent.log_between) * _of_mixture(latent.between, recording, stock)
        atoms = (latent.log_lowest, recording.low), (latent.log_highest, recording.high)
        for log_chance, bound in atoms:
            if math.isfinite(bound):
                total += np.exp(log_chance) * np.maximum([stock - bound, bound - stock], 0)
        return total
    smooth = replace(recording, step=0.0, phase=0.0)
    surplus = _unrounded_surplus(latent, smooth, stock)
    mean = latent.mean() if smooth == Recording() else Recorded(latent, smooth).mean()
    if recording.step:
        up_to_stock, in_all = _rounding_effect(latent, recording, smooth, stock)
        surplus, mean = surplus + up_to_stock, mean - in_all
    return np.stack([surplus, surplus + (mean - stock)])


def _unrounded_surplus(latent: Predictive, recording: Recording, stock: np.ndarray) -> np.ndarray:
    """From the warp's partial mean between the bounds, and the mass that is clipped to them."""
    low, high = recording.latent(np.array([recording.low, recording.high]))
    start, stop = np.full(stock.shape, low), np.clip(recording.latent(stock), low, high)
    surplus = -recording.warp.partial_moments(latent, start, stop, stock)[0]
    if math.isfinite(recording.low):
        surplus = surplus + latent.cdf(low) * np.maximum(stock - recording.low, 0)
    if math.isfinite(recording.high):
        surplus = surplus + (1 - latent.cdf(high)) * np.maximum(stock - recording.high, 0)
    return surplus + np.zeros(stock.shape)


def _rounding_effect(
    latent: Predictive, recording: Recording, smooth: Recording, stock: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What rounding adds to the integral of the cdf: up to `stock`, and over the whole line."""
    rounded, step = Recorded(latent, recording), recording.step
    first = np.rint(recording.index(rounded.quantile(0.5))) - _EXACT_CELLS // 2
    if math.isfinite(recording.support[0]):  # no cell is wasted below a floor
        first = np.maximum(first, np.floor(recording.index(recording.support[0])))
    up_to_stock = in_all = np.zeros(stock.shape)
    for cell in range(_EXACT_CELLS):
        value = recording.on_grid(first + cell)
        below = rounded.cdf(value)
        up_to_stock = up_to_stock + below * np.clip(stock - value, 0, step)
        in_all = in_all + below * step
    start, stop = recording.on_grid(first), recording.on_grid(first + _EXACT_CELLS)
    at_start, at_stock, at_stop = (
        _unrounded_surplus(latent, smooth, end)
        for end in (start, np.clip(stock, start, stop), stop)
    )
    return up_to_stock - (at_stock - at_start), in_all - (at_stop - at_start)

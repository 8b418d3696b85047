"""What one more experiment would gain, given those already chosen."""

from typing import Protocol

import numpy as np

from tercet.decisions.experiments.forecast import Forecast

_TINY = 1e-100  # keeps a ratio finite
# Plain expected improvement explores more than a campaign of a few rounds can repay, and a few wild
# draws can carry it. So it is taken with this share of the doubt, and less of any unusual doubt.
_CAUTIOUS_SHARE = 0.5
# Where no cautious draw improves, the plain ones decide; and where none of those does, merit alone.
_PLAIN_WEIGHT, _MERIT_WEIGHT = 1e-2, 1e-6
_LEAST_NOVELTY = 1e-6  # it still ranks candidates that share all their doubt


class Gain(Protocol):
    def gains(self, forecast: Forecast) -> np.ndarray:
        """`(rows,)`: higher is better."""

    def choose(self, forecast: Forecast) -> dict[str, float]:
        """Count on one experiment from now on. Gives the figures that speak for it."""


class Improvement:
    """With u the merit of a result and c its chance of meeting the requirements, over draws s,

        gain(x) = novelty(x) mean of c_s(x) max(0, u_s(x) - best so far).

    Merits are of results without their noise, so luck earns nothing. The novelty is the share of
    x's epistemic sd that would be left if the chosen experiments' true results were known. Each u_s
    is first drawn toward their median m, to m + d asinh(share (u_s - m) / d) for a usual doubt d.

    Args:
        goal: `"max"`, `"min"` or a number to hit.
        past: The acceptable results so far. With none, any acceptable one is an improvement.
        is_whole: Whether `pool` holds all the candidates, and not a sample of some ranges.
    """

    def __init__(self, goal: str | float, past: np.ndarray, is_whole: bool, pool: Forecast) -> None:
        self._goal = goal
        merits = self._merit(pool.means[0])
        typical = np.median(merits, axis=0)
        self._usual_doubt = np.median(merits.std(axis=0)) + _TINY
        self._best, self._worst = self._merit(past).max(initial=-np.inf), typical.min()
        self._bar = self._cautious_bar = self._best if len(past) else self._worst
        # The past may be better than any candidate is likely to be, or nearer a number than the
        # doubt lets one aim. Flukes would then choose the batch, so the best candidate is the bar.
        if is_whole or not isinstance(goal, str):
            chance = pool.chance.mean(axis=0)
            self._cautious_bar = min(self._bar, typical[chance >= chance.max() / 2].max())
        self._left, self._gained = np.eye(len(merits)), np.zeros((len(merits), 1))

    def gains(self, forecast: Forecast) -> np.ndarray:
        merits, doubt = self._merit(forecast.means[0]), self._usual_doubt
        typical = np.median(merits, axis=0)
        cautious = typical + doubt * np.arcsinh(_CAUTIOUS_SHARE * (merits - typical) / doubt)
        values = np.maximum(cautious - self._cautious_bar, 0)
        values += _PLAIN_WEIGHT * np.maximum(merits - self._bar, 0)
        values += _MERIT_WEIGHT * np.maximum(merits - self._worst, 0)
        d = self._doubts(forecast)
        left, whole = (np.linalg.norm(each, axis=0) + _TINY for each in (self._left @ d, d))
        return (left / whole + _LEAST_NOVELTY) * np.mean(forecast.chance * values, axis=0)

    def choose(self, forecast: Forecast) -> dict[str, float]:
        self._left = _after_result(self._left @ self._doubts(forecast), 0.0) @ self._left
        merits, chance, before = self._merit(forecast.means[0]), forecast.chance, self._gained
        self._gained = np.maximum(before, chance * (merits - self._bar))
        return {
            "expected_improvement": float(np.mean(self._gained - before)),
            "improvement_probability": float(np.mean(chance * (merits > self._best))),
        }

    def _doubts(self, forecast: Forecast) -> np.ndarray:
        """The deviations of c (u - best so far), so that doubt about a requirement counts too."""
        return _deviations(forecast.chance * (self._merit(forecast.means[0]) - self._bar))

    def _merit(self, results: np.ndarray) -> np.ndarray:
        if isinstance(self._goal, str):
            return results if self._goal == "max" else -results
        return -abs(results - self._goal)


class Learning:
    """The share of the candidates' doubt that a result would remove:

        gain(x) = sum over candidates r of cov(r, x)^2 / (var(x) + noise(x)) / sum of var(r),

    where the covariances are over the draws. Several targets count alike.
    """

    def __init__(self, pool: Forecast) -> None:
        deviations = _deviations(pool.means)
        products = deviations @ deviations.mT
        self._products = products / (np.trace(products, axis1=1, axis2=2)[:, None, None] + _TINY)
        # What the chosen experiments leave of any deviation.
        self._left = np.broadcast_to(np.eye(products.shape[1]), products.shape)

    def gains(self, forecast: Forecast) -> np.ndarray:
        return self._shares(forecast) * forecast.chance.mean(axis=0)

    def choose(self, forecast: Forecast) -> dict[str, float]:
        share, d = self._shares(forecast).item(), self._left @ _deviations(forecast.means)
        update = _after_result(d, forecast.noise[:, None])
        self._left, self._products = update @ self._left, update @ self._products @ update
        return {"doubt_removed": share}

    def _shares(self, forecast: Forecast) -> np.ndarray:
        d = self._left @ _deviations(forecast.means)
        removed = np.maximum((d * (self._products @ d)).sum(axis=1), 0)
        return np.mean(removed / ((d**2).sum(axis=1) + forecast.noise + _TINY), axis=0)


def _deviations(draws: np.ndarray) -> np.ndarray:
    """Scaled so that the product of two rows' is their covariance."""
    return (draws - draws.mean(axis=-2, keepdims=True)) / np.sqrt(draws.shape[-2])


def _after_result(d: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
    """What shrinks any deviations once the row whose own are `d`, `(draws, 1)`, has been measured.

    It is Potter's square root of the Kalman update, I - d d' / (d'd + noise).
    """
    total = d.mT @ d + noise + _TINY
    return np.eye(d.shape[-2]) - d @ d.mT / (total + np.sqrt(total * noise))

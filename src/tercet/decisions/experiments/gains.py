"""What one more experiment would gain, given those already chosen."""

from functools import partial
from typing import Protocol

import numpy as np

from tercet.decisions.experiments.forecast import Forecast

Aim = str | float
"""`"max"`, `"min"` or a number to hit."""

TINY = 1e-100  # keeps a ratio finite
# Plain expected improvement explores more than a campaign of a few rounds can repay, and a few wild
# draws can carry it. So it is taken with this share of the doubt, and less of any unusual doubt.
_CAUTIOUS_SHARE = 0.5
# Where no cautious draw improves, the plain ones decide; and where none of those does, merit alone.
_PLAIN_WEIGHT, _MERIT_WEIGHT = 1e-2, 1e-6
LEAST_NOISE_TO_REPEAT = 0.1
"""As a share of the sd of the results. With less, a second reading of a trial tells nothing."""
# At a trial that has been run, the doubt is at most the noise. The draws add some error.
_DOUBT_OF_A_RUN, _WEIGHT_OF_A_RUN = 1.25, 1e-12
_LEAST_NOVELTY = 1e-6  # it still ranks candidates that share all their doubt


class Gain(Protocol):
    def gains(self, forecast: Forecast) -> np.ndarray:
        """`(rows,)`, none below zero: what each would gain if it did not fail."""

    def choose(self, forecast: Forecast) -> dict[str, float]:
        """Count on one experiment from now on. Gives the figures that speak for it."""


def merit(aim: Aim, results: np.ndarray) -> np.ndarray:
    """Higher is better."""
    if isinstance(aim, str):
        return results if aim == "max" else -results
    return -abs(results - aim)


def cautious(merits: np.ndarray, usual_doubt: np.ndarray | float) -> np.ndarray:
    """Shrink the draws u, which lie along the last axis but one, toward their median m:

    m + d asinh(`_CAUTIOUS_SHARE` (u - m) / d), where d is the candidates' median epistemic sd.
    """
    typical = np.median(merits, axis=-2, keepdims=True)
    return typical + usual_doubt * np.arcsinh(_CAUTIOUS_SHARE * (merits - typical) / usual_doubt)


class Novelty:
    """The share of an epistemic sd that would be left if the chosen rows' true results were known.

    It takes any quantity's draws, `(draws, rows)`.
    """

    def __init__(self, draws: int) -> None:
        self._left = np.eye(draws)

    def __call__(self, draws: np.ndarray) -> np.ndarray:
        d = _deviations(draws)
        left, whole = (np.linalg.norm(each, axis=0) + TINY for each in (self._left @ d, d))
        return left / whole + _LEAST_NOVELTY

    def settle(self, draws: np.ndarray) -> None:
        self._left = _after_result(self._left @ _deviations(draws), 0.0) @ self._left


class Improvement:
    """With u the merit of a result and c its chance of meeting the requirements, over draws s,

        gain(x) = novelty(x) mean of c_s(x) max(0, u_s(x) - best so far).

    Merits are of results without their noise, so luck earns nothing, and are made `cautious`.

    Args:
        past: The acceptable results so far. With none, any acceptable one is an improvement.
        is_listed: Whether the candidates are a table or lists, and not ranges to search.
        may_be_run: Whether some candidates may have been run, with no sheet to say which. Those
            whose result is as good as known, and no better than the best, then come last.
    """

    def __init__(
        self, aim: Aim, past: np.ndarray, is_listed: bool, may_be_run: bool, pool: Forecast
    ) -> None:
        self._merit = partial(merit, aim)
        merits = self._merit(pool.means[0])
        typical = np.median(merits, axis=0)
        self._usual_doubt = np.median(merits.std(axis=0)) + TINY
        self._best, self._worst = self._merit(past).max(initial=-np.inf), typical.min()
        self._bar = self._cautious_bar = self._best if len(past) else self._worst
        # The past may be better than any candidate is likely to be, or nearer a number than the
        # doubt lets one aim. Flukes would then choose the batch, so the best candidate is the bar.
        if is_listed or not isinstance(aim, str):
            chance = pool.promise
            self._cautious_bar = min(self._bar, typical[chance >= chance.max() / 2].max())
        self._quiet = may_be_run * LEAST_NOISE_TO_REPEAT * typical.std()
        self._novelty, self._gained = Novelty(len(merits)), np.zeros((len(merits), 1))

    def gains(self, forecast: Forecast) -> np.ndarray:
        merits = self._merit(forecast.means[0])
        values = np.maximum(cautious(merits, self._usual_doubt) - self._cautious_bar, 0)
        values += _PLAIN_WEIGHT * np.maximum(merits - self._bar, 0)
        values += _MERIT_WEIGHT * np.maximum(merits - self._worst, 0)
        noise, least = np.sqrt([forecast.noise[0], forecast.least_noise[0]])
        is_known = (least < self._quiet) & (merits.std(axis=0) < _DOUBT_OF_A_RUN * noise)
        values[:, is_known & (merits.mean(axis=0) < self._best + 2 * noise)] *= _WEIGHT_OF_A_RUN
        return self._novelty(self._leads(forecast)) * np.mean(forecast.chance * values, axis=0)

    def choose(self, forecast: Forecast) -> dict[str, float]:
        self._novelty.settle(self._leads(forecast))
        merits, before = self._merit(forecast.means[0]), self._gained
        chance = forecast.chance * forecast.success
        self._gained = np.maximum(before, chance * (merits - self._bar))
        return {
            "expected_improvement": float(np.mean(self._gained - before)),
            "improvement_probability": float(np.mean(chance * (merits > self._best))),
        }

    def _leads(self, forecast: Forecast) -> np.ndarray:
        """c (u - best so far), so that doubt about a requirement counts too."""
        return forecast.chance * (self._merit(forecast.means[0]) - self._bar)


class Learning:
    """The share of the candidates' doubt that a result would remove:

        gain(x) = sum over candidates r of cov(r, x)^2 / (var(x) + noise(x)) / sum of var(r),

    where the covariances are over the draws. Several targets count alike.
    """

    def __init__(self, pool: Forecast) -> None:
        deviations = _deviations(pool.means)
        products = deviations @ deviations.mT
        self._products = products / (np.trace(products, axis1=1, axis2=2)[:, None, None] + TINY)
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
        return np.mean(removed / ((d**2).sum(axis=1) + forecast.noise + TINY), axis=0)


def _deviations(draws: np.ndarray) -> np.ndarray:
    """Scaled so that the product of two rows' is their covariance."""
    return (draws - draws.mean(axis=-2, keepdims=True)) / np.sqrt(draws.shape[-2])


def _after_result(d: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
    """What shrinks any deviations once the row whose own are `d`, `(draws, 1)`, has been measured.

    It is Potter's square root of the Kalman update, I - d d' / (d'd + noise).
    """
    total = d.mT @ d + noise + TINY
    return np.eye(d.shape[-2]) - d @ d.mT / (total + np.sqrt(total * noise))

"""What one more experiment would gain, given those already chosen."""

from typing import Protocol

import numpy as np

from tercet.decisions.experiments.forecast import Forecast

_TINY = 1e-100  # keeps a ratio finite
# Plain expected improvement explores more than a campaign of a few rounds can repay. So
# it is first taken with this share of the doubt, which was set on pools of rows from
# regression tables.
_CAUTIOUS_SHARE = 0.5
# The weights of: that; the plain one; the rise in the batch's own best, for when no draw beats the
# past; and last, merit alone. Each matters where those before it have next to nothing to say.
_CAUTIOUS, _PLAIN, _IN_BATCH, _ALONE = 1.0, 0.1, 1e-4, 1e-8


class Gain(Protocol):
    def gains(self, forecast: Forecast) -> np.ndarray:
        """`(rows,)`: higher is better."""

    def choose(self, forecast: Forecast) -> dict[str, float]:
        """Count on one experiment from now on. Gives the figures that speak for it."""


class Improvement:
    """With u the merit of a result, and c the chance that it meets the requirements, draw s values

        v_s(x) = c_s(x) max(0, u_s(x) - best so far),

    and gain(x) is the mean over draws of how far v_s(x) exceeds v_s of every chosen experiment.
    Merits are of results without their noise, and a copy gains nothing, so luck is never sought.

    Args:
        goal: `"max"`, `"min"` or a number to hit.
        past: The acceptable results so far. With none, any acceptable one is an improvement.
        pool: The candidates, whose worst merit then stands in for the best so far.
    """

    def __init__(self, goal: str | float, past: np.ndarray, pool: Forecast) -> None:
        self._goal, self._chosen = goal, np.zeros((3, 1, 1))
        expected = self._merit(pool.means[0]).mean(axis=0)
        self._best = self._merit(past).max(initial=-np.inf)
        start = self._best if len(past) else expected.min()
        # A past result may lie nearer a number than the doubt lets any candidate be aimed. Only a
        # few lucky draws would beat that, and they would choose the batch.
        within_aim = start if isinstance(goal, str) else min(start, expected.max())
        self._bars = np.reshape([within_aim, start, expected.min()], (3, 1, 1))

    def gains(self, forecast: Forecast) -> np.ndarray:
        values = self._values(forecast)
        cautious, plain, in_batch = np.maximum(values - self._chosen, 0).mean(axis=1)
        alone = values[2].mean(axis=0)
        return _CAUTIOUS * cautious + _PLAIN * plain + _IN_BATCH * in_batch + _ALONE * alone

    def choose(self, forecast: Forecast) -> dict[str, float]:
        before, self._chosen = self._chosen, np.maximum(self._chosen, self._values(forecast))
        is_better = self._merit(forecast.means[0]) > self._best
        return {
            "expected_improvement": float(np.mean(self._chosen[1] - before[1])),
            "improvement_probability": float(np.mean(forecast.chance * is_better)),
        }

    def _values(self, forecast: Forecast) -> np.ndarray:
        """v, `(3, draws, rows)`: cautious, plain, and counted from the worst candidate."""
        draws, mean = forecast.means[0], forecast.means[0].mean(axis=0)
        cautious, plain = self._merit(mean + _CAUTIOUS_SHARE * (draws - mean)), self._merit(draws)
        return forecast.chance * np.maximum(np.stack([cautious, plain, plain]) - self._bars, 0)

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
        deviations = _deviations(pool)
        products = deviations @ deviations.mT
        self._products = products / (np.trace(products, axis1=1, axis2=2)[:, None, None] + _TINY)
        # What the chosen experiments leave of any deviation.
        self._left = np.broadcast_to(np.eye(products.shape[1]), products.shape)

    def gains(self, forecast: Forecast) -> np.ndarray:
        return self._shares(forecast) * forecast.chance.mean(axis=0)

    def choose(self, forecast: Forecast) -> dict[str, float]:
        share, d = self._shares(forecast).item(), self._left @ _deviations(forecast)
        noise = forecast.noise[:, None] + _TINY
        total = d.mT @ d + noise
        # Potter's square root of the Kalman update, I - d d' / total.
        update = np.eye(d.shape[1]) - d @ d.mT / (total + np.sqrt(total * noise))
        self._left, self._products = update @ self._left, update @ self._products @ update
        return {"doubt_removed": share}

    def _shares(self, forecast: Forecast) -> np.ndarray:
        d = self._left @ _deviations(forecast)
        removed = np.maximum((d * (self._products @ d)).sum(axis=1), 0)
        return np.mean(removed / ((d**2).sum(axis=1) + forecast.noise + _TINY), axis=0)


def _deviations(forecast: Forecast) -> np.ndarray:
    """Scaled so that the product of two rows' is their covariance."""
    means = forecast.means
    return (means - means.mean(axis=1, keepdims=True)) / np.sqrt(means.shape[1])

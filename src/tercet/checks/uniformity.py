"""Are these ranks uniform? The simultaneous ECDF band of Säilynoja, Bürkner and Vehtari (2022).

With K equal bins and N uniform ranks, the count R_j in the first j bins is Binomial(N, j/K). The
band is a pointwise binomial interval for each R_j, at the largest pointwise level whose chance of
holding every R_j at once is still 1 - alpha.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from scipy import special, stats

from tercet.checks.display import BAND, axis, plain_legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BISECTIONS = 20
_CLEAR = 2.5  # standard errors at which a fault is named


@dataclass(frozen=True, eq=False)
class Band:
    """Limits on R_1 .. R_{K-1}, their pointwise level, and the chance that all of them hold."""

    lower: np.ndarray
    upper: np.ndarray
    pointwise_level: float
    coverage: float


def pointwise_band(count: int, bins: int, level: float) -> Band:
    """The band made of each R_j's central 1 - `level` interval, with its exact joint coverage."""
    edges = np.arange(1, bins) / bins
    lower = stats.binom.ppf(level / 2, count, edges).astype(int)
    upper = stats.binom.ppf(1 - level / 2, count, edges).astype(int)
    return Band(lower, upper, level, _joint_coverage(count, lower, upper))


@lru_cache(maxsize=64)
def simultaneous_band(count: int, bins: int, alpha: float = 0.05) -> Band:
    """The narrowest band that `count` uniform ranks leave with probability at most `alpha`.

    >>> band = simultaneous_band(100, 20)
    >>> int(band.lower[9]), int(band.upper[9]), round(band.coverage, 4)
    (37, 63, 0.9524)
    """
    safe, too_high = pointwise_band(count, bins, alpha / bins), 1.0  # safe by Bonferroni
    for _ in range(_BISECTIONS):
        tried = pointwise_band(count, bins, (safe.pointwise_level * too_high) ** 0.5)
        if tried.coverage >= 1 - alpha:
            safe = tried
        else:
            too_high = tried.pointwise_level
    return safe


def _joint_coverage(count: int, lower: np.ndarray, upper: np.ndarray) -> float:
    # Multinomial counts are independent Poisson counts given their total. So each bin is one
    # convolution over the band's width, which grows only as the root of the count.
    rate = count / (len(lower) + 1)
    reach = 10 * rate**0.5 + 15
    steps = np.arange(max(0, int(rate - reach)), int(rate + reach))
    size = 1 << int((upper - lower).max() + len(steps)).bit_length()
    step = np.fft.rfft(stats.poisson.pmf(steps, rate), size)
    mass, start = np.ones(1), 0
    for low, high in zip([*lower, count], [*upper, count], strict=True):
        mass, start = np.fft.irfft(np.fft.rfft(mass, size) * step), start + steps[0]
        mass, start = mass[max(low - start, 0) : high - start + 1], max(low, start)
    return float(mass.sum() / stats.poisson.pmf(count, count))


@dataclass(frozen=True, eq=False)
class Uniformity:
    """A histogram of `count` ranks, as each bin's share, tested at false-alarm rate `alpha`."""

    shares: np.ndarray
    count: int
    alpha: float

    @classmethod
    def of(cls, ranks: np.ndarray, bins: int, alpha: float = 0.05) -> "Uniformity":
        """Test whole numbers that should be uniform on 0 .. bins - 1."""
        return cls(np.bincount(ranks, minlength=bins) / len(ranks), len(ranks), alpha)

    @property
    def band(self) -> Band:
        return simultaneous_band(self.count, len(self.shares), self.alpha)

    @property
    def _edges(self) -> np.ndarray:
        return np.arange(1, len(self.shares)) / len(self.shares)

    @property
    def _below(self) -> np.ndarray:
        return np.rint(self.count * self.shares.cumsum()[:-1])

    @property
    def passed(self) -> bool:
        return bool(((self.band.lower <= self._below) & (self._below <= self.band.upper)).all())

    @property
    def gamma(self) -> float:
        """Twice the smallest pointwise tail probability. It is not a p-value."""
        counts = stats.binom(self.count, self._edges)
        return float(2 * np.minimum(counts.cdf(self._below), counts.sf(self._below - 1)).min())

    @property
    def verdict(self) -> str:
        """What is wrong with the distribution in which the truth was ranked, or "calibrated"."""
        if self.passed:
            return "calibrated"
        # On the probit scale a shift moves only the mean, and a wrong width only the spread.
        z = special.ndtri((np.arange(len(self.shares)) + 0.5) / len(self.shares))
        z /= z.std()
        mean, square = self.shares @ z, self.shares @ z**2
        variance, error = max(square - mean**2, 1e-12), (2 / self.count) ** 0.5
        shift = mean * (self.count / max(variance, square / 2)) ** 0.5
        evidence = {
            "too narrow": np.log(variance) / error,
            # A large shift piles ranks into one end bin, which must not pass for a hump.
            "too wide": -np.log(max(square, 1e-12)) / error,
            "biased low": shift,
            "biased high": -shift,
        }
        bar = max(_CLEAR, max(evidence.values()) / 3)
        faults = [fault for fault, strength in evidence.items() if strength >= bar]
        return " and ".join(faults) or "the wrong shape"


def plot_uniformity(tests: Mapping[str, Uniformity], label: str, ax: "Axes | None") -> "Axes":
    """Draw each ECDF's departure from the diagonal, over the band that they share."""
    ax, first = axis(ax), next(iter(tests.values()))
    edges = np.linspace(0, 1, len(first.shares) + 1)

    def departure(counts: np.ndarray) -> np.ndarray:
        return np.r_[0, counts / first.count, 1] - edges

    limits = departure(first.band.lower), departure(first.band.upper)
    ax.fill_between(edges, *limits, color=BAND, lw=0, label="within chance")
    for name, test in tests.items():
        ax.plot(edges, np.r_[0, test.shares.cumsum()] - edges, label=name)
    ax.set(xlabel=label, ylabel="ECDF minus uniform", xlim=(0, 1))
    plain_legend(ax)
    return ax

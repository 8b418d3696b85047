"""Simulated campaigns with what laboratories have: failures, decades, mixtures and two goals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from functions import BRANIN, HARTMANN


class Problem(NamedTuple):
    """Every result is to be maximised.

    Attributes:
        formula: From one array for each range to one for each result.
        best: The highest result that does not fail, or with two goals the greatest hypervolume.
        reference: With two goals, the worst results that count toward the hypervolume.
        fails: Which trials give no result.
        is_mixture: The settings sum to 1, and the first is at most twice the second.
        logged: The settings whose first trials are spread evenly over their decades.
    """

    formula: Callable[..., Any]
    ranges: dict[str, tuple[float, float]]
    best: float
    noise: float = 0.0
    reference: tuple[float, ...] = ()
    fails: Callable[..., Any] = lambda *x: np.zeros(len(x[0]), bool)
    is_mixture: bool = False
    logged: tuple[str, ...] = ()

    @property
    def targets(self) -> list[str]:
        return ["first", "second"] if self.reference else ["result"]

    def truth(self, rows: pd.DataFrame) -> np.ndarray:
        """`(rows, targets)`, with NaN for a failure."""
        x = rows[list(self.ranges)].to_numpy(float).T
        return np.where(self.fails(*x), np.nan, np.atleast_2d(self.formula(*x))).T

    def at_random(self, count: int, generator: np.random.Generator) -> pd.DataFrame:
        if self.is_mixture:
            parts = generator.dirichlet(np.ones(len(self.ranges)), 20 * count)
            return pd.DataFrame(parts[parts[:, 0] <= 2 * parts[:, 1]][:count], None, [*self.ranges])
        return pd.DataFrame(
            {
                name: np.exp(generator.uniform(*np.log(ends), count))
                if name in self.logged
                else generator.uniform(*ends, count)
                for name, ends in self.ranges.items()
            }
        )

    def score(self, rows: pd.DataFrame) -> float:
        """The share of `best` that these trials reach, without their noise."""
        y = self.truth(rows)
        if not self.reference:
            return float(np.nanmax(y) / self.best)
        first, second = np.maximum(y - self.reference, 0)[np.argsort(-y[:, 0])].T
        return float(first @ np.diff(np.maximum.accumulate(second), prepend=0) / self.best)


def _branin_currin(a, b):
    """Both are minimised, and so negated (Belakaria et al., 2019)."""
    ratio = np.polyval([2300, 1900, 2092, 60], a) / np.polyval([100, 500, 4, 20], a)
    currin = (1 - np.exp(-1 / (2 * np.maximum(b, 1e-12)))) * ratio
    return -BRANIN.formula(15 * a - 5, 15 * b), -currin


def _dtlz2(angle, *others):
    """Negated too. Its front is a quarter of the unit circle (Deb et al., 2005)."""
    radius = 1 + sum((x - 0.5) ** 2 for x in others)
    return -radius * np.cos(np.pi / 2 * angle), -radius * np.sin(np.pi / 2 * angle)


def _blend(a, b, c, d, e):
    """Scheffe's special cubic, and a synergy near one recipe."""
    pure = 30 * a + 20 * b + 25 * c + 10 * d + 35 * e
    mixed = 80 * a * b + 60 * a * c - 50 * b * e + 40 * c * d - 60 * a * e + 300 * a * b * c
    return pure + mixed + 25 * np.exp(-((a - 0.5) ** 2 + (b - 0.15) ** 2 + (d - 0.2) ** 2) / 0.06)


def _reaction(heat, minutes, acid):
    """It would be best at 70 degrees."""
    converted = 1 - np.exp(-minutes / 40 * np.exp((heat - 50) / 20))
    spared = np.exp(-(((heat - 65) / 45) ** 2) - minutes / 200)
    return 100 * converted * spared * np.exp(-(((acid - 0.6) / 0.5) ** 2))


def _two_peaks(a, b):
    """The higher one lies where trials fail."""
    higher, lower = ((a - x) ** 2 + (b - y) ** 2 for x, y in [(0.45, 0.5), (0.85, 0.2)])
    return 100 * np.exp(-higher / 0.1) + 70 * np.exp(-lower / 0.04)


def _dose_response(dose, heat):
    return 100 * np.exp(-((np.log10(dose / 0.03) / 0.9) ** 2) - ((heat - 45) / 30) ** 2)


def _shares(count: int) -> dict[str, tuple[float, float]]:
    return dict.fromkeys("abcdef"[:count], (0.0, 1.0))


# The best values are from a local search that starts at the best of 100,000 settings or more.
PROBLEMS = {
    "branin-currin": Problem(_branin_currin, _shares(2), 59.36, reference=(-18, -6)),
    "dtlz2": Problem(_dtlz2, _shares(6), 1.1**2 - np.pi / 4, reference=(-1.1, -1.1)),
    "mixture": Problem(_blend, _shares(5), 65.052, noise=0.5, is_mixture=True),
    "too-hot": Problem(
        _reaction,
        {"heat": (20.0, 80.0), "minutes": (5.0, 60.0), "acid": (0.0, 1.0)},
        67.259,
        noise=1,
        fails=lambda heat, *_: heat > 60,
    ),
    "hole": Problem(
        _two_peaks,
        _shares(2),
        79.424,
        noise=1,
        fails=lambda a, b: (a - 0.45) ** 2 + (b - 0.5) ** 2 < 1 / (3 * np.pi),
    ),
    "corner": Problem(
        lambda *x: -HARTMANN.formula(*x, *np.outer([0.275, 0.312, 0.657], np.ones(len(x[0])))),
        _shares(3),
        3.2106,
        noise=0.02,
        fails=lambda a, b, c: a + c < (2 / 3) ** 0.5,
    ),
    "dose": Problem(
        _dose_response, {"dose": (1e-3, 1e3), "heat": (20.0, 80.0)}, 100, noise=1, logged=("dose",)
    ),
}

"""Small problems whose truth is known, for demonstrations, tests and benchmarks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tercet.predictive import Gaussian

_TEST_ROWS = 1000


@dataclass(frozen=True)
class Problem:
    """Training rows, test rows, and the distribution that the test targets came from.

    `inside` marks the test rows that lie where the training inputs do.
    """

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    truth: Gaussian
    inside: np.ndarray


def xsin(rows: int = 500, seed: int = 0) -> Problem:
    """y = x sin x with noise variance 0.09 (x^2 + 1); trained on (0, 10), tested on (-5, 15)."""
    return _curve(
        lambda x: Gaussian(x * np.sin(x), 0.3 * np.sqrt(x**2 + 1)), [(0, 10)], (-5, 15), rows, seed
    )


def two_clusters(rows: int = 500, seed: int = 0) -> Problem:
    """A wavy line with noise sd 0.02, seen on (-0.2, 0.2) and (0.6, 1), tested on (-0.5, 1.5)."""

    def truth(x: np.ndarray) -> Gaussian:
        return Gaussian(x + 0.3 * np.sin(2 * np.pi * x) + 0.3 * np.sin(4 * np.pi * x), 0.02)

    return _curve(truth, [(-0.2, 0.2), (0.6, 1)], (-0.5, 1.5), rows, seed)


def trend(rows: int = 200, seed: int = 0) -> Problem:
    """y = 2 x with noise sd 0.3; trained on (-1, 1), tested on (-2, 2)."""
    return _curve(lambda x: Gaussian(2 * x, 0.3), [(-1, 1)], (-2, 2), rows, seed)


def nothing(rows: int = 100, seed: int = 0) -> Problem:
    """Unit noise, and 50 inputs that have nothing to do with it."""
    rng = np.random.default_rng(seed)
    test, train = rng.normal(size=(_TEST_ROWS, 51)), rng.normal(size=(rows, 51))
    truth, inside = Gaussian(np.zeros(_TEST_ROWS), 1.0), np.ones(_TEST_ROWS, bool)
    return Problem(train[:, 1:], train[:, 0], test[:, 1:], test[:, 0], truth, inside)


def _curve(
    truth: Callable[[np.ndarray], Gaussian],
    seen: list[tuple[float, float]],
    tested: tuple[float, float],
    rows: int,
    seed: int,
) -> Problem:
    rng = np.random.default_rng(seed)
    grid = np.linspace(*tested, _TEST_ROWS)
    y_test = rng.normal(truth(grid).loc, truth(grid).scale, len(grid))
    low, high = np.array(seen, dtype=float)[np.arange(rows) % len(seen)].T
    x = rng.uniform(low, high, rows)
    y = rng.normal(truth(x).loc, truth(x).scale, rows)
    inside = np.any([(start <= grid) & (grid <= end) for start, end in seen], axis=0)
    return Problem(x[:, None], y, grid[:, None], y_test, truth(grid), inside)

"""The chance that a trial gives a result, learnt from those that did and those that failed.

It is Phi(f), for a Gaussian process f. Failures may come at random, or with one setting, or with
all of them; and past a straight edge, or in patches. Each such account has a kernel, and the
accounts are averaged by their evidence. Expectation propagation fits each (Rasmussen and Williams,
2006, section 3.6).
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special

from tercet.decisions.experiments.coordinates import Coordinates

_MOST_TRIALS, _MOST_LONE_COLUMNS = 400, 8  # they bound the time
# As (the sd of an edge's slope, the sd of patches, the patches' length in a column's span). With
# sds this large a trial's fate is all but settled by its settings, as it usually is.
_SHAPES = ((30.0, 0.0, 1.0), (3.0, 6.0, 0.4), (1.0, 2.0, 0.3))
_EDGE_VARIANCE = 1 / 12  # of where an edge lies: anywhere in the span
_SWEEPS, _DAMPING = 16, 0.6
_NEGLIGIBLE_WEIGHT = 0.01


class Account(NamedTuple):
    """The columns that failures depend on, and one of `_SHAPES`."""

    columns: list[int]
    slope: float = 0.0
    patches: float = 0.0
    length: float = 1.0


class Posterior(NamedTuple):
    """With k a row's kernel, f has the mean k.weights, and its variance falls by k.precision.k."""

    weights: np.ndarray
    precision: np.ndarray
    log_evidence: float


class Successes:
    """Call it with a table for each row's chance."""

    def __init__(self, coordinates: Coordinates, trials: pd.DataFrame, failed: np.ndarray) -> None:
        kept = np.random.default_rng(0).permutation(len(trials))[:_MOST_TRIALS]
        self._coordinates, self._trials = coordinates, coordinates(trials)[kept]
        signs = np.where(failed[kept], -1.0, 1.0)
        accounts, priors = self._accounts(signs)
        fits = [_propagate(self._kernel(each, self._trials), signs) for each in accounts]
        weights = special.softmax(np.log(priors) + [each.log_evidence for each in fits])
        every = zip(accounts, fits, weights, strict=True)
        self._kept = [each for each in every if each[2] > _NEGLIGIBLE_WEIGHT * weights.max()]

    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        points, chances = self._coordinates(table), []
        for account, fit, _ in self._kept:
            kernel = self._kernel(account, points)
            variance = self._prior_variance(account, points)
            variance -= np.sum(kernel @ fit.precision * kernel, axis=1)
            chances.append(special.ndtr(kernel @ fit.weights / np.sqrt(1 + variance.clip(0))))
        return np.average(chances, axis=0, weights=[weight for *_, weight in self._kept])

    def _accounts(self, signs: np.ndarray) -> tuple[list[Account], np.ndarray]:
        """Chance, one setting and all settings are equally likely beforehand."""
        points, every = self._trials, list(range(self._trials.shape[1]))
        # Near trials share their fate in a column that matters.
        signs = signs - signs.mean()
        scores = [-signs @ self._coordinates.gaps(points, points, at) @ signs for at in every]
        lone = [[at] for at in np.argsort(scores)[::-1][:_MOST_LONE_COLUMNS]]
        accounts = [Account(columns, *shape) for columns in [every, *lone] for shape in _SHAPES]
        priors = np.repeat([1, *[1 / len(every)] * len(lone)], len(_SHAPES)) / len(_SHAPES)
        return [Account([]), *accounts], np.r_[1, priors]

    def _kernel(self, account: Account, points: np.ndarray) -> np.ndarray:
        """With the trials: a level, a plane and a Matern 5/2."""
        squares, products = np.zeros((2, len(points), len(self._trials)))
        for at in account.columns:
            gaps = self._coordinates.gaps(points, self._trials, at)
            squares += gaps**2
            is_label = self._coordinates.is_label[at]
            products += (
                (1 - gaps) / 4
                if is_label
                else np.outer(points[:, at] - 0.5, self._trials[:, at] - 0.5)
            )
        width = max(len(account.columns), 1)
        s = np.sqrt(5 * squares / width**0.5) / account.length
        patches = account.patches**2 * (1 + s + s**2 / 3) * np.exp(-s)
        return 1 + account.slope**2 * (_EDGE_VARIANCE + products / width) + patches

    def _prior_variance(self, account: Account, points: np.ndarray) -> np.ndarray:
        squares = np.where(self._coordinates.is_label, 0.25, (points - 0.5) ** 2)[
            :, account.columns
        ]
        plane = _EDGE_VARIANCE + squares.sum(axis=1) / max(len(account.columns), 1)
        return 1 + account.slope**2 * plane + account.patches**2


def _propagate(kernel: np.ndarray, signs: np.ndarray) -> Posterior:
    """A Gaussian site, of precision tau and mean nu / tau, stands in for each trial."""
    tau, nu = np.zeros((2, len(signs)))
    for sweep in range(_SWEEPS + 1):
        roots = np.sqrt(tau)
        lower = linalg.cholesky(np.eye(len(signs)) + roots[:, None] * kernel * roots, lower=True)
        half = linalg.solve_triangular(lower, np.diag(roots), lower=True)
        covariance = kernel - (reach := half @ kernel).T @ reach
        mean, variance = covariance @ nu, covariance.diagonal()
        # The cavity is f at a trial, without that trial's own site (their eq. 3.56 and 3.58).
        cavity_variance = 1 / (1 / variance - tau)
        cavity_mean = cavity_variance * (mean / variance - nu)
        spread = np.sqrt(1 + cavity_variance)
        z = signs * cavity_mean / spread
        if sweep < _SWEEPS:
            ratio = np.exp(-(z**2) / 2 - special.log_ndtr(z)) / np.sqrt(2 * np.pi)
            tilted_mean = cavity_mean + signs * cavity_variance * ratio / spread
            tilted_variance = cavity_variance - (cavity_variance / spread) ** 2 * ratio * (
                z + ratio
            )
            tau += _DAMPING * (np.maximum(1 / tilted_variance - 1 / cavity_variance, 0) - tau)
            nu += _DAMPING * (tilted_mean / tilted_variance - cavity_mean / cavity_variance - nu)
    # Their eq. 3.65, with each site scaled so that it and its cavity integrate to Phi(z).
    of_sites = (
        np.log(cavity_variance / variance) + cavity_mean**2 / cavity_variance - mean**2 / variance
    )
    log_evidence = (
        np.sum(special.log_ndtr(z) + of_sites / 2 - np.log(lower.diagonal())) + nu @ mean / 2
    )
    return Posterior(nu - tau * mean, half.T @ half, float(log_evidence))

"""Noise that the outputs of one row have in common, as the points of a curve may.

The outputs' noise has the correlation R = L'L + diag(1 - sum over j of L_j^2), of low rank plus
a diagonal, for `loadings` L shaped `(factors, outputs)`. It joins them as a Gaussian copula, so
each output alone keeps its own distribution.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tercet.predictive.numerics import Array, Randomness, namespaces
from tercet.predictive.shared_effects import normals_by_label
from tercet.predictive.tree import ArrayTree

if TYPE_CHECKING:
    from tercet.predictive.base import Predictive

_MOST_FACTORS, _EM_STEPS = 16, 60
_LEAST_OWN_SHARE = 0.01  # of an output's variance, which keeps R invertible
_FARTHEST_SCORE = 5.0  # float32 tells the level of this normal score from 1


@dataclass(frozen=True, eq=False)
class SharedNoise(ArrayTree):
    """It takes the place of a mixture's `effects`, and is indexed as its draws are.

    Attributes:
        loadings: `(factors, *shape)`.
        rows: `(1, *shape)`: a label for each element's row.
    """

    loadings: Array
    rows: Array

    @classmethod
    def of(cls, loadings: np.ndarray, rows: int) -> Self:
        """For `rows` independent rows, from `(factors, *one row's shape)`."""
        shape = rows, *loadings.shape[1:]
        labels = np.arange(rows).reshape(-1, *[1] * (loadings.ndim - 1))
        each = np.broadcast_to(loadings[:, None], (len(loadings), *shape))
        return cls(each, np.broadcast_to(labels, (1, *shape)))

    def __getitem__(self, index: tuple[Any, ...]) -> Self:
        return type(self)(self.loadings[index], self.rows[index])

    def sample(self, chosen: "Predictive", draws: Array, random: Randomness) -> Array:
        """One joint sample from each of the `chosen` draws' distributions."""
        xp, special = namespaces(draws)
        loadings = self.loadings[:, *[None] * np.ndim(draws)]
        score = xp.sqrt(1 - (loadings**2).sum(axis=0)) * random.normal(chosen.shape)
        for loading in loadings:
            score = score + loading * normals_by_label(self.rows[0], random, np.shape(draws))
        return chosen.quantile(special.ndtr(xp.clip(score, -_FARTHEST_SCORE, _FARTHEST_SCORE)))


def find_loadings(scores: np.ndarray) -> np.ndarray | None:
    """From standardised residuals, `(rows, outputs)`. None if they look independent.

    Factors are added for as long as each lowers the Bayesian information criterion.
    """
    count, width = scores.shape
    scores = scores / (np.sqrt(np.mean(scores**2, axis=0)) + 1e-30)
    _, singular, axes = np.linalg.svd(scores, full_matrices=False)
    best, best_gain = None, 0.0
    for rank in range(1, min(_MOST_FACTORS, width - 1, count // 4) + 1):
        loadings = _factor_analysis(scores, singular[:rank, None] * axes[:rank] / np.sqrt(count))
        parameters = min(rank * width - rank * (rank - 1) / 2, width * (width - 1) / 2)
        gain = log_copula(scores, loadings).sum() - parameters * np.log(count) / 2
        if gain <= best_gain:
            break
        best, best_gain = loadings, gain
    return best


def correlated(scores: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """A square root of R times each vector of `scores`, which has the outputs on its last axis.

    With D the diagonal part of R, and L D^(-1/2) = U diag(s) V', that root is
    D^(1/2) (I + V diag(sqrt(1 + s^2) - 1) V').
    """
    own_sd = np.sqrt(1 - (loadings**2).sum(axis=0))
    _, singular, axes = np.linalg.svd(loadings / own_sd, full_matrices=False)
    stretched: np.ndarray = scores + scores @ axes.T * (np.sqrt(1 + singular**2) - 1) @ axes
    return own_sd * stretched


def log_copula(scores: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """For each row z of normal scores, log N(z; 0, R) - log N(z; 0, I), by Woodbury's identity."""
    own = 1 - (loadings**2).sum(axis=0)
    variances, axes = np.linalg.eigh(np.eye(len(loadings)) + (loadings / own) @ loadings.T)
    explained = scores @ ((loadings / own).T @ axes / np.sqrt(variances))
    excess: np.ndarray = (scores**2 * (1 / own - 1)).sum(axis=1) - (explained**2).sum(axis=1)
    return -(excess + np.log(own).sum() + np.log(variances).sum()) / 2


def _factor_analysis(scores: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """Maximum likelihood by EM (Rubin and Thayer, 1982), for columns of unit variance."""
    identity = np.eye(len(loadings))
    own = np.maximum(1 - np.sum(loadings**2, axis=0), _LEAST_OWN_SHARE)
    for _ in range(_EM_STEPS):
        doubt = np.linalg.inv(identity + (loadings / own) @ loadings.T)
        factors = scores @ (loadings / own).T @ doubt
        cross = factors.T @ scores / len(scores)
        loadings = np.linalg.solve(factors.T @ factors / len(scores) + doubt, cross)
        own = np.maximum(1 - np.sum(loadings * cross, axis=0), _LEAST_OWN_SHARE)
    correlations: np.ndarray = loadings / np.sqrt(own + np.sum(loadings**2, axis=0))
    return correlations

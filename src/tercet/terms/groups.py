"""The effects of a row's group, such as its engine or its batch:

    mean = network(x) + sum over k of loading_k(x) effect_k(group),    effect_k ~ N(0, 1).

The loadings are heads of the network. The first is a constant, so its effect is an intercept.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from tercet.predictive.numerics import Array
from tercet.storage.fields import Fields
from tercet.terms.network.perceptron import Weights

LOADING_SDS = np.array([[0.0, 0.0, 0.3], [0.15, 0.1, 0.1], [0.15, 0.1, 0.1]])
"""The usual prior sd of each loading's bend, line and level, in sds of the target."""

_PRIOR_SCATTER = 0.1  # c, below: it keeps S invertible with very few groups


def group_shifts(effects: Array, loadings: Array, group: Array) -> Array:
    """The sum above, from effects `(..., groups, k)` and loadings `(k, ..., rows)`."""
    own = effects[..., group, :]
    return sum(own[..., k] * loading for k, loading in enumerate(loadings))


def with_drawn_population(
    weights: Weights, effects: np.ndarray, seen: np.ndarray, generator: np.random.Generator
) -> tuple[Weights, np.ndarray]:
    """Draw the population that new groups come from. Predictions of the groups `seen` stay.

    A chain moves slowly along two ridges: the effects can shift against the mean, and shrink
    against their loadings, with no change to any known group. New groups, drawn from N(0, I), would
    inherit wherever it happened to rest. So each draw takes one exact Gibbs step along both
    (parameter expansion; Liu and Wu, 1999). With K groups whose p effects have the mean e and the
    scatter S,

        Sigma ~ InverseWishart(K + p - 2, S + c I),     mu ~ N(e, Sigma / K),

    and the effects are then measured from mu, in multiples of Sigma's root.
    """
    from scipy import stats  # it loads slowly, and predicting does without it

    known = effects[:, seen]
    draws, count, size = known.shape
    centred = known - known.mean(axis=1, keepdims=True)
    scatter = centred.mT @ centred + _PRIOR_SCATTER * np.eye(size)
    standard = stats.invwishart(max(count, 2) + size - 2, np.eye(size)).rvs(draws, generator)
    root = np.linalg.cholesky(scatter) @ np.linalg.cholesky(standard.reshape(scatter.shape))
    chance = root @ generator.standard_normal((draws, size, 1)) / count**0.5
    centre = known.mean(axis=1, keepdims=True) + chance.mT

    def moved(heads: np.ndarray) -> np.ndarray:
        """The first head is the mean, and the last are the loadings."""
        mean, between, loadings = np.split(heads, [1, -size], axis=1)
        return np.concatenate([mean + centre @ loadings, between, root.mT @ loadings], axis=1)

    heads, lines, intercepts = map(moved, (weights.heads, weights.lines, weights.intercepts))
    weights = weights._replace(heads=heads, lines=lines, intercepts=intercepts)
    return weights, np.linalg.solve(root, (effects - centre).mT).mT


@dataclass(frozen=True)
class LearntGroups:
    """Groups that were met after the fit. Given a draw, their effects have an exact posterior:

        precision = I + sum of L L' / v,     mean = precision^-1 sum of L r / v,

    over a group's rows, with loadings L, residuals r and noise variances v.

    Attributes:
        precision, pull: `(groups, draws, effects, effects)`, and the second sum.
        seen: A short hash of each of those rows, so that none counts twice.
    """

    keys: np.ndarray
    precision: np.ndarray
    pull: np.ndarray
    seen: np.ndarray

    @classmethod
    def of_none(cls, effects: int, draws: int) -> Self:
        precision, pull = np.zeros((0, draws, effects, effects)), np.zeros((0, draws, effects))
        return cls(np.zeros(0, np.int64), precision, pull, np.zeros(0, np.uint32))

    def after(
        self,
        keys: np.ndarray,
        loadings: np.ndarray,
        residual: np.ndarray,
        variance: np.ndarray,
        hashes: np.ndarray,
    ) -> Self:
        """From rows with these keys. The other arrays end in the axes `(draws, rows)`."""
        every = np.r_[self.keys, np.setdiff1d(keys, self.keys)]
        shape, count = self.pull.shape[1:], len(every) - len(self.keys)
        prior = np.broadcast_to(np.eye(shape[1]), (count, *shape, shape[1]))
        precision = np.concatenate([self.precision, prior])
        pull = np.concatenate([self.pull, np.zeros((count, *shape))])
        group, weighted = pd.Index(every).get_indexer(keys), (loadings / variance).T
        np.add.at(precision, group, weighted[..., None] * loadings.T[..., None, :])
        np.add.at(pull, group, weighted * residual.T[..., None])
        return type(self)(every, precision, pull, np.r_[self.seen, hashes])

    def given(self, keys: np.ndarray, loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What their rows add to the means, and the loadings of what is still unknown of them."""
        group = pd.Index(self.keys).get_indexer(keys)
        met, place = np.unique(group[is_met := group >= 0], return_inverse=True)
        covariance, own = np.linalg.inv(self.precision[met]), loadings.T[is_met, :, None]
        shifts, left = np.zeros(loadings.shape[1:]), loadings.copy()
        shifts[:, is_met] = (own @ (covariance @ self.pull[met, ..., None])[place])[..., 0, 0].T
        left[..., is_met] = (own @ np.linalg.cholesky(covariance)[place])[:, :, 0].T
        return shifts, left

    def of_draws(self, kept: np.ndarray) -> Self:
        return type(self)(self.keys, self.precision[:, kept], self.pull[:, kept], self.seen)

    def write(self) -> dict[str, Any]:
        return {
            "keys": self.keys,
            "precision": self.precision,
            "pull": self.pull,
            "seen": self.seen,
        }

    @classmethod
    def read(cls, fields: Fields, draws: int) -> Self:
        keys = fields.array("keys", (None,), np.int64)
        pull = fields.array("pull", (len(keys), draws, None))
        precision = fields.array("precision", (*pull.shape, pull.shape[-1]))
        if len(np.unique(keys)) < len(keys) or not (np.linalg.eigvalsh(precision) > 0).all():
            raise ValueError("what it has learnt of new groups is impossible")
        return cls(keys, precision, pull, fields.array("seen", (None,), np.uint32))

"""The effects of a row's group, such as its engine or its batch:

    mean = network(x) + sum over k of loading_k(x) effect_k(group),    effect_k ~ N(0, 1).

The loadings are heads of the network. The first is a constant, so its effect is an intercept.
"""

import numpy as np

from tercet.predictive.numerics import Array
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

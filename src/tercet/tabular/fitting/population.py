"""Draw the population that new units come from, given the effects of the known ones.

A chain moves slowly along two ridges: the effects can shift against the mean, and shrink against
their loadings, with no change to any known unit. New units, drawn from N(0, I), would inherit
wherever it happened to rest. So each draw takes one exact Gibbs step along both (parameter
expansion; Liu and Wu, 1999). With K units whose p effects have the mean e and the scatter S,

    Sigma ~ InverseWishart(K + p - 2, S + c I),     mu ~ N(e, Sigma / K),

and the effects are then measured from mu, in units of Sigma's root.
"""

from dataclasses import replace

import numpy as np
from scipy import stats

from tercet.tabular.model.networks import NetworkMember

_PRIOR_SCATTER = 0.1  # c: keeps S invertible with very few units


def with_drawn_population(member: NetworkMember, seen: np.ndarray, seed: int) -> NetworkMember:
    """The same predictions for known units. `seen` are those that the member learnt from."""
    assert member.effects is not None
    generator, effects = np.random.default_rng(seed), member.effects[:, seen]
    draws, count, size = effects.shape
    centred = effects - effects.mean(axis=1, keepdims=True)
    scatter = centred.mT @ centred + _PRIOR_SCATTER * np.eye(size)
    standard = stats.invwishart(max(count, 2) + size - 2, np.eye(size)).rvs(draws, generator)
    root = np.linalg.cholesky(scatter) @ np.linalg.cholesky(standard.reshape(scatter.shape))
    chance = root @ generator.standard_normal((draws, size, 1)) / count**0.5
    centre = effects.mean(axis=1, keepdims=True) + chance.mT

    def moved(heads: np.ndarray) -> np.ndarray:
        """The first head is the mean, and the last are the loadings."""
        mean, between, loadings = np.split(heads, [1, -size], axis=1)
        return np.concatenate([mean + centre @ loadings, between, root.mT @ loadings], axis=1)

    weights = member.weights
    return replace(
        member,
        weights=weights._replace(
            heads=moved(weights.heads),
            lines=moved(weights.lines),
            intercepts=moved(weights.intercepts),
        ),
        effects=np.linalg.solve(root, (member.effects - centre).mT).mT,
    )

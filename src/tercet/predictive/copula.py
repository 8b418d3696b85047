"""Targets that err together. Each keeps its own distribution, and a Gaussian copula joins them."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.special

from tercet.predictive.base import Predictive
from tercet.predictive.draws import PosteriorPredictive
from tercet.predictive.joined import Joined
from tercet.predictive.numerics import Array, Key, in_jax, is_traced, numpy_generator
from tercet.predictive.tree import STATIC

Correlation = tuple[tuple[float, ...], ...]

_FEWEST_SAMPLES = 256  # fewer ranks would be too coarse to carry a close dependence
_POINTS = 32  # of the integral for a joint chance; with two targets it is right to about 0.003


class Coupled:
    """For a predictive whose last axis runs over targets."""

    correlation: Correlation
    shape: Any

    def apart(self) -> Predictive:
        """The same targets, with independent errors."""
        raise NotImplementedError

    def __getitem__(self, index: Any) -> Any:
        part = self.apart()[index]
        if in_jax(part._first_array) or not part.shape or not all(part.shape):
            return part
        target = np.broadcast_to(np.arange(self.shape[-1]), self.shape)[index]
        kept = target.reshape(-1, target.shape[-1])[0]
        if (target != kept).any() or not 1 < len(kept) == len(set(kept)):
            return part
        return coupled(part, np.array(self.correlation)[np.ix_(kept, kept)])

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        """Independent samples, paired anew by their ranks (Iman and Conover, 1982).

        The scores that are mixed are the samples' own, so what rows have in common stays.
        """
        apart = self.apart()
        if in_jax(apart._first_array) or is_traced(key):  # compiled code samples them apart
            return apart.sample(key, sample_shape)
        generator, wanted = numpy_generator(key), math.prod(sample_shape)
        samples = apart.sample(generator, (count := max(wanted, _FEWEST_SAMPLES),))
        order = np.lexsort((generator.random(samples.shape), samples), axis=0)
        scores = scipy.special.ndtri((order.argsort(axis=0) + 0.5) / count)
        values, axes = np.linalg.eigh(self.correlation)
        ranks = (scores @ (axes * np.sqrt(values.clip(min=0)) @ axes.T)).argsort(0).argsort(0)
        paired = np.take_along_axis(np.take_along_axis(samples, order, 0), ranks, 0)
        return paired[:wanted].reshape(*sample_shape, *self.shape)


@dataclass(frozen=True, eq=False, repr=False)
class CoupledGaussians(Coupled, PosteriorPredictive):
    correlation: Correlation = field(default=(), metadata=STATIC)

    def apart(self) -> PosteriorPredictive:
        return PosteriorPredictive(self.draws, self.aleatoric_variance, self.effects)


@dataclass(frozen=True, eq=False, repr=False)
class CoupledTargets(Coupled, Joined):
    correlation: Correlation = field(default=(), metadata=STATIC)

    def apart(self) -> Joined:
        return Joined(self.which, self.position, self.targets)


def coupled(dist: Any, correlation: np.ndarray) -> Predictive:
    """`dist`, with this correlation between the normal scores along its last axis."""
    fixed = tuple(map(tuple, correlation.tolist()))
    if isinstance(dist, Joined):
        return CoupledTargets(dist.which, dist.position, dist.targets, fixed)
    return CoupledGaussians(dist.draws, dist.aleatoric_variance, dist.effects, fixed)


def chance_of_all(
    dist: Predictive, targets: list[int], below: np.ndarray, up_to: np.ndarray
) -> np.ndarray:
    """That every one of these targets of `dist` lies in a stretch of its own.

    `below` and `up_to`, `(targets, ...)`, are each target's cdf at its stretch's two ends. One
    target after another is placed in its stretch, given those before (Genz, 1992).
    """
    if not isinstance(dist, Coupled) or len(targets) < 2:
        return np.prod(np.maximum(up_to - below, 0), axis=0)
    from scipy.stats import qmc  # it loads slowly

    root = np.linalg.cholesky(np.array(dist.correlation)[np.ix_(targets, targets)])
    ends, total = scipy.special.ndtri(np.clip([below, up_to], 0, 1)), np.zeros(below.shape[1:])
    for point in qmc.Sobol(len(targets), scramble=False).random(_POINTS) + 0.5 / _POINTS:
        chance, scores = 1.0, list[np.ndarray]()
        for at, (loadings, share) in enumerate(zip(root, point, strict=True)):
            known = sum(loading * z for loading, z in zip(loadings, scores, strict=False))
            low, high = scipy.special.ndtr((ends[:, at] - known) / loadings[at])
            chance = chance * np.maximum(high - low, 0)
            scores.append(scipy.special.ndtri(low + share * (high - low)).clip(-8, 8))
        total += chance
    return total / _POINTS

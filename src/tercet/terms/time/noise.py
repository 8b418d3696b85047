"""The networks' noise as the filter sees it, and with a forecast's mean and variance put in."""

import numpy as np

from tercet.likelihoods import Likelihood, NormalMixture, Outputs
from tercet.predictive.numerics import Array
from tercet.terms.time.filtering import MOST_PULL, MOST_SQUARED_ERROR

_ROUNDS, _SCALINGS = 3, 3
_ODDS = 2  # so many of a mixture's shape are the odds of its parts; the rest set them apart


def typical(noise: Likelihood, outputs: Outputs) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance, where a mixture's far parts count only as much as a wild row does."""
    if not noise.shape_size or outputs.shape is None:
        return outputs.mean, outputs.variance
    mixture = noise.distribution(*outputs._replace(shape=outputs.shape[-noise.shape_size :]))
    chances, means = np.exp(mixture.log_weights), mixture.parts.mean()  # type: ignore[attr-defined]
    variances, centre, variance = mixture.parts.variance(), outputs.mean, mixture.variance()  # type: ignore[attr-defined]
    for _ in range(_ROUNDS):
        squares = variances + (means - centre) ** 2
        pulls = chances * np.minimum(1, MOST_PULL * np.sqrt(variance / squares))
        centre = np.sum(pulls * means, axis=0) / pulls.sum(axis=0)
        variance = np.sum(chances * np.minimum(squares, MOST_SQUARED_ERROR * variance), axis=0)
    return centre, variance


def reshaped(
    noise: Likelihood, outputs: Outputs, centre: np.ndarray, own: np.ndarray, drift: Array
) -> Outputs:
    """With this `typical` centre, and variance `own + drift`. Only `own` keeps the shape."""
    variance, shape = own + drift, outputs.shape
    if not noise.shape_size or shape is None:
        return Outputs(centre, variance, shape)
    shape, gaussian = shape.copy(), NormalMixture.GAUSSIAN_SHAPE[_ODDS:, None, None]
    apart = slice(-len(gaussian), None)
    shape[apart] = gaussian + np.sqrt(own / variance) * (shape[apart] - gaussian)
    found = Outputs(np.zeros_like(centre), variance, shape)
    for _ in range(_SCALINGS):  # a mixture's limit keeps it from growing quite in proportion
        found = found._replace(variance=found.variance * variance / typical(noise, found)[1])
    return found._replace(mean=centre - typical(noise, found)[0])

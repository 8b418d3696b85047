"""The plug-in predictive: what one point fit would predict, with no doubt about its parameters."""

import numpy as np

from tercet.predictive import Gaussian, PosteriorPredictive, Predictive, Recorded
from tercet.predictive.joined import Joined
from tercet.predictive.layers import unrecorded

_LEVELS = (0.02, 0.16, 0.5, 0.84, 0.98)  # the centre, and one and two sds to each side


def plug_in_predictive(dist: Predictive) -> Predictive:
    """A predictive of one draw, recorded as `dist` is.

    Gaussian noise gets the posterior means of its mean and its variance. A mixture's parameters
    cannot be averaged, since its parts swap roles between draws, so it gets the central draw.
    """
    if isinstance(dist, Joined):
        return Joined.of([plug_in_predictive(dist[:, k]) for k in range(dist.shape[1])])
    latent, recording = unrecorded(dist)
    if not isinstance(latent, PosteriorPredictive):
        return _central_draw(dist)
    point = Gaussian(latent.mean(), latent.moment_matched().aleatoric_variance ** 0.5)
    return point if latent is dist else Recorded(point, recording)


def _central_draw(dist: Predictive) -> Predictive:
    """For each row, the draw whose cdf is nearest the median of all the draws' cdfs."""
    parts = dist.components()
    distance = np.zeros(parts.shape)
    for level in _LEVELS:
        below = parts.cdf(np.broadcast_to(dist.quantile(level), parts.shape))
        distance += (below - np.median(below, axis=0)) ** 2
    return parts[distance.argmin(axis=0), *np.indices(dist.shape)]

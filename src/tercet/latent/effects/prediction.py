"""What is known of each group's effects, and the Gaussian family's predictive."""

from typing import NamedTuple

import numpy as np
import scipy.stats

from tercet.latent.effects.parameters import Parameters
from tercet.latent.variational.profile import Profile
from tercet.latent.variational.terms import GaussianFactor
from tercet.predictive import PosteriorPredictive
from tercet.predictive.numerics import Array

_DRAWS, _SHUFFLE = 144, 89  # Fibonacci numbers, which spread a lattice of two dimensions evenly
_LEAST_DF = 3  # for a finite variance


class Effects(NamedTuple):
    """Each group's effects under q, as coefficients of `w` in the outcome's units."""

    mean: Array  # (groups, q)
    covariance: Array  # (groups, q, q)
    gradient: Array  # (groups, q, free parameters): of the mean


def posterior_effects(
    at: Profile, free: Array, factor: GaussianFactor, parameters: Parameters
) -> Effects:
    loading, derivatives = parameters.covariance.loading(at.theta[parameters.between])
    mean, covariance = factor.moments(at.psi)
    gradient = loading @ at.sensitivity[:, : len(loading)]
    gradient[:, :, parameters.between] += np.einsum("abk,nb->nak", derivatives, mean)
    scale = parameters.scale * free[parameters.between].all()  # a variance of zero leaves none
    return Effects(
        scale * mean @ loading.T,
        scale**2 * loading @ covariance @ loading.T,
        scale * gradient[:, :, free],
    )


def student(mean: Array, epistemic: Array, aleatoric: Array, df: Array) -> PosteriorPredictive:
    """A mixture over the mean, and over a noise variance known to `df` degrees of freedom."""
    ranks = (np.arange(_DRAWS) + 0.5) / _DRAWS
    normal = scipy.stats.norm.ppf(ranks)
    draws = mean + np.sqrt(epistemic) * (normal / normal.std())[:, None]
    # Chi-square quantiles are slow, so rows whose df agree to 1% share them.
    log_df, which = np.unique(np.log(np.maximum(df, _LEAST_DF)).round(2), return_inverse=True)
    shuffled = ranks[np.arange(_DRAWS) * _SHUFFLE % _DRAWS]
    inflation = np.exp(log_df) / scipy.stats.chi2.ppf(shuffled[:, None], np.exp(log_df))
    return PosteriorPredictive(draws, aleatoric * inflation[:, which])

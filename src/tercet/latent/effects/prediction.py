"""What is known of each group's effects, and the predictives whose rows share them."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.stats

from tercet.latent.effects.counts import BinomialLogitNormal, PoissonLogNormal
from tercet.latent.effects.parameters import Parameters
from tercet.latent.effects.sharing import Sharing
from tercet.latent.variational.profile import Profile
from tercet.latent.variational.terms import GaussianFactor
from tercet.predictive import PosteriorPredictive
from tercet.predictive.numerics import Array, Key, Randomness, namespaces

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


class _JointCounts:
    """Counts that are sampled together. All else is each row's own distribution."""

    loc: Array
    sharing: Sharing

    def __post_init__(self) -> None:
        """The arrays come in one shape, and `sharing` is not one of them."""

    def _predictors(self, rng: np.random.Generator, sample_shape: tuple[int, ...]) -> Array:
        return self.loc + sum(self.sharing.draw(Randomness(rng, self.loc), sample_shape))


@dataclass(frozen=True, eq=False, repr=False)
class JointPoisson(_JointCounts, PoissonLogNormal):
    sharing: Sharing

    def _spread_to(self, value: Array) -> Any:
        return PoissonLogNormal(self.loc, self.group_variance, self.doubt)._spread_to(value)


@dataclass(frozen=True, eq=False, repr=False)
class JointBinomial(_JointCounts, BinomialLogitNormal):
    sharing: Sharing

    def _spread_to(self, value: Array) -> Any:
        alone = BinomialLogitNormal(self.loc, self.group_variance, self.doubt, self.trials)
        return alone._spread_to(value)


@dataclass(frozen=True, eq=False, repr=False)
class JointStudent(PosteriorPredictive):
    """Measurements that are sampled together. A draw scales the noise and new effects alike."""

    sharing: Any = None
    noise: float = 0.0

    def __getitem__(self, index: Any) -> Self:
        rows = super().__getitem__(index)
        return dataclasses.replace(rows, sharing=self.sharing[index], noise=self.noise)

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        random = Randomness(key, self.draws)
        effects, doubt = self.sharing.draw(random, sample_shape)
        scatter = effects + self.noise**0.5 * random.normal(effects.shape)
        inflations = self.aleatoric_variance / (self.sharing.variances()[0] + self.noise)
        inflation = namespaces(scatter)[0].asarray(inflations)[random.index(_DRAWS, sample_shape)]
        return self.mean() + doubt + inflation**0.5 * scatter


def student(mean: Array, sharing: Sharing, noise: float, df: Array) -> JointStudent:
    """A mixture over the mean, and over an aleatoric variance known to `df` degrees of freedom."""
    between, epistemic = sharing.variances()
    ranks = (np.arange(_DRAWS) + 0.5) / _DRAWS
    normal = scipy.stats.norm.ppf(ranks)
    draws = mean + np.sqrt(epistemic) * (normal / normal.std())[:, None]
    # Chi-square quantiles are slow, so rows whose df agree to 1% share them.
    log_df, which = np.unique(np.log(np.maximum(df, _LEAST_DF)).round(2), return_inverse=True)
    shuffled = ranks[np.arange(_DRAWS) * _SHUFFLE % _DRAWS]
    inflation = np.exp(log_df) / scipy.stats.chi2.ppf(shuffled[:, None], np.exp(log_df))
    return JointStudent(
        draws, (between + noise) * inflation[:, which], sharing=sharing, noise=noise
    )

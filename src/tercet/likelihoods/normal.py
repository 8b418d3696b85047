"""Gaussian noise."""

from dataclasses import dataclass

from tercet.likelihoods.base import Likelihood
from tercet.predictive import Gaussian
from tercet.predictive.numerics import Array, namespaces


@dataclass(frozen=True)
class Normal(Likelihood):
    """y ~ N(mean, variance): the default."""

    def distribution(self, mean: Array, variance: Array, shape: Array | None) -> Gaussian:
        return Gaussian(mean, namespaces(variance)[0].sqrt(variance))

"""Gaussian noise."""

from dataclasses import dataclass

from tercet.likelihoods.base import Likelihood, Outputs
from tercet.likelihoods.quick_score import is_sampled, score_by, score_of_parts
from tercet.predictive import Gaussian
from tercet.predictive.numerics import Array, namespaces
from tercet.predictive.observation import Observation


@dataclass(frozen=True)
class Normal(Likelihood):
    """y ~ N(mean, variance): the default."""

    def distribution(self, mean: Array, variance: Array, shape: Array | None) -> Gaussian:
        return Gaussian(mean, namespaces(variance)[0].sqrt(variance))

    def log_score(self, outputs: Outputs, seen: Observation) -> Array:
        has_stretches = seen.side is not None or seen.width is not None
        if type(self) is Normal and has_stretches and is_sampled(outputs):
            return score_by(_score_and_slopes, outputs, seen)
        return super().log_score(outputs, seen)


def _score_and_slopes(outputs: Outputs, seen: Observation) -> tuple[Array, Outputs]:
    mean, variance, _ = outputs
    sd = namespaces(variance)[0].sqrt(variance)
    score, slopes = score_of_parts(1.0, mean[None], sd[None], seen)
    return score, Outputs(slopes.by_centre[0] / sd, slopes.by_log_sd[0] / (2 * variance))

"""What unseen rows say of an ensemble: its members' weights, and the size of its error bars."""

import math
from typing import NamedTuple, Self

import jax
import numpy as np
from scipy import optimize, special, stats

from tercet.ensemble.stacking import stack
from tercet.inference.posteriors import FinitePosterior, by_draw, pooled_predictive
from tercet.likelihoods import Likelihood, Outputs
from tercet.predictive.observation import EXACT
from tercet.training.batch import Batch
from tercet.training.feed import live_rows

# Fewer unseen rows than this cannot be trusted to drop a member.
_TELLING_ROWS = 64
_AVERAGED_DRAWS = 8
_WILDEST_SCORE = 4.0  # so that one wild row makes no factor of its own
# The priors of the two factors' logarithms: a Student's t for the noise, and a half normal for the
# doubt. The noise was measured on every training row and is seldom far off, while short chains
# often understate the doubt. An excess that the rows cannot place therefore goes to the doubt.
_NOISE_SCALE, _NOISE_DEGREES, _DOUBT_SD = 0.07, 4, 0.5


class Recalibration(NamedTuple):
    """Factors on the noise variance, and on the variance of the draws' means."""

    noise: float = 1.0
    doubt: float = 1.0

    @classmethod
    def of(cls, noise: Likelihood, rows: Batch, draws: Outputs) -> Self:
        """The factors for unseen `rows`, whose targets are `(rows, outputs)`.

        `draws` have their draws first. Each row counts once, since its outputs may err together.
        The doubt never shrinks. The rows seldom pin it down, so its factor is the posterior's
        average, which leans wide where they say little.
        """
        weight = rows.sample_weight / rows.sample_weight[rows.sample_weight > 0].mean()
        weight = weight / weight.shape[1]

        def loss(logs: np.ndarray) -> float:
            scaled = cls(*np.exp(logs)).applied(draws)
            scores = rows.observation.log_score(pooled_predictive(noise, scaled))
            prior = stats.t.logpdf(logs[0] / _NOISE_SCALE, _NOISE_DEGREES)
            prior += stats.norm.logpdf(logs[1] / _DOUBT_SD)
            return -float(prior + np.sum(weight * np.where(weight > 0, scores, 0)))

        bounds = [(None, None), (0, None)]
        best = optimize.minimize(loss, np.zeros(2), bounds=bounds, options={"ftol": 1e-5})
        log_noise, likeliest = best.x
        grid = np.linspace(max(0, likeliest - 2 * _DOUBT_SD), likeliest + 2 * _DOUBT_SD, 9)
        chances = special.softmax([-loss(np.array([log_noise, each])) for each in grid])
        return cls(math.exp(log_noise), math.exp(chances @ grid))

    def applied(self, draws: Outputs) -> Outputs:
        if self.noise == self.doubt == 1:
            return draws
        centre = draws.mean.mean(axis=0, dtype=float)
        mean = centre + np.sqrt(self.doubt) * (draws.mean - centre)
        return draws._replace(mean=mean, variance=self.noise * draws.variance)


def member_shares(noise: Likelihood, rows: Batch, members: list[Outputs]) -> np.ndarray:
    """Stacking weights, by each member's average log score over a row's outputs."""
    weight = rows.sample_weight
    scores = [rows.observation.log_score(pooled_predictive(noise, each)) for each in members]
    by_row = np.sum(np.where(weight > 0, scores, 0) * weight, axis=-1) / weight.sum(axis=1)
    trust = min(1, len(weight) / _TELLING_ROWS)
    return trust * stack(by_row, weight.mean(axis=1)) + (1 - trust) / len(members)


def noise_scores(rows: Batch, members: list[FinitePosterior]) -> np.ndarray:
    """`(rows, outputs)`: residuals in sds of the noise, and 0 where a target is not known."""
    moments = [draws.thinned(_AVERAGED_DRAWS).moments(rows.inputs) for draws in members]
    mean, variance = np.mean([np.broadcast_arrays(*each) for each in moments], (0, 2), float)
    is_known = rows.sample_weight > 0
    if rows.censored is not None:
        is_known &= rows.censored == EXACT
    scores = np.clip((rows.targets - mean) / np.sqrt(variance), -_WILDEST_SCORE, _WILDEST_SCORE)
    return np.where(is_known, scores, 0)[live_rows(is_known)].reshape(-1, mean[0].size)


def as_table(rows: Batch, members: list[Outputs]) -> tuple[Batch, list[Outputs]]:
    """From `FinitePosterior.by_row`'s layout to targets `(rows, outputs)`, with draws first."""
    rank, live = rows.targets.ndim, live_rows(rows.sample_weight)

    def flat(array: np.ndarray) -> np.ndarray:
        return array.reshape(len(array), -1, *array.shape[rank:])[live]

    rows, members = jax.tree.map(flat, (rows, members))
    return rows, [by_draw(each) for each in members]

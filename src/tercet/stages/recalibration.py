"""What unseen rows say of an ensemble: its members' weights, and the size of its error bars."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import numpy as np
from scipy import optimize, stats

from tercet.ensemble.stacking import stack
from tercet.inference.posteriors import FinitePosterior, by_draw, pooled_predictive
from tercet.likelihoods import Likelihood, Outputs
from tercet.predictive.observation import EXACT
from tercet.predictive.shared_noise import correlated
from tercet.training.batch import Batch
from tercet.training.feed import live_rows

# Fewer unseen rows than this cannot be trusted to drop a member.
_TELLING_ROWS = 64
_AVERAGED_DRAWS = 8
_WILDEST_SCORE = 4.0  # so that one wild row makes no factor of its own
# The priors of the factors' logarithms: a Student's t for the noise, and a half normal for the
# doubt. The noise was measured on every training row and is seldom far off, while short chains
# often understate the doubt. An excess that the rows cannot place therefore goes to the doubt.
_NOISE_SCALE, _NOISE_DEGREES, _DOUBT_SD = 0.07, 4, 0.5
# The log of the disagreement has a normal prior around that of `_few_members_factor`. It is narrow,
# since rows cannot tell an error that the members have in common from noise.
_DISAGREEMENT_SD = 0.25


class Recalibration(NamedTuple):
    """Factors on three variances.

    Attributes:
        noise: On the noise's.
        doubt: On that of the draws' means.
        disagreement: A further one on that of the members' averages.
    """

    noise: float = 1.0
    doubt: float = 1.0
    disagreement: float = 1.0

    @classmethod
    def of(cls, noise: Likelihood, rows: Batch, draws: Outputs, counts: Sequence[int]) -> Self:
        """The likeliest factors for unseen `rows`, whose targets are `(rows, outputs)`.

        `draws` have their draws first, with `counts` of each member's in turn. Each row counts
        once, since its outputs may err together. The doubt never shrinks.
        """
        weight = rows.sample_weight / rows.sample_weight[rows.sample_weight > 0].mean()
        weight = weight / weight.shape[1]
        expected = np.log([1, 1, _few_members_factor(sum(count > 0 for count in counts))])

        def loss(logs: np.ndarray) -> float:
            scaled = cls(*np.exp(logs)).applied(draws, counts)
            scores = rows.observation.log_score(pooled_predictive(noise, scaled))
            prior = stats.t.logpdf(logs[0] / _NOISE_SCALE, _NOISE_DEGREES)
            prior += stats.norm.logpdf((logs - expected)[1:] / [_DOUBT_SD, _DISAGREEMENT_SD]).sum()
            return -float(prior + np.sum(weight * np.where(weight > 0, scores, 0)))

        bounds = [(None, None), (0, None), (0, None)]
        best = optimize.minimize(loss, expected, bounds=bounds, options={"ftol": 1e-5})
        return cls(*np.exp(best.x).tolist())

    def applied(self, draws: Outputs, counts: Sequence[int]) -> Outputs:
        if self == Recalibration():
            return draws
        centre = draws.mean.mean(axis=0, dtype=float)
        offsets = draws.mean - centre
        if self.disagreement != 1:
            offsets += (np.sqrt(self.disagreement) - 1) * _member_averages(offsets, counts)
        mean = centre + np.sqrt(self.doubt) * offsets
        return draws._replace(mean=mean, variance=self.noise * draws.variance)


def _few_members_factor(count: int) -> float:
    """How far the variance of a few members understates where another one might fall.

    Around the average of m members, whose variance is v when divided by m, that one has a Student's
    t of m - 1 degrees of freedom and a squared scale of v (m + 1) / (m - 1). The factor gives a
    normal distribution the same quartiles: it is 2.9 for three members, and 1.8 for five.
    """
    if count < 2:
        return 1.0
    widening = stats.t.ppf(0.75, count - 1) / stats.norm.ppf(0.75)
    return float(widening**2 * (count + 1) / (count - 1))


def _member_averages(draws: np.ndarray, counts: Sequence[int]) -> np.ndarray:
    """For each draw, the average of its own member's."""
    members = [each for each in np.split(draws, np.cumsum(counts)[:-1]) if len(each)]
    return np.concatenate([np.broadcast_to(each.mean(axis=0), each.shape) for each in members])


def share_between(members: list[Outputs]) -> float:
    """The share of the draws' variance that lies between the members, in a typical prediction."""
    means = np.stack([each.mean for each in members]).astype(float)
    return float(np.median(means.mean(axis=1).var(axis=0) / (means.var(axis=(0, 1)) + 1e-300)))


def squared_error(rows: Batch, members: list[Outputs]) -> float:
    """That of the members' average, with each output in units of its noise."""
    mean, variance = np.mean([np.broadcast_arrays(*each[:2]) for each in members], (0, 2), float)
    unit = np.average(variance, 0, rows.sample_weight + 1e-300)
    return float(np.average((rows.targets - mean) ** 2 / unit, weights=rows.sample_weight))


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


def with_shared_doubt(draws: Outputs, loadings: np.ndarray | None) -> Outputs:
    """One member's draws, corrected for noise that a row's outputs share.

    Its likelihood took a curve's 20 points for 20 independent readings. Where each output is a
    regression on the same inputs, their errors really have the correlation of their noise. So the
    draws' offsets, in sds of the noise, are given that correlation.
    """
    if loadings is None:
        return draws
    centre, count = draws.mean.mean(axis=0, dtype=float), len(loadings)
    sd = np.sqrt(np.broadcast_to(draws.variance, draws.mean.shape).mean(axis=0, dtype=float))
    scores = ((draws.mean - centre) / sd).reshape(-1, loadings[0].size)
    offsets = correlated(scores, loadings.reshape(count, -1)).reshape(draws.mean.shape)
    return draws._replace(mean=centre + sd * offsets)


def as_table(rows: Batch, members: list[Outputs]) -> tuple[Batch, list[Outputs]]:
    """From `FinitePosterior.by_row`'s layout to targets `(rows, outputs)`, with draws first."""
    rank, live = rows.targets.ndim, live_rows(rows.sample_weight)

    def flat(array: np.ndarray) -> np.ndarray:
        return array.reshape(len(array), -1, *array.shape[rank:])[live]

    rows, members = jax.tree.map(flat, (rows, members))
    return rows, [by_draw(each) for each in members]

"""Weigh members by how well they predict training rows that they did not learn from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax, logsumexp, ndtr, ndtri

from tercet.predictive import Gaussian
from tercet.training.batch import Batch

# Stopping short of the optimum keeps members that fit about equally well. The rows cannot tell them
# apart, and their disagreement is the error bar away from the data.
_STACKING_STEPS = 10
_UNMIXED_ESS = 6


@dataclass(frozen=True)
class Evidence:
    """One member's log density and cdf at each row's target, had the row been unseen.

    Attributes:
        optimism: How much higher each log density is for having seen the row.
    """

    log_density: np.ndarray
    cdf: np.ndarray
    optimism: np.ndarray

    @classmethod
    def of(
        cls, means: np.ndarray, variances: np.ndarray, rows: Batch, power: np.ndarray, ess: float
    ) -> Self:
        """From draws shaped `(draws, rows)`, whose posterior holds each likelihood to `power`.

        Importance sampling takes that much of a row back out; for held-out rows it is zero. A
        chain with a small effective sample size `ess` stays in a mode that the row helped to
        choose, and this then undoes only about half of the row's pull. So it counts up to twice.
        """
        dist, y = Gaussian(means, np.sqrt(variances)), np.broadcast_to(rows.targets.T, means.shape)
        each, below = dist.log_prob(y), dist.cdf(y)
        if rows.censored is not None:
            each = np.where(rows.censored[:, 0], dist.log_survival(y), each)

        def scores(power: np.ndarray) -> np.ndarray:
            log_weights = log_softmax(-power * each, axis=0)
            cdf = (np.exp(log_weights) * below).sum(axis=0).clip(1e-12, 1 - 1e-12)
            return np.stack([logsumexp(log_weights + each, axis=0), ndtri(cdf)])

        seen = scores(np.zeros_like(power))
        log_density, probit = seen + (1 + min(1, _UNMIXED_ESS / ess)) * (scores(power) - seen)
        return cls(log_density, ndtr(probit), seen[0] - log_density)


def stack(log_densities: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Mixture weights for `(members, rows)`, by EM steps from equal weights (Yao et al., 2018)."""
    densities = np.exp(log_densities - log_densities.max(axis=0))
    shares = np.full(len(densities), 1 / len(densities))
    for _ in range(_STACKING_STEPS):
        shares = shares * (densities @ (weight / (shares @ densities))) / weight.sum()
    return shares


def apportion(shares: np.ndarray, total: int) -> np.ndarray:
    """Whole numbers in proportion to `shares` that add up to `total`, by largest remainder."""
    counts = np.floor(shares * total).astype(int)
    counts[np.argsort(counts - shares * total, kind="stable")[: total - counts.sum()]] += 1
    return counts

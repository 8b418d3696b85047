"""Weigh members by how well they predict training rows that they did not learn from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp

from tercet.predictive import Gaussian
from tercet.training.batch import Batch

# Stopping short of the optimum keeps members that fit about equally well. The rows cannot tell them
# apart, and their disagreement is the error bar away from the data.
_STACKING_STEPS = 20


@dataclass(frozen=True)
class Evidence:
    """One member's log density and cdf at each row's target, had the row been unseen."""

    log_density: np.ndarray
    cdf: np.ndarray

    @classmethod
    def of(cls, means: np.ndarray, variances: np.ndarray, rows: Batch, power: np.ndarray) -> Self:
        """From draws shaped `(draws, rows)`, whose posterior holds each likelihood to `power`.

        Importance sampling takes that much of the row back out; for held-out rows it is zero.
        """
        dist, y = Gaussian(means, np.sqrt(variances, dtype=float)), rows.targets[:, 0]
        y = np.broadcast_to(y, dist.shape)
        each = dist.log_prob(y)
        if rows.censored is not None:
            each = np.where(rows.censored[:, 0], dist.log_survival(y), each)
        log_weights = -power * each
        log_weights -= logsumexp(log_weights, axis=0)
        cdf = (np.exp(log_weights) * dist.cdf(y)).sum(axis=0)
        return cls(logsumexp(log_weights + each, axis=0), cdf)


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

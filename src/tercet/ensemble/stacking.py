"""Weigh members by how well they predict training rows that they did not learn from."""

from itertools import product
from typing import NamedTuple, Self

import numpy as np

# Stopping short of the optimum keeps members that fit about equally well. The rows cannot tell them
# apart, and their disagreement is the error bar away from the data.
_STACKING_STEPS = 10
_PAIRINGS = (1, 7, 19, 31)  # each sample is compared with those so many places on


class MixtureLoss(NamedTuple):
    """NLL + log CRPS of a mixture of members on some rows, as a function of their shares w.

    The log score hardly feels a member that gives up on its largest errors and calls them noise,
    and the CRPS hardly feels thin tails. For Gaussian errors the two terms move alike. With X_m
    and X'_m independent samples of member m (Gneiting and Raftery, 2007),

        CRPS = sum_m w_m E|X_m - y| - sum_m sum_k w_m w_k E|X_m - X'_k| / 2.

    Attributes:
        log_densities: `(members, rows)`.
        errors, spreads: Those two expectations, averaged over the rows.
    """

    log_densities: np.ndarray
    weight: np.ndarray
    errors: np.ndarray
    spreads: np.ndarray

    @classmethod
    def of(cls, log_densities: np.ndarray, misses: np.ndarray, weight: np.ndarray) -> Self:
        """`misses` are samples less the target, `(members, samples, rows)`; 0 if it is unknown."""
        share = weight / weight.sum()
        spread = np.zeros((len(misses), len(misses)))
        for places, (k, other) in product(_PAIRINGS, enumerate(misses)):
            paired = np.roll(other, places, axis=0)
            spread[k] += [abs(own - paired).mean(axis=0) @ share / len(_PAIRINGS) for own in misses]
        return cls(log_densities, weight, abs(misses).mean(axis=1) @ share, (spread + spread.T) / 2)

    def with_slope(self, shares: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss, and its gradient."""
        tiny, row_share = np.finfo(float).tiny, self.weight / self.weight.sum()
        peak = self.log_densities.max(axis=0)
        densities = np.exp(self.log_densities - peak)
        mixed = np.maximum(shares @ densities, tiny**0.5)
        crps = max(shares @ self.errors - shares @ self.spreads @ shares / 2, tiny**0.5)
        slope = (self.errors - self.spreads @ shares) / crps - densities @ (row_share / mixed)
        return float(np.log(crps) - (np.log(mixed) + peak) @ row_share), slope

    def best_shares(self) -> np.ndarray:
        """Their logarithms have a standard normal prior, which keeps equal members equal."""
        from scipy import optimize, special  # they load slowly, and predicting does without them

        rows = self.weight.sum()

        def penalised(logits: np.ndarray) -> tuple[float, np.ndarray]:
            shares = special.softmax(logits)
            loss, slope = self.with_slope(shares)
            by_logit = shares * (slope - shares @ slope)
            return loss + logits @ logits / (2 * rows), by_logit + logits / rows

        start = np.zeros(len(self.errors))
        return special.softmax(optimize.minimize(penalised, start, jac=True, method="L-BFGS-B").x)


def stack(log_densities: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Mixture weights for `(members, rows)`, by EM steps from equal weights (Yao et al., 2018):

    share_m <- share_m * weighted mean over rows i of p_mi / sum_k share_k p_ki
    """
    densities = np.exp(log_densities - log_densities.max(axis=0))
    shares = np.full(len(densities), 1 / len(densities))
    for _ in range(_STACKING_STEPS):
        shares = shares * (densities @ (weight / (shares @ densities))) / weight.sum()
    return shares


def in_turn(shares: np.ndarray, total: int) -> list[int]:
    """`total` indices, so that every first few are in proportion to `shares` (Sainte-Lague).

    >>> in_turn(np.array([0.65, 0.25, 0.1]), 5)
    [0, 1, 0, 0, 2]
    """
    quotients = shares[:, None] / (2 * np.arange(total) + 1)
    return (np.argsort(-quotients, axis=None, kind="stable")[:total] // total).tolist()


def apportion(shares: np.ndarray, total: int) -> np.ndarray:
    """Whole numbers in proportion to `shares` that add up to `total`, by largest remainder."""
    counts = np.floor(shares * total).astype(int)
    counts[np.argsort(counts - shares * total, kind="stable")[: total - counts.sum()]] += 1
    return counts

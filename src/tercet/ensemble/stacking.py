"""Weigh members by how well they predict training rows that they did not learn from."""

import numpy as np

# Stopping short of the optimum keeps members that fit about equally well. The rows cannot tell them
# apart, and their disagreement is the error bar away from the data.
_STACKING_STEPS = 10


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

"""Scores of rows as if they had not been seen, by importance sampling over the draws."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax, ndtr, ndtri, softmax

from tercet.predictive import Predictive
from tercet.predictive.numerics import log_sum_exp
from tercet.predictive.observation import Observation

_UNMIXED_ESS = 6  # a chain worth no more draws than this has stayed in one mode
_LEAST_TAIL = 1e-12  # keeps a normal score finite


@dataclass(frozen=True, kw_only=True)
class UnseenScores:
    """What one member would have said of each row's target, had the row been unseen.

    Attributes:
        log_score: As `Observation.log_score`.
        pit: `(2, rows)`: the least and the greatest probability integral transform.
        optimism: How much higher each log score is for having seen the row.
        log_ratios: `(draws, rows)`: the importance ratios behind these.
    """

    log_score: np.ndarray
    pit: np.ndarray
    optimism: np.ndarray
    log_ratios: np.ndarray

    @classmethod
    def of(cls, draws: Predictive, seen: Observation, power: np.ndarray, ess: float) -> Self:
        """From `draws`, `(draws, rows)`, of a posterior that holds each likelihood to `power`.

            p(y_i | the other rows) = sum_s w_s p_s(y_i),   w_s proportional to p_s(y_i)^-power

        For held-out rows the power is zero. A chain with a small effective sample size `ess` stays
        in a mode that the row helped to choose, and this then undoes only about half of the row's
        pull. So the correction counts up to twice.
        """
        seen = Observation(*(a if a is None else np.broadcast_to(a, draws.shape) for a in seen))
        each, (low, high) = seen.log_score(draws), seen.ends()
        top = np.where(np.isposinf(high), 1, draws.cdf(high))
        is_point = seen.side is None and seen.width is None
        bottom = top if is_point else np.where(np.isneginf(low), 0, draws.cdf(low))

        def scores(log_ratios: np.ndarray) -> np.ndarray:
            log_weights = log_softmax(log_ratios, axis=0)
            pit = (np.exp(log_weights) * [bottom, top]).sum(axis=1)
            normal_scores = ndtri(pit.clip(_LEAST_TAIL, 1 - _LEAST_TAIL))
            return np.vstack([log_sum_exp(log_weights + each, 0), normal_scores])

        log_ratios, as_fitted = -power * each, scores(np.zeros_like(each))
        unseen = as_fitted + (1 + min(1, _UNMIXED_ESS / ess)) * (scores(log_ratios) - as_fitted)
        return cls(
            log_score=unseen[0],
            pit=np.sort(ndtr(unseen[1:]), axis=0),
            optimism=as_fitted[0] - unseen[0],
            log_ratios=log_ratios,
        )


def pareto_k(log_ratios: np.ndarray) -> np.ndarray:
    """k-hat of each column: the shape of the ratios' tail (Vehtari et al., 2024).

    The generalised Pareto fit is Zhang and Stephens' (2009): with excesses x, the profile
    likelihood of b is n (log(-b / k) - k - 1) for k = mean log(1 - b x), and b is averaged over a
    grid by it. It is in NumPy because compiling BlackJAX's takes longer than a quick fit.
    """
    n = math.ceil(min(len(log_ratios) / 5, 3 * math.sqrt(len(log_ratios))))
    tail = np.exp(np.sort(log_ratios, axis=0)[-n - 1 :] - log_ratios.max(axis=0))
    x = np.maximum(tail[1:] - tail[0], 1e-300)
    size = 30 + int(math.sqrt(n))
    grid = 1 - np.sqrt(size / (np.arange(1, size + 1) - 0.5))
    with np.errstate(all="ignore"):  # ratios that are all equal have no tail
        b = 1 / x[-1] + grid[:, None] / (3 * x[int(n / 4 + 0.5) - 1])
        k = np.stack([np.log1p(-each * x).mean(axis=0) for each in b])
        b_hat = (softmax(n * (np.log(-b / k) - k - 1), axis=0) * b).sum(axis=0)
        k_hat = np.log1p(-b_hat * x).mean(axis=0)
    return np.nan_to_num((n * k_hat + 5) / (n + 10), nan=0.0)  # a weak prior at 1/2

"""A Bayesian linear model on the same inputs: the score that the networks have to beat."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_VAGUE = 2e-6  # twice the shape and twice the rate of each precision's Gamma prior
_MOST_UPDATES, _SETTLED = 300, 1e-3
_RESOLUTION = 1e-13  # a smaller share of the largest eigenvalue is rounding error


@dataclass(frozen=True, kw_only=True)
class LinearBaseline:
    """The Gaussian posterior of the slopes, and the noise variance."""

    slopes: np.ndarray
    covariance: np.ndarray
    intercept: float
    noise: float

    @classmethod
    def fit(cls, inputs: np.ndarray, y: np.ndarray, weight: np.ndarray, floor: float) -> Self:
        """Both precisions maximise the evidence, by MacKay's (1992) updates.

        With l_j the eigenvalues of X'WX, the rows determine g = sum_j l_j / (l_j + prior / noise)
        of the slopes b, and then prior <- g / |b|^2 and noise <- (n - g) / |y - X b|^2.

        This equals scikit-learn's `BayesianRidge`, whose SVD of all the rows is far slower.
        """
        centre, level = np.average(inputs, 0, weight), np.average(y, 0, weight)
        root, count = np.sqrt(weight), weight.sum()
        inputs, y = (inputs - centre) * root[:, None], (y - level) * root
        values, axes = np.linalg.eigh(inputs.T @ inputs)
        values, pull = np.maximum(values, 0), axes.T @ (inputs.T @ y)
        pull[values <= _RESOLUTION * values.max()] = 0

        def slopes_at(ratio: float) -> np.ndarray:
            return axes @ (pull / (values + ratio))

        prior, precision = 1.0, 1 / (y @ y / count + np.finfo(float).eps)
        before = np.full(len(values), np.inf)
        for _ in range(_MOST_UPDATES):
            slopes = slopes_at(prior / precision)
            determined = np.sum(values / (values + prior / precision))
            error = np.sum((y - inputs @ slopes) ** 2)
            prior = (determined + _VAGUE) / (slopes @ slopes + _VAGUE)
            precision = (count - determined + _VAGUE) / (error + _VAGUE)
            if abs(slopes - before).sum() < _SETTLED:
                break
            before = slopes
        slopes = slopes_at(prior / precision)
        return cls(
            slopes=slopes,
            covariance=axes / (precision * values + prior) @ axes.T,
            intercept=float(level - centre @ slopes),
            # The intercept's own doubt adds one part in n to the noise.
            noise=max(float((1 + 1 / count) / precision), floor),
        )

    def mean(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.slopes + self.intercept

    def variance(self, inputs: np.ndarray) -> np.ndarray:
        """noise + x' covariance x."""
        return self.noise + np.einsum("ij,ij->i", inputs @ self.covariance, inputs)

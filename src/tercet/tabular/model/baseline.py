"""A Bayesian linear model on the same inputs: the score that the networks have to beat."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, kw_only=True)
class LinearBaseline:
    """The Gaussian posterior of the slopes, and the noise variance."""

    slopes: np.ndarray
    covariance: np.ndarray
    intercept: float
    noise: float

    @classmethod
    def fit(cls, inputs: np.ndarray, y: np.ndarray, weight: np.ndarray, floor: float) -> Self:
        from sklearn.linear_model import BayesianRidge

        ridge = BayesianRidge().fit(inputs, y, weight)
        # The intercept's own doubt adds one part in n to the noise.
        noise = max(float(1 + 1 / weight.sum()) / float(ridge.alpha_), floor)
        return cls(
            slopes=ridge.coef_,
            covariance=ridge.sigma_,
            intercept=float(ridge.intercept_),
            noise=noise,
        )

    def mean(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.slopes + self.intercept

    def variance(self, inputs: np.ndarray) -> np.ndarray:
        """noise + x' covariance x."""
        return self.noise + np.einsum("ij,ij->i", inputs @ self.covariance, inputs)

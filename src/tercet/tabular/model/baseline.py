"""A Bayesian linear model on the same inputs: the score that the networks have to beat."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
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
        noise = max(float(1 + 1 / weight.sum()) / float(ridge.alpha_), floor)
        return cls(ridge.coef_, ridge.sigma_, float(ridge.intercept_), noise)

    def moments(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The predictive mean and total variance, as a single draw."""
        doubt = np.einsum("ij,ij->i", inputs @ self.covariance, inputs)
        return (inputs @ self.slopes + self.intercept)[None], (self.noise + doubt)[None]

"""The posterior density of a Gaussian process's hyperparameters, with the function integrated out.

A position holds the logarithms of a length for each input, and then of the smooth, rough, line and
noise variances of `member.py`. With C = K + diag(noise / weight) and a = C^-1 z,

    log p(z | position) = -z.a / 2 - log det C / 2 + sum_i (1 - weight_i) log(noise) / 2,
    its derivative      = trace((a a' - C^-1) dC) / 2   (Rasmussen and Williams, 2006, eq. 5.9).

The last term makes a weight the power of its row's likelihood, as it is for the networks. A
reading's known variance adds to the noise: its own in C, and their average in that last term.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from tercet.terms.process.member import Correlations

LEVEL_VARIANCE = 1.0  # the target's own
_JITTER = 1e-12  # of the prior variance: less noise would be lost in rounding
# The prior is log-normal. Rows lie sqrt(2 inputs) apart, so the usual length grows as that root
# (Hvarfner et al., 2024). The lengths' logarithms have one part in common, and one of their own.
_USUAL_LENGTH, _COMMON_LENGTH_SD, _OWN_LENGTH_SD = 1.0, 0.7, 1.0
# Smooth, rough, line and noise. Each can all but vanish: a simulator has only the first.
_USUAL_VARIANCES, _LOG_VARIANCE_SDS = (0.5, 0.3, 0.1, 0.03), (2.0, 2.5, 2.0, 3.0)


class Hyperparameters(NamedTuple):
    lengths: np.ndarray
    smooth: float
    rough: float
    line: float
    noise: float


@dataclass(frozen=True, kw_only=True)
class Design:
    """The rows, apart from their targets.

    Attributes:
        missing_weight: The sum of 1 - weight, over the rows whose likelihood is a density.
        floor: The least noise variance.
        known: The variance of each reading's known error.
    """

    inputs: np.ndarray
    weight: np.ndarray
    missing_weight: float
    floor: float
    known: np.ndarray | float = 0.0

    @cached_property
    def products(self) -> np.ndarray:
        return self.inputs @ self.inputs.T

    @cached_property
    def prior_mean(self) -> np.ndarray:
        width = self.inputs.shape[1]
        variances = np.divide(_USUAL_VARIANCES, [1, 1, width, 1])
        return np.log(np.r_[np.full(width, _USUAL_LENGTH * width**0.5), variances])

    @cached_property
    def prior_precision(self) -> np.ndarray:
        width = self.inputs.shape[1]
        covariance = np.diag(np.r_[np.full(width, _OWN_LENGTH_SD), _LOG_VARIANCE_SDS] ** 2)
        covariance[:width, :width] += _COMMON_LENGTH_SD**2
        return np.linalg.inv(covariance)


class Covariance:
    """C at one position, and its inverse, `precision`. Raises `LinAlgError` if it has none."""

    def __init__(self, design: Design, position: np.ndarray, temperature: float = 1.0) -> None:
        self.design, self.position = design, position
        lengths, (smooth, rough, line, self._own_noise) = (
            np.exp(position[:-4]),
            np.exp(position[-4:]),
        )
        noise = self._own_noise + design.floor + _JITTER * (smooth + rough + LEVEL_VARIANCE)
        self.hyperparameters = Hyperparameters(lengths, smooth, rough, line, noise)
        self.row_noise = (noise + design.known) / (temperature * design.weight)
        self._learnt_noise = noise / (temperature * design.weight)
        self._scaled = design.inputs / lengths
        near = Correlations.between(self._scaled, self._scaled)
        self._parts = smooth * near.smooth, rough * near.rough, line * design.products
        self._slope = rough * near.rough_slope - self._parts[0] / 2  # of k, in r^2
        self.matrix = sum(self._parts, np.diag(self.row_noise)) + LEVEL_VARIANCE
        self._root, failed = lapack.dpotrf(self.matrix.T, lower=True)
        if failed:
            raise np.linalg.LinAlgError("the covariance is not positive definite")
        inverse_root = lapack.dtrtri(self._root, lower=True)[0]
        self.precision = inverse_root.T @ inverse_root

    def solve(self, values: np.ndarray) -> np.ndarray:
        """C^-1 values, with more digits than a product with `precision` keeps."""
        return lapack.dpotrs(self._root, values, lower=True)[0]

    def log_posterior(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        """Up to a constant, and its gradient."""
        design, noise, a = self.design, self.hyperparameters.noise, self.solve(z)
        offset, missing_weight = self.position - design.prior_mean, design.missing_weight
        pull = design.prior_precision @ offset
        usual_noise = noise + np.mean(design.known)
        value = (missing_weight * np.log(usual_noise) - z @ a - offset @ pull) / 2
        value -= np.log(self._root.diagonal()).sum()

        excess = np.outer(a, a) - self.precision
        # d r^2 / d log length_j = -2 (u_j - u'_j)^2, and the square is expanded into products.
        u, tension = self._scaled, excess * self._slope
        by_length = 2 * ((u * (tension @ u)).sum(axis=0) - tension.sum(axis=0) @ u**2)
        by_variance = [np.vdot(excess, part) / 2 for part in self._parts]
        by_noise = excess.diagonal() @ self._learnt_noise + missing_weight * (noise / usual_noise)
        by_noise = by_noise * self._own_noise / noise
        return value, np.concatenate([by_length, by_variance, [by_noise / 2]]) - pull

    def information(self, z: np.ndarray) -> np.ndarray:
        """The posterior's curvature, by the average information (Gilmour et al., 1995):

        (dC_j a)' C^-1 (dC_k a) / 2, plus the prior's precision.
        """
        a = self.solve(z)
        by_length = [-2 * (self._slope * (u[:, None] - u) ** 2) @ a for u in self._scaled.T]
        by_noise = self._own_noise / self.design.weight * a
        moved = np.column_stack([*by_length, *(part @ a for part in self._parts), by_noise])
        return moved.T @ self.solve(moved) / 2 + self.design.prior_precision

    def left_out_doubt(self) -> np.ndarray:
        """The variance of the function at each row, given the others (their eq. 5.12)."""
        return np.maximum(1 / self.precision.diagonal() - self.row_noise, 0)

"""From the standardised model that is fitted to the parameters in the user's units."""

import functools
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from tercet.errors import TercetError
from tercet.latent.effects.covariance import Intercepts, Slopes, entries
from tercet.latent.variational.fit import Reporting
from tercet.predictive.numerics import Array


def name_parameters(fixed: list[str], varying: list[str], has_noise: bool) -> tuple[Array, Array]:
    """The names, in the order of `theta`, and which of them are variances."""
    variances = ["group_variance", *(f"slope_variance[{name}]" for name in varying[1:])]
    pairs = entries(len(varying))[len(varying) :]
    covariances = [f"covariance[{varying[b]}, {varying[a]}]" for a, b in pairs]
    noise = ["noise_variance"] if has_noise else []
    names = [*fixed, *variances, *covariances, *noise]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise TercetError(f"{repeated[0]!r} names a parameter already; rename or drop that column")
    return np.array(names), np.isin(names, variances + noise)


@dataclass(frozen=True, eq=False)
class Parameters(Reporting):
    """`theta` is the coefficients, then the effects' covariance, then any log noise variance.

    The model was fitted to (y - x @ centre) / scale, with the columns x = X @ basis and
    w = X[:, varying] @ effect_basis.
    """

    covariance: Intercepts | Slopes
    varying: Array
    basis: Array
    effect_basis: Array
    centre: Array
    scale: float

    @property
    def fixed(self) -> slice:
        return slice(0, len(self.basis))

    @property
    def between(self) -> slice:
        return slice(self.fixed.stop, self.fixed.stop + len(self.readouts))

    @property
    def noise(self) -> slice:
        return slice(self.between.stop, None)

    @functools.cached_property
    def readouts(self) -> Array:
        """For each variance and covariance, the matrix B for which it is sum(B * S)."""
        rows = self.scale * self.effect_basis
        return np.stack([np.outer(rows[a], rows[b]) for a, b in entries(len(rows))])

    def values(self, theta: Array) -> Array:
        coefficients = self.basis @ (self.centre + self.scale * theta[self.fixed])
        between = np.tensordot(self.readouts, self.covariance.matrix(theta[self.between])[0])
        return np.concatenate([coefficients, between, self.scale**2 * np.exp(theta[self.noise])])

    def jacobian(self, theta: Array) -> Array:
        between = np.tensordot(self.readouts, self.covariance.matrix(theta[self.between])[1])
        noise = np.diag(self.values(theta)[self.noise])
        return scipy.linalg.block_diag(self.scale * self.basis, between, noise)

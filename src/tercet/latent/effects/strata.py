"""Errors that trust the model, with the degrees of freedom of an analysis of variance.

With rows scaled by the roots of their working weights, group i has the covariance
V_i = I + w_i S w_i'. Its rows split into two strata: the span of w_i = U_i R_i, where the
covariance is I + R_i S R_i', and the rest, where it is I. So does the information about the
coefficients, A = sum x_i' inv(V_i) x_i = A_between + A_within.

Maximum likelihood divides each stratum's sum of squares by its size n, though the coefficients
leave only df of that. Scaling each stratum by n / df gives, on balanced Gaussian data, the exact
t, chi-square and F intervals.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.stats

from tercet.latent.effects.covariance import indicators
from tercet.latent.effects.groups import Projection
from tercet.latent.variational.group_data import Grouped
from tercet.latent.variational.sandwich import inverse
from tercet.predictive.numerics import Array


@dataclass(frozen=True)
class Stratum:
    size: float
    df: float

    @property
    def inflation(self) -> float:
        return self.size / self.df

    @property
    def error_inflation(self) -> float:
        """The standard error of the unbiased variance, over what Fisher's information gives.

        For a sum of squares Q ~ v chi2(df), the information treats v_ml = Q / size as if it had
        `size` degrees of freedom, with the error v_ml sqrt(2 / size). The unbiased v = Q / df is
        (size / df) v_ml, and has the error v sqrt(2 / df). The ratio is (size / df)^(3/2).
        """
        return float(self.inflation**1.5)


KNOWN = Stratum(size=1e9, df=1e9)  # a variance that is given, as that of a count is by its mean


class Strata:
    """The two strata of a fitted model, and what they say of its errors.

    Attributes:
        between, within: their sizes and degrees of freedom.
        parts: each one's share of the coefficients' covariance, inflated.
        unbiased: S after the inflation of its stratum, much as REML would estimate it.
    """

    def __init__(self, data: Grouped, weights: Array, covariance: Array, has_noise: bool) -> None:
        scaling = np.sqrt(weights)[:, None]
        projection = Projection(scaling * data.rows["w"], data.groups)
        root, seen, size = projection.root, projection.seen, len(covariance)
        x_between, x_within = projection.split(scaling * data.rows["x"])
        precision = np.linalg.inv(np.eye(size) + root @ covariance @ root.mT) * seen[:, None, :]
        informations = [np.tensordot(x_between, precision @ x_between, ([0, 1], [0, 1]))]
        informations.append(x_within.T @ x_within)
        bread = inverse(-sum(informations))

        # The share of the groups that the coefficients use up, for the effect that loses most.
        across = root.mT @ precision @ x_between
        used = (across @ bread @ across.mT).sum(axis=0)
        available = (root.mT @ precision @ root).sum(axis=0)
        share = scipy.linalg.eigvalsh(used, available)[-1]
        self.between = Stratum(len(root), max(len(root) * (1 - share), 1.0))
        total = np.linalg.inv(available / len(root))  # S plus the noise of a typical group's effect
        self.unbiased = covariance + (self.between.inflation - 1) * total
        rows = len(weights) - seen.sum()
        df = max(rows - np.sum(bread * informations[1]), 1.0)
        self.within = Stratum(rows, df) if has_noise else KNOWN
        self.parts = [
            stratum.inflation * bread @ information @ bread
            for stratum, information in zip((self.between, self.within), informations, strict=True)
        ]

        # Fisher's information in the entries of S and the log noise: tr(inv(V) V_j inv(V) V_k) / 2.
        ones = indicators(size)
        self._entries = np.maximum(ones, ones.swapaxes(0, 1)).T
        changes = [precision @ root @ entry @ root.mT for entry in self._entries]
        stacked = np.stack([*changes, precision] if has_noise else changes)
        fisher = np.einsum("jnab,knba->jk", stacked, stacked) / 2
        if has_noise:
            fisher[-1, -1] += rows / 2
        self._scales = inverse(-fisher)

    def error(self, readout: Array, in_log_noise: Array = 0.0) -> Array:
        """The standard error of a function with the gradient `readout` in S. Takes stacks too."""
        gradient = np.einsum("...ab,kab->...k", readout, self._entries)
        if len(self._scales) > len(self._entries):
            gradient = np.insert(gradient, len(self._entries), in_log_noise, axis=-1)
        return np.sqrt(((gradient @ self._scales) * gradient).sum(axis=-1))


class ModelErrors:
    """`Errors` for fits with too few groups for a sandwich. The coefficients come first."""

    def __init__(self, hessian: Array, strata: Strata) -> None:
        self._strata, self._fixed = strata, len(strata.parts[0])
        self.profiled = self.plain = inverse(hessian)
        self.unreplicated = np.zeros_like(hessian)
        scales = self.profiled[self._fixed :, self._fixed :]
        self.corrected = scipy.linalg.block_diag(sum(strata.parts), scales)

    def degrees_of_freedom(self, contrast: Array) -> float:
        strata, contrast = self._strata, contrast[: self._fixed]
        between, within = (contrast @ part @ contrast for part in strata.parts)
        if between + within == 0:  # of the variances alone
            return strata.between.df
        return (between + within) ** 2 / (
            between**2 / strata.between.df + within**2 / strata.within.df
        )


def variance_interval(
    estimate: float, error: float, level: float, stratum: Stratum, over: Stratum = KNOWN
) -> Array:
    """The interval of a variance of `stratum`, or of its ratio to that of the stratum `over`.

    What follows a scaled F distribution is the variance plus the noise's share, and the
    standard error tells how large that total is.

    >>> variance_interval(1.0, (2 / 10) ** 0.5, 0.95, Stratum(size=10, df=9)).round(3)
    array([0.526, 3.703])
    """
    total = max(estimate, error / np.sqrt(2 / stratum.size + 2 / over.size))
    quantiles = scipy.stats.f.ppf([(1 + level) / 2, (1 - level) / 2], stratum.df, over.df)
    ends = estimate + total * (stratum.inflation / over.inflation / quantiles - 1)
    return np.clip(ends, [0, estimate], [estimate, np.inf])

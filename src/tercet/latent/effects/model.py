"""Random-intercept regression, as a client of `VariationalEM`."""

from typing import Any

import numpy as np
import scipy.linalg

from tercet.errors import TercetError, TrainingError, require_choice, require_count
from tercet.latent.effects import outcomes
from tercet.latent.effects.design import Design, as_column, as_frame, orthonormalising
from tercet.latent.effects.families import FAMILIES, log_effect
from tercet.latent.effects.fit import RandomEffectsFit
from tercet.latent.variational.em import VariationalEM, require_enough_units
from tercet.latent.variational.fit import Reporting, announced
from tercet.latent.variational.units import Grouped, number_groups
from tercet.predictive.numerics import Array


class RandomEffects:
    """Regression in which each group of rows has its own intercept.

        link(E[y]) = intercept + X beta + offset + z[group],    z ~ N(0, group_variance)

    Args:
        family: "gaussian" (which adds `noise_variance`), "binomial" (logit link) or "poisson"
            (log link). Gaussian estimates are exactly maximum likelihood.
        max_iterations: the most Newton steps to take.

    >>> groups = np.repeat(np.arange(12), 2)
    >>> fit = RandomEffects().fit(None, groups + np.tile([-1, 1], 12), groups)
    >>> fit.params.round(2).to_dict()
    {'intercept': 5.5, 'group_variance': 10.92, 'noise_variance': 2.0}
    """

    def __init__(self, family: str = "gaussian", *, max_iterations: int = 100) -> None:
        require_choice("family", family, FAMILIES)
        require_count("max_iterations", max_iterations)
        self.family, self.max_iterations = family, max_iterations

    def __repr__(self) -> str:
        return f"RandomEffects(family={self.family!r})"

    def fit(
        self, X: Any, y: Any, groups: Any, offset: Any = None, trials: Any = None
    ) -> RandomEffectsFit:
        """Fit the model. Every argument has one entry per row, matched by position.

        Args:
            X: a DataFrame, an array or None. Text and categorical columns become contrasts with
                their first level. The intercept is added.
            y: the outcomes; for the binomial family, counts of successes.
            groups: each row's group label.
            offset: a known part of the linear predictor, such as a network's out-of-fold means,
                or the log of an exposure.
            trials: the trials behind each binomial count. One by default.
        """
        family, target = FAMILIES[self.family], as_column("y", y)
        y, rows = target.to_numpy(), len(target)
        frame, (codes, labels) = as_frame(X, rows), number_groups(groups, rows)
        given = {"offset": offset is not None, "trials": trials is not None}
        offset = as_column("offset", 0.0 if offset is None else offset, rows).to_numpy()
        trials = outcomes.read_trials(self.family, trials, rows)
        design = Design.of(frame)
        names = _distinct([*design.names(), *family.variances])
        require_enough_units(len(labels), len(names), called="groups")
        outcomes.require_replicates(self.family, codes, trials)
        matrix = design.matrix(frame)
        basis = orthonormalising(matrix, design.names())
        x = matrix @ basis

        if self.family == "gaussian":
            centre, scale, start = _gaussian_start(x, y - offset, codes)
            y, offset = (y - offset - x @ centre) / scale, np.zeros(rows)
        else:
            outcomes.require_counts(self.family, target, trials)
            extreme = outcomes.extremes(self.family, y, trials)
            outcomes.require_mixed_group(extreme, codes)
            centre, scale = np.zeros(x.shape[1]), 1.0
            start = _count_start(self.family, x, y, offset, trials)

        model = VariationalEM(
            log_effect,
            start,
            positive=family.variances,
            log_row=family.log_row,
            simulate=family.simulate,
            nodes=family.nodes,
            max_iterations=self.max_iterations,
        )
        units = Grouped({"x": x, "y": y, "offset": offset, "trials": trials}, codes)
        try:
            solution = model.solve(units, names)
        except TrainingError:
            if self.family != "gaussian":
                outcomes.refuse_separation(matrix, extreme, design.names())
            raise

        variances = len(family.variances)
        reporting = Reporting(
            names,
            logged=np.isin(names, family.variances),
            matrix=scipy.linalg.block_diag(scale * basis, np.eye(variances)),
            shift=np.append(basis @ centre, np.full(variances, 2 * np.log(scale))),
            log_jacobian=-rows * np.log(scale),
        )
        fit = RandomEffectsFit(
            *solution, reporting, False, self.family, design, labels, scale, given
        )
        return announced(fit)


def _distinct(names: list[str]) -> Array:
    repeated = [name for name in names if names.count(name) > 1]
    if repeated:
        raise TercetError(f"{repeated[0]!r} names a parameter already; rename or drop that column")
    return np.array(names)


def _gaussian_start(x: Array, y: Array, codes: Array) -> tuple[Array, float, dict[str, Any]]:
    """Least-squares coefficients, the scale of their residuals, and a start for those residuals."""
    beta = np.linalg.lstsq(x, y)[0]
    residuals, sizes = y - x @ beta, np.bincount(codes)

    def within(values: Array) -> Array:
        return values - (np.bincount(codes, values) / sizes)[codes]

    # Columns that are constant within groups leave only rounding, which must not count as signal.
    varying = np.column_stack([within(column) for column in x.T])
    directions, strength, _ = np.linalg.svd(varying, full_matrices=False)
    directions = directions[:, strength > 1e-7 * np.sqrt(len(y))]
    noise = within(residuals) - directions @ (directions.T @ within(residuals))
    if noise.std() <= 1e-7 * residuals.std() + 1e-14 * np.abs(y).max():
        raise TercetError(
            "'noise_variance' is estimated at zero: the columns and groups explain the outcome "
            "exactly, so no standard error exists"
        )
    noise_share = noise @ noise / (len(y) - len(sizes)) / residuals.var()
    start = {
        "beta": np.zeros_like(beta),
        "group_variance": max(1 - noise_share, 0.05),
        "noise_variance": noise_share,
    }
    return beta, float(residuals.std()), start


def _count_start(family: str, x: Array, y: Array, offset: Array, trials: Array) -> dict[str, Any]:
    failures = trials - y + 0.5 if family == "binomial" else 1.0
    linked = np.log((y + 0.5) / failures)
    return {"beta": np.linalg.lstsq(x, linked - offset)[0], "group_variance": 0.5}

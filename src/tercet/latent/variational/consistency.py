"""Westling and McCormick's Monte Carlo test of a variational estimator's consistency."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.stats

from tercet.errors import TercetError, require_count
from tercet.latent.variational import group_data
from tercet.latent.variational.criterion import Criterion
from tercet.predictive.numerics import Array, numpy_generator

_ROW_BUDGET = 2_000_000
_HESSIAN_BUDGET = 20_000_000


@dataclass(frozen=True, eq=False, repr=False)
class ConsistencyTest:
    """Whether the criterion's expected gradient is zero when the fitted model is true.

    Attributes:
        statistic: Hotelling's T-squared for the mean simulated gradient.
        p_value: small when the estimator is inconsistent.
        n_simulations: the number of simulated groups.
        table: per parameter, the first-order `bias`; that bias in standard errors, `bias_in_se`,
            with its `monte_carlo_error`; and the `p_value` of a t-test that it is zero.
    """

    statistic: float
    p_value: float
    n_simulations: int
    table: pd.DataFrame

    @property
    def passed(self) -> bool:
        """No inconsistency was found at the 5% level. That is necessary, not sufficient."""
        return self.p_value >= 0.05

    def __repr__(self) -> str:
        worst = self.table["bias_in_se"].abs()
        verdict = (
            "No inconsistency found"
            if self.passed
            else f"Inconsistent: {worst.idxmax()} is off by {worst.max():.2f} standard errors"
        )
        return (
            f"{verdict} (p = {self.p_value:.3g}, {self.n_simulations:,} simulated groups).\n"
            + self.table.to_string(float_format="{:.3g}".format)
        )


def simulated_criterion(
    criterion: Criterion, theta: Array, seed: int, size: int | None
) -> Criterion:
    """The criterion on `size` fresh groups, drawn at `theta` with the covariates of real ones."""
    model, least = criterion.model, len(theta) + 2
    if model.simulate is None:
        raise TercetError(
            "the consistency test draws fresh groups: pass simulate(rng, params, data) to "
            "VariationalEM"
        )
    if size is None:
        # The bias is measured to sqrt(groups / size) standard errors.
        affordable = min(
            _ROW_BUDGET * criterion.count // criterion.entries, _HESSIAN_BUDGET // least**2
        )
        size = max(min(max(10_000, 25 * criterion.count), affordable), 200, 2 * least)
    require_count("n_simulations", size, least)
    rng = numpy_generator(seed)
    templates = group_data.resample(criterion.data, rng.integers(criterion.count, size=size))
    fresh = model.simulate(rng, model.layout.unpack(theta.copy(), np), templates)
    return Criterion(model, group_data.checked(fresh))


def judge(scores: Array, hessian: Array, jacobian: Array, bse: pd.Series) -> ConsistencyTest:
    """Test simulated `scores` for a zero mean; `hessian` is the mean of their Hessians."""
    # Each group's pull on the estimate. T-squared is the same for these as for the scores.
    pulls = -np.linalg.solve(hessian, scores.T).T
    spread = pulls.std(axis=0, ddof=1)
    standardised = pulls[:, spread > 0] / spread[spread > 0]
    size, p = standardised.shape
    mean = standardised.mean(axis=0)
    statistic = size * mean @ np.linalg.solve(np.atleast_2d(np.cov(standardised.T)), mean)
    p_value = scipy.stats.f.sf(statistic * (size - p) / (p * (size - 1)), p, size - p)

    reported = pd.DataFrame(pulls @ jacobian.T, columns=bse.index).loc[:, bse.notna()]
    bias, error = reported.mean(), reported.sem()
    table = {
        "bias": bias,
        "bias_in_se": bias / bse.dropna(),
        "monte_carlo_error": error / bse.dropna(),
        "p_value": 2 * scipy.stats.t.sf((bias / error).abs(), size - 1),
    }
    return ConsistencyTest(float(statistic), float(p_value), size, pd.DataFrame(table))

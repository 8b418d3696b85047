"""Two checks for variational fits (Yao et al. 2018): is the centre biased, and is q close?"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special, stats

from tercet.checks.display import axis, plain_legend
from tercet.errors import TercetError, require_level

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEWEST_RATIOS = 25
_PRIOR_K, _PRIOR_DRAWS = 0.5, 10  # PSIS steadies k-hat as if so many more draws had shown this


@dataclass(frozen=True, eq=False, repr=False)
class VSBC:
    """The result of `vsbc`. `table` has each quantity's `walk`, `p_value` and `verdict`."""

    probabilities: pd.DataFrame
    table: pd.DataFrame

    @property
    def passed(self) -> bool:
        return bool(self.table["passed"].all())

    def __repr__(self) -> str:
        outcome = "passed" if self.passed else "failed"
        table = self.table.to_string(index=False, float_format="{:.3g}".format)
        return f"VSBC {outcome} on {len(self.probabilities)} simulations\n{table}"

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each quantity's histogram, which should be symmetric about one half."""
        ax = axis(ax)
        for name, column in self.probabilities.items():
            ax.stairs(*np.histogram(column, 20, (0, 1)), label=str(name))
        ax.set(xlabel="fitted probability below the truth", ylabel="simulations")
        plain_legend(ax)
        return ax


def vsbc(probabilities: Any, *, alpha: float = 0.05) -> VSBC:
    """Test whether a fit's centre is biased on average. It cannot see a wrong width.

    p = q(T < true T) must be distributed like 1 - p. Yao et al. compare the two by a
    Kolmogorov-Smirnov test, but they are not independent samples. Instead, the signs of p - 1/2,
    from the most extreme p inward, are summed: under symmetry that is a fair random walk, whose
    furthest reach has an exact p-value.

    Args:
        probabilities: p for each simulation, as `sbc(...).probabilities`, a mapping from
            names to arrays, or one array.
    """
    require_level("alpha", alpha)
    named = isinstance(probabilities, Mapping | pd.DataFrame)
    frame = pd.DataFrame(probabilities if named else np.asarray(probabilities), dtype=float)
    if frame.empty or not ((frame >= 0) & (frame <= 1)).all(axis=None):
        raise TercetError("probabilities must be one or more numbers between 0 and 1")
    rows = []
    for name, column in frame.items():
        offset = (column.to_numpy() - 0.5).round(12)
        offset = offset[offset != 0]
        walk = np.r_[0, np.sign(offset[np.argsort(-abs(offset), kind="stable")]).cumsum()]
        furthest = int(walk[abs(walk).argmax()])
        p_value = walk_reaches(abs(furthest), len(offset))
        passed = p_value > alpha / frame.shape[1]
        verdict = "unbiased" if passed else "biased low" if furthest > 0 else "biased high"
        rows.append((name, passed, verdict, abs(furthest), p_value))
    columns = ["quantity", "passed", "verdict", "walk", "p_value"]
    return VSBC(frame, pd.DataFrame(rows, columns=columns))


def walk_reaches(distance: int, steps: int) -> float:
    """The chance that a fair walk gets `distance` from its start, by repeated reflection.

    >>> walk_reaches(2, 2)
    0.5
    """
    if distance <= 1:
        return 1.0
    ups = (steps + np.arange(distance, steps + 1, 2 * distance)) / 2
    hits = stats.binom.sf(np.ceil(ups) - 1, steps, 0.5) + stats.binom.sf(np.floor(ups), steps, 0.5)
    return min(1.0, float(2 * (hits[0::2].sum() - hits[1::2].sum())))


@dataclass(frozen=True, eq=False, repr=False)
class PSIS:
    """The result of `psis`: the tail index, and smoothed log weights that sum to one."""

    k_hat: float
    log_weights: np.ndarray

    @property
    def limit(self) -> float:
        """The k-hat above which this many draws cannot be reweighted reliably."""
        return min(0.7, 1 - 1 / math.log10(len(self.log_weights)))

    @property
    def passed(self) -> bool:
        return self.k_hat <= self.limit

    @property
    def verdict(self) -> str:
        if not self.passed:
            return "unreliable"
        return "good" if self.k_hat < 0.5 else "usable after reweighting"

    @property
    def effective_draws(self) -> float:
        return float(1 / np.exp(2 * self.log_weights).sum())

    @property
    def table(self) -> pd.DataFrame:
        names = ["k_hat", "limit", "effective_draws", "verdict"]
        return pd.DataFrame([{name: getattr(self, name) for name in names}])

    def __repr__(self) -> str:
        return (
            f"PSIS k-hat {self.k_hat:.2f} (limit {self.limit:.2f}): {self.verdict}; "
            f"{len(self.log_weights):,} draws are worth {self.effective_draws:,.0f}"
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the share of the weight that the heaviest draws carry."""
        ax, count = axis(ax), np.arange(1, len(self.log_weights) + 1)
        ax.semilogx(count, np.sort(np.exp(self.log_weights))[::-1].cumsum(), label="this fit")
        ax.semilogx(count, count / len(count), color="grey", ls="--", label="an exact fit")
        ax.set(xlabel="heaviest draws", ylabel="share of the weight")
        plain_legend(ax)
        return ax


def psis(log_ratios: Any) -> PSIS:
    """Judge an approximation q by the tail of its importance ratios.

    This is Pareto smoothed importance sampling (Vehtari et al., 2024). A generalised Pareto
    distribution is fitted to the min(S / 5, 3 sqrt(S)) largest ratios, and its quantiles replace
    them. Its shape k-hat says how many of the ratios' moments are finite: those below 1 / k.
    Under 0.5 is good. Above 0.7, or less with under 2,200 draws, reweighting cannot repair q, as
    is usual for a mean-field network. It cannot see a mode that q missed.

    Args:
        log_ratios: log prior + temperature * log likelihood - log q, `(S,)`, at independent
            draws from q and on all the data. A constant offset does not matter.
            `log_importance_ratios` gives them for a posterior stage.
    """
    ratios = np.asarray(log_ratios, dtype=np.float64)
    if ratios.ndim != 1 or len(ratios) < _FEWEST_RATIOS:
        raise TercetError(
            f"log_ratios must have shape (S,) with S >= {_FEWEST_RATIOS}; got {ratios.shape}"
        )
    if not np.isfinite(ratios.max()):
        raise TercetError(f"log_ratios must be finite or -inf; got {ratios.max()}")
    raw = special.log_softmax(ratios)
    if np.ptp(ratios) < 1e-3:  # q is exact, and the "tail" is rounding error
        return PSIS(0.0, raw)
    size = math.ceil(min(len(ratios) / 5, 3 * math.sqrt(len(ratios))))
    cut, *tail = np.argsort(ratios, kind="stable")[-size - 1 :]
    smoothed = ratios - ratios.max()
    threshold = np.exp(smoothed[cut])
    with np.errstate(all="ignore"):
        k_hat, scale = _generalised_pareto(np.exp(smoothed[tail]) - threshold)
    if not np.isfinite(k_hat):  # a few draws carry so much that the rest of the tail underflows
        return PSIS(math.inf, raw)
    quantiles = stats.genpareto.ppf((np.arange(size) + 0.5) / size, k_hat, threshold, scale)
    smoothed[tail] = np.log(np.minimum(quantiles, 1))  # none above the largest raw ratio
    return PSIS(k_hat, special.log_softmax(smoothed))


def _generalised_pareto(excess: np.ndarray) -> tuple[float, float]:
    """The shape k and the scale, from a sorted sample, by the rule of Zhang and Stephens (2009).

    Given b = -k / scale, the best k is mean(log(1 - b x)), and the log likelihood is then
    n (log(-b / k) - k - 1). Their grid of b is averaged with the likelihoods as weights.
    """
    count, points = len(excess), 30 + math.isqrt(len(excess))
    spread = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    grid = 1 / excess[-1] + spread / (3 * excess[int(count / 4 + 0.5) - 1])
    shapes = np.log1p(-np.outer(grid, excess)).mean(axis=1)
    b = grid @ special.softmax(count * (np.log(-grid / shapes) - shapes - 1))
    k = np.log1p(-b * excess).mean()
    return float((count * k + _PRIOR_DRAWS * _PRIOR_K) / (count + _PRIOR_DRAWS)), float(-k / b)

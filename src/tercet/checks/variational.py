"""Two checks for variational fits (Yao et al. 2018): is the centre biased, and is q close?"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd
from scipy import special, stats

from tercet.checks.display import axis, plain_legend
from tercet.errors import TercetError, require_level

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEWEST_RATIOS = 25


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
    """Test whether a fit's centre is biased on average. It is blind to a wrong width.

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
    """Judge an approximation q by the tail of its importance ratios, with BlackJAX's PSIS.

    Args:
        log_ratios: log prior + temperature * log likelihood - log q, `(S,)`, at independent
            draws from q and on all the data. A constant offset does not matter.
            `log_importance_ratios` gives them for a posterior stage.
    """
    from blackjax.diagnostics import psis_weights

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
    # BlackJAX rounds the tail's length, 3 sqrt(S / r_eff), down. The published rule rounds it up.
    r_eff = 9 * len(ratios) / (math.ceil(3 * math.sqrt(len(ratios))) + 0.5) ** 2
    with jax.enable_x64(True):
        smoothed, k_hat = jax.device_get(jax.jit(psis_weights, static_argnums=1)(ratios, r_eff))
    # No fit exists when a few draws carry so much that the rest of the tail underflows.
    return PSIS(float(k_hat), smoothed) if np.isfinite(k_hat) else PSIS(math.inf, raw)

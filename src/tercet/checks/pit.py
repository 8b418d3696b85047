"""Calibration on held-out rows: the probability integral transform, and coverage by level."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from tercet.checks import observations
from tercet.checks.clusters import design_effect
from tercet.checks.display import BAND, axis, plain_legend
from tercet.checks.uniformity import Uniformity, plot_uniformity
from tercet.errors import TercetError, require_level, require_positive
from tercet.predictive import Predictive
from tercet.predictive.numerics import numpy_generator
from tercet.predictive.scores import covered, pit_range
from tercet.rows import number_groups

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_BINS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """The result of `calibration`.

    Attributes:
        pit: each target's place in its predictive, between 0 and 1, shaped like `y`.
        table: for each `level`, the `coverage`, and the range (`chance_low`, `chance_high`) in
            which a calibrated model's coverage would fall. Several targets add a `target` column.
        tests: each target's test of uniformity, by name.
        rows: how many independent, equally weighted rows the evidence is worth.
        design_effect: the factor by which rows that err together have lowered `rows`.
    """

    pit: np.ndarray
    table: pd.DataFrame
    tests: dict[str, Uniformity]
    rows: int
    design_effect: float

    @property
    def passed(self) -> bool:
        """Whether every target's PIT stays inside the simultaneous band."""
        return all(test.passed for test in self.tests.values())

    @property
    def verdict(self) -> str:
        """The outcome in words: "calibrated", "too narrow", "too wide", "biased low" and so on."""
        if len(self.tests) == 1:
            return next(iter(self.tests.values())).verdict
        return "; ".join(f"{name}: {test.verdict}" for name, test in self.tests.items())

    def __repr__(self) -> str:
        outcome = "passed" if self.passed else "failed"
        table = self.table.to_string(index=False, float_format="{:.3f}".format)
        return f"Calibration {outcome} on {self.rows:,} rows: {self.verdict}\n{table}"

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the PIT's ECDF against its simultaneous band.

        A curve above the band and then below it means too narrow, and the reverse too wide. One
        that stays below means biased low, and one that stays above biased high.
        """
        return plot_uniformity(self.tests, "predicted probability below the target (PIT)", ax)

    def plot_coverage(self, ax: "Axes | None" = None) -> "Axes":
        """Draw coverage against level."""
        ax, tables = axis(ax), np.split(np.arange(len(self.table)), len(self.tests))
        first = self.table.iloc[tables[0]]
        limits = first["chance_low"], first["chance_high"]
        ax.fill_between(first["level"], *limits, color=BAND, lw=0, label="within chance")
        ax.plot([0, 1], [0, 1], color="grey", lw=0.8)
        for name, rows in zip(self.tests, tables, strict=True):
            ax.plot(*self.table.iloc[rows][["level", "coverage"]].T.values, "o-", ms=4, label=name)
        ax.set(xlabel="level of the interval", ylabel="share of rows covered")
        plain_legend(ax)
        return ax


def calibration(
    dist: Predictive,
    y: Any,
    *,
    censored: Any = None,
    resolution: float | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    levels: Sequence[float] = LEVELS,
    alpha: float = 0.05,
    seed: int = 0,
) -> Calibration:
    """Test whether held-out targets fall where `dist` says: u = F(y) should be uniform.

    Where `dist` has mass on `y` itself, as on a count or a bound, u is drawn across that mass.

    Args:
        dist, y: shaped `(n,)` or `(n, k)`. Each of k targets is tested apart, at `alpha / k`.
        censored: True or "above" where the truth is at least `y`, and "below" where it is at
            most `y`. Their u is drawn from that tail.
        resolution: a step to which `y` was rounded, and of which `dist` does not know.
        sample_weight: each row's share. Uneven weights widen the band, approximately, to that of
            (sum w)^2 / sum w^2 rows: one heavy row is still one observation.
        groups: a label for each row. Rows of one label, such as a new group's, may err together,
            and the band widens as far as they do.
        levels: the central intervals whose coverage is tabulated.
        alpha: how often a calibrated model may fail.
        seed: for the rows whose u is drawn.

    >>> from tercet.predictive import Gaussian
    >>> y = np.random.default_rng(0).normal(size=500)
    >>> calibration(Gaussian(np.zeros(500), 0.5), y).verdict
    'too narrow'
    """
    require_level("alpha", alpha)
    dist = observations.proper("dist", dist)
    values = observations.targets(dist, y)
    weights = observations.row_weights(sample_weight, len(values))
    clusters = number_groups(groups, len(values))
    sides = observations.censoring(censored, values.shape)
    if resolution is None:
        low, high = pit_range(dist, values, sides)
    else:
        require_positive("resolution", resolution)
        low, _ = pit_range(dist, values - resolution / 2, sides)
        _, high = pit_range(dist, values + resolution / 2, sides)
    # A stream of its own, since simulated targets may well come from the same seed.
    [generator] = numpy_generator(seed).spawn(1)
    pit = low + (high - low) * generator.random(values.shape)

    names = _target_names(y, values)
    low, high, columns = (array.reshape(len(values), -1).T for array in (low, high, pit))
    # Rows may err together in their centre or in their spread.
    effect = max(design_effect(v, weights, clusters) for v in [*columns, *abs(columns - 0.5)])
    tests, tables = {}, {}
    for name, u, *bounds in zip(names, columns, low, high, strict=True):
        tests[name] = pit_uniformity(u, weights, alpha / len(names), effect)
        rows = tests[name].count
        tables[name] = _coverage_table(bounds, weights, rows, levels, alpha)
    table = pd.concat(tables, names=["target"]).reset_index("target", drop=len(names) == 1)
    return Calibration(pit, table.reset_index(drop=True), tests, rows, effect)


def pit_uniformity(pit: np.ndarray, weights: np.ndarray, alpha: float, effect: float) -> Uniformity:
    """Test that values are uniform on (0, 1). `weights` sum to one; `effect` is the design's."""
    ranks = np.minimum(pit * _BINS, _BINS - 1).astype(int)
    count = round(1 / (weights @ weights) / effect)
    return Uniformity(np.bincount(ranks, weights, _BINS), count, alpha)


def _coverage_table(
    bounds: list[np.ndarray], weights: np.ndarray, rows: int, levels: Sequence[float], alpha: float
) -> pd.DataFrame:
    if np.ndim(levels) != 1 or len(levels) == 0:
        raise TercetError(f"levels must list at least one level, as in [0.9]; got {levels!r}")
    for level in levels:
        require_level("each level", level)
    fewest, most = stats.binom.interval(1 - alpha, rows, levels)
    return pd.DataFrame(
        {
            "level": list(levels),
            "coverage": [weights @ covered(bounds[0], bounds[1], level) for level in levels],
            "chance_low": fewest / rows,
            "chance_high": most / rows,
        }
    )


def _target_names(y: Any, values: np.ndarray) -> list[str]:
    if values.ndim == 1:
        name = getattr(y, "name", None)
        return ["y" if name is None else str(name)]
    names = [str(name) for name in getattr(y, "columns", ())]
    count = values.shape[1]
    return names if len(set(names)) == count else [f"y{i}" for i in range(count)]

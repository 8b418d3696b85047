"""How much do the predictions depend on the likelihood's power? (McLatchie et al., 2024)"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special, stats

from tercet.checks import impossible, observations
from tercet.checks.display import BAND, axis, plain_legend
from tercet.checks.distance import total_variation
from tercet.errors import TercetError, require_level, require_positive
from tercet.predictive import Predictive, require_same_shape
from tercet.predictive.scores import row_scores
from tercet.rows import number_groups

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STANDARD_ERRORS = 2
_OF_OUTCOMES = "nll", "crps", "coverage"


@dataclass(frozen=True, eq=False, repr=False)
class TemperatureSweep:
    """The result of `temperature_sweep` or `compare_temperatures`.

    Attributes:
        temperatures: in rising order.
        scores: by name, each shaped `(temperatures, rows, targets)`; NaN where it has no value.
        weights: each test row's weight.
        extrapolating: whether each test row lies outside the training data.
        clusters: a number for each test row, shared by those that err together.
        description: which rows were set aside to be the test rows, if the sweep chose them.
    """

    temperatures: np.ndarray
    scores: dict[str, np.ndarray]
    weights: np.ndarray
    extrapolating: np.ndarray
    clusters: np.ndarray
    description: str = ""

    @property
    def table(self) -> pd.DataFrame:
        """Per `temperature`: `nll`, `crps`, `coverage`, `epistemic_sd`, `tv_to_plug_in`, its
        largest value `tv_max`, the standard error `nll_se` of the NLL's excess over the best
        temperature's, and whether the two are `equivalent`.
        """
        excess, error, margin = self._against_best()
        columns = {name: self._average(values) for name, values in self.scores.items()}
        columns["tv_max"] = self.scores["tv_to_plug_in"].max(axis=(1, 2))
        columns |= {"nll_se": error, "equivalent": excess <= margin}
        return pd.DataFrame({"temperature": self.temperatures} | columns)

    @property
    def equivalent_range(self) -> tuple[float, float]:
        """The least and the greatest temperature that the rows cannot tell from the best."""
        equivalent = self.temperatures[self.table["equivalent"]]
        return float(equivalent[0]), float(equivalent[-1])

    @property
    def inside(self) -> "TemperatureSweep | None":
        """The same, on the rows like those of training alone. None if there are none."""
        return self._only(~self.extrapolating)

    @property
    def outside(self) -> "TemperatureSweep | None":
        """The same, on the extrapolating rows alone. None if there are none."""
        return self._only(self.extrapolating)

    @property
    def verdict(self) -> str:
        """The equivalent range in words."""
        (low, high), tried = self.equivalent_range, self.temperatures
        if len(tried) == 1:
            return f"only temperature {low:g} was tried"
        if (low, high) == (tried[0], tried[-1]):
            return f"every temperature tried, {low:g} to {high:g}, predicts equally well"
        found = f"temperatures {low:g} to {high:g} predict equally well"
        found = found if low < high else f"temperature {low:g} predicts best"
        edges = {"lower": low == tried[0], "higher": high == tried[-1]}
        return found + "".join(f"; none {side} was tried" for side in edges if edges[side])

    def __repr__(self) -> str:
        def describe(name: str, part: TemperatureSweep) -> str:
            rows = len(part.weights)
            table = part.table.to_string(index=False, float_format="{:.4g}".format)
            return f"{name} ({rows:,} test row{'s' * (rows != 1)}): {part.verdict}\n{table}"

        parts = self._regions()
        parts = parts if len(parts) == 1 else {"All rows": self} | parts
        return "\n\n".join(describe(*named) for named in parts.items())

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each temperature's NLL above the best one's. A bar that reaches zero is a tie."""
        ax = self._axis(ax, "held-out NLL above the best")
        ax.axhline(0, color="grey", lw=0.8)
        for name, part in self._regions().items():
            excess, _, margin = part._against_best()
            [line] = ax.plot(self.temperatures, excess, "o-", ms=4, label=name.lower())
            limits = excess - margin, excess + margin
            ax.vlines(self.temperatures, *limits, color=line.get_color(), lw=1)
        plain_legend(ax)
        return ax

    def plot_distance(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the mean total-variation distance to the plug-in predictive."""
        ax = self._axis(ax, "distance to the plug-in predictive")
        for name, part in self._regions().items():
            ax.plot(self.temperatures, part.table["tv_to_plug_in"], "o-", ms=4, label=name.lower())
        ax.set_ylim(bottom=0)
        plain_legend(ax)
        return ax

    def _axis(self, ax: "Axes | None", label: str) -> "Axes":
        ax, (low, high) = axis(ax), self.equivalent_range
        ax.axvspan(low / 1.05, high * 1.05, color=BAND, lw=0, label="equivalent, on all rows")
        ax.set(xscale="log", xlabel="temperature", ylabel=label)
        ax.set_xticks(self.temperatures, [f"{each:g}" for each in self.temperatures])
        ax.set_xticks([], minor=True)
        return ax

    def _regions(self) -> "dict[str, TemperatureSweep]":
        parts = {"Inside the data": self.inside, "Outside the data": self.outside}
        return {name: part for name, part in parts.items() if part is not None}

    def _only(self, rows: np.ndarray) -> "TemperatureSweep | None":
        if not rows.any():
            return None
        scores = {name: values[:, rows] for name, values in self.scores.items()}
        return replace(
            self,
            scores=scores,
            weights=self.weights[rows],
            extrapolating=self.extrapolating[rows],
            clusters=self.clusters[rows],
        )

    def _average(self, values: np.ndarray) -> np.ndarray:
        weights = self.weights[:, None] * ~np.isnan(values)
        with np.errstate(invalid="ignore"):  # rows that are all censored have no CRPS
            return np.nansum(weights * values, axis=(1, 2)) / weights.sum(axis=(1, 2))

    def _against_best(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each NLL less the best, its paired standard error, and the excess that chance allows."""
        # As in the table's NLL, a row counts once for each target that it has.
        weights = self.weights * (~np.isnan(self.scores["nll"][0])).sum(axis=1)
        nll, shares = np.nanmean(self.scores["nll"], axis=2), weights / weights.sum()
        differences = nll - nll[np.argmin(nll @ shares)]
        excess, totals = differences @ shares, np.bincount(self.clusters, shares)
        count = 1 / (totals @ totals)  # of equally weighted clusters
        if count < 1.5:
            return excess, np.full_like(excess, np.inf), np.full_like(excess, np.inf)
        deviations = (differences - excess[:, None]) * shares
        summed = np.array([np.bincount(self.clusters, each) for each in deviations])
        error = np.sqrt((summed**2).sum(axis=1) * count / (count - 1))
        # Student's t, or a handful of rows outside the data would seem to pick a winner.
        return excess, error, error * stats.t.ppf(special.ndtr(_STANDARD_ERRORS), count - 1)


def compare_temperatures(
    predictives: Mapping[float, Predictive],
    y: Any,
    plug_in: Predictive,
    *,
    extrapolating: Any = None,
    sample_weight: Any = None,
    censored: Any = None,
    groups: Any = None,
    level: float = 0.9,
) -> TemperatureSweep:
    """Score predictives that you fitted yourself, one for each temperature, on held-out `y`.

    Args:
        y: in which NaN is a gap.
        plug_in: the predictive of a point fit, such as the variance stage's.
        extrapolating: a flag for each row that lies outside the training data.
        sample_weight, censored, groups: as in `calibration`. Censored rows have no CRPS.

    >>> from tercet.predictive import Gaussian
    >>> y = np.random.default_rng(0).normal(size=500)
    >>> fits = {t: Gaussian(np.zeros(500), (1 + 1 / (10 * t)) ** 0.5) for t in (0.01, 1, 10)}
    >>> compare_temperatures(fits, y, Gaussian(np.zeros(500), 1.0)).equivalent_range
    (1.0, 10.0)
    """
    require_level("level", level)
    if not isinstance(predictives, Mapping):
        raise TercetError(f"predictives must map temperatures to predictives; got {predictives!r}")
    grid, plug_in = read_grid(predictives), observations.proper("plug_in", plug_in)
    gaps = np.isnan(y := observations.numbers("y", y))
    require_same_shape(y.shape, plug_in.shape, "the distribution")
    y = observations.targets(plug_in, impossible.with_gaps_filled(plug_in, y))
    sides = observations.censoring(censored, y.shape)
    weights = observations.row_weights(sample_weight, len(y))
    weights = weights * ~gaps.reshape(len(y), -1).all(axis=1)
    outside = observations.flags("extrapolating", extrapolating, y.shape[:1])
    clusters = number_groups(groups, len(y))

    def score(temperature: float) -> dict[str, np.ndarray]:
        dist = observations.proper(f"temperature {temperature:g}", predictives[temperature])
        scores = _possible_scores(dist, y, sides, level, weights > 0)
        return {name: np.where(gaps, np.nan, scores[name]) for name in _OF_OUTCOMES} | {
            "epistemic_sd": dist.moment_matched().epistemic_variance ** 0.5,
            "tv_to_plug_in": total_variation(dist, plug_in),
        }

    results, counted = [score(temperature) for temperature in grid], weights > 0
    scores = {
        name: np.reshape([each[name] for each in results], (len(grid), len(y), -1))[:, counted]
        for name in results[0]
    }
    return TemperatureSweep(
        np.array(grid, float), scores, weights[counted], outside[counted], clusters[counted]
    )


def read_grid(temperatures: Any) -> list[float]:
    listed = list(temperatures) if np.iterable(temperatures) else []
    if not listed:
        raise TercetError(f"temperatures must list some, as in [0.5, 1, 2]; got {temperatures!r}")
    for temperature in listed:
        require_positive("each temperature", temperature)
    return sorted(set(listed))


def _possible_scores(
    dist: Predictive, y: np.ndarray, sides: np.ndarray, level: float, counted: np.ndarray
) -> dict[str, np.ndarray]:
    """`row_scores`, once no row that counts is impossible."""
    with impossible.unwarned():
        scores = row_scores(dist, y, sides, level)
    if len(places := np.argwhere((~np.isfinite(scores["nll"]).T & counted).T)):
        first = tuple(places[0])
        raise TercetError(
            f"the predictive rules out y = {y[first]:g} in row {first[0]}, so its NLL is infinite; "
            "if such values can occur, fit with bounds or a target scale that allow them"
        )
    return scores

"""The trade-off between several goals as it is known so far, and its picture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tercet.decisions.experiments.batch import MOST_HELD, held_places, require_a_chance
from tercet.decisions.experiments.campaign import Campaign, Question, read_campaign
from tercet.decisions.experiments.forecast import Forecast, Forecaster
from tercet.decisions.experiments.gains import Aim, merit
from tercet.decisions.experiments.hypervolume import merits_of, on_front
from tercet.decisions.experiments.suggestion import predictions, side_by_side
from tercet.ensemble.protocol import Model
from tercet.errors import TercetError, require_level
from tercet.files.names import find_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_REACHES, _MOVES = (0.2, 0.1, 0.05, 0.02, 0.01), 512  # by which the front's settings are refined
_MOST_ROWS = 40  # in the table; they are spread along the front
_LEVELS = 300  # of the first goal, at which the picture's band is taken
_INK, _BAND, _NEXT, _BEATEN = "#1f3552", "#f6cb97", "#c0392b", "#9aa5b1"


@dataclass(frozen=True, repr=False, eq=False)
class Front:
    """The result of `trade_off`. Print it for its table.

    Attributes:
        table: Settings that no others are expected to beat in every goal, with the columns of
            `predict_table`, in the order of the first goal.
        trials: The finished trials' settings and results, and whether each is `on_front` of those
            that meet the requirements.
        goals: The aim for each target.
        draws: `(goals, draws, rows)`: the model's results at settings on and near the front.
    """

    table: pd.DataFrame
    trials: pd.DataFrame
    goals: dict[str, Aim]
    draws: np.ndarray
    level: float

    def __repr__(self) -> str:
        return repr(self.table)

    def plot(
        self,
        batch: pd.DataFrame | None = None,
        x: str | None = None,
        y: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw the best `y` that can be had for each `x`, its band of doubt, and the trials.

        Args:
            batch: What `suggest` gave, to be drawn with its intervals.
            x, y: Two of the goals; by default the first two.
        """
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        names = list(self.goals)
        named = [find_columns([n], names, "the list of goals")[0] if n else None for n in (x, y)]
        spare = (at for at in range(len(names)) if at not in named)
        first, second = (next(spare) if at is None else at for at in named)
        pair = [names[first], names[second]]
        aims = [self.goals[name] for name in pair]

        def shown(values: Any, aim: Aim) -> Any:
            return values if isinstance(aim, str) else -merit(aim, values)

        signs = [1 if aim == "max" else -1 for aim in aims]
        levels, band = _attained(merits_of(aims, self.draws[[first, second]]), self.level)
        levels, (low, middle, high) = signs[0] * levels, signs[1] * band
        doubt = f"{100 * self.level:g}% band"
        ax.fill_between(levels, low, high, color=_BAND, lw=0, label=doubt)
        ax.plot(levels, middle, color=_INK, label="best that can be had")
        for is_best, colour, label in [(False, _BEATEN, "trial"), (True, _INK, "unbeaten trial")]:
            if len(rows := self.trials[self.trials["on_front"] == is_best]):
                points = (shown(rows[name], aim) for name, aim in zip(pair, aims, strict=True))
                ax.plot(*points, "o", color=colour, ms=4.5, label=label)
        if batch is not None:
            centres, bars = zip(*map(_bars, [batch] * 2, pair, aims), strict=True)
            style: Any = {"fmt": "D", "color": _NEXT, "ms": 4, "elinewidth": 0.8}
            ax.errorbar(centres[0], centres[1], bars[1], bars[0], label="suggested", **style)
        for side, name, aim in zip([ax.xaxis, ax.yaxis], pair, aims, strict=True):
            words = {"max": "higher is better", "min": "lower is better"}.get(aim)  # type: ignore[arg-type]
            side.set_label_text(f"{name} ({words or f'distance from {aim:g}'})", parse_math=False)
        ax.legend(edgecolor="none")
        return ax


def trade_off(
    model: Model | None,
    candidates: Any,
    goal: Mapping[str, Aim],
    *,
    require: Mapping[str, tuple[float | None, float | None]] | None = None,
    trials: Any = None,
    constraints: Sequence[str] = (),
    level: float = 0.9,
    seed: int = 0,
) -> Front:
    """The front: the settings at which one goal can gain only if another loses.

    The arguments are those of `suggest`. Settings that would probably fail, or miss a requirement,
    are left out.
    """
    require_level("level", level)
    question = Question(
        candidates=candidates,
        goal=goal,
        require=require,
        trials=trials,
        constraints=constraints,
        seed=seed,
    )
    return find_front(read_campaign(model, question).warned(), level)


def find_front(campaign: Campaign, level: float) -> Front:
    if (forecaster := campaign.forecaster) is None:
        raise TercetError("a front needs a model, or enough finished trials to fit one")
    if len(aims := campaign.aims) < 2:
        raise TercetError("a front needs two goals or more")
    rows, forecast = _near_the_front(campaign, forecaster)
    merits = merits_of(aims, forecast.means.mean(axis=1)).T
    best = np.flatnonzero(on_front(merits))
    best = best[np.argsort(-merits[best, 0])]
    steps = np.diff(merits[best], axis=0) / np.maximum(np.ptp(merits[best], axis=0), 1e-300)
    along = np.r_[0, np.linalg.norm(steps, axis=1).cumsum()]
    if len(best) > _MOST_ROWS:
        best = best[np.unique(np.searchsorted(along, np.linspace(0, along[-1], _MOST_ROWS)))]
    rows = rows.iloc[best] if campaign.ranges is None else rows.iloc[best].reset_index(drop=True)
    table = side_by_side(rows, predictions(forecaster, rows, level))
    if campaign.successes is not None:
        table["failure_probability"] = 1 - forecast.success[best]
    goals = dict(
        zip((forecaster.outline.targets[at] for at in forecaster.targets), aims, strict=True)
    )
    return Front(table, _finished(campaign, forecaster, goals), goals, forecast.means, level)


def _near_the_front(campaign: Campaign, forecaster: Forecaster) -> tuple[pd.DataFrame, Forecast]:
    """The acceptable candidates that may be on the front. Within ranges, it is then refined."""
    aims, table, ranges = campaign.aims, campaign.table, campaign.ranges
    blocks = (table.iloc[at : at + MOST_HELD] for at in range(0, len(table), MOST_HELD))
    summaries = [_summary(aims, forecaster(block)) for block in blocks]
    promise, low, mean, high = (np.concatenate(each) for each in zip(*summaries, strict=True))
    places = np.flatnonzero(promise >= (least := promise.max() / 2))
    best, others = places[on_front(mean[places])], places
    for sure in low[places][on_front(low[places])]:
        others = others[(high[others] >= sure).any(axis=1)]
    kept = np.union1d(best, others[held_places(len(others))])
    forecast = forecaster(rows := table.iloc[kept])
    require_a_chance(forecaster, [forecast], table.iloc[:MOST_HELD])
    if ranges is None or ranges.is_listed:
        return rows, forecast
    points, mean = ranges.points[kept], mean[kept]
    for reach in _REACHES:
        if len(moved := ranges.near(points[on_front(mean)], reach, _MOVES)):
            found = forecaster(ranges.rows(moved))
            found = found.take(is_kept := found.promise >= least)
            points, forecast = np.r_[points, moved[is_kept]], Forecast.joined([forecast, found])
            mean = np.r_[mean, merits_of(aims, found.means.mean(axis=1)).T]
    return ranges.rows(points), forecast


def _summary(aims: list[Aim], forecast: Forecast) -> tuple[np.ndarray, ...]:
    """Each row's promise, and `(rows, goals)` of its least, expected and greatest merits."""
    merits, mean = merits_of(aims, forecast.means), merits_of(aims, forecast.means.mean(axis=1))
    return forecast.promise, merits.min(axis=1).T, mean.T, merits.max(axis=1).T


def _finished(campaign: Campaign, forecaster: Forecaster, goals: dict[str, Aim]) -> pd.DataFrame:
    trials = campaign.trials
    settings = trials.settings[trials.is_done]
    results = pd.DataFrame(trials.results[trials.is_done], settings.index, trials.cells.columns)
    is_best = np.ones(len(results), bool)
    for at, (low, high) in forecaster.limits.items():
        is_best &= results[forecaster.outline.targets[at]].between(low, high).to_numpy()
    merits = merits_of(campaign.aims, results[list(goals)].to_numpy().T).T
    is_best[is_best] = on_front(merits[is_best])
    return pd.concat([settings, results], axis=1).assign(on_front=is_best)


def _attained(merits: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Levels of the first goal; and at each, the band and the median of the best second goal.

    In each draw that is the best among the rows that reach the level. Where none does, the band
    runs to the worst that it shows elsewhere.
    """
    average, tails = merits.mean(axis=1).T, [(1 - level) / 2, 0.5, (1 + level) / 2]
    highest = min(average[:, 0].max(), np.quantile(merits[0].max(axis=1), 0.5, method="lower"))
    levels = np.linspace(min(average[on_front(average), 0].min(), highest), highest, _LEVELS)
    best = np.empty((merits.shape[1], _LEVELS))
    for own, first, second in zip(best, *merits, strict=True):
        order = np.argsort(-first)
        running = np.r_[-np.inf, np.maximum.accumulate(second[order])]
        own[:] = running[np.searchsorted(-first[order], -levels, side="right")]
    band = np.quantile(best, tails, axis=0, method="higher")
    return levels, np.maximum(band, band[np.isfinite(band)].min())


def _bars(batch: pd.DataFrame, name: str, aim: Aim) -> tuple[np.ndarray, np.ndarray]:
    """The suggested rows' means as they are drawn, and their intervals' two arms."""
    lower, mean, upper = batch[[f"{name}_{end}" for end in ("lower", "mean", "upper")]].to_numpy().T
    if not isinstance(aim, str):
        nearest, ends = np.clip(aim, lower, upper), abs(np.array([lower, upper]) - aim)
        lower, mean, upper = abs(nearest - aim), abs(mean - aim), ends.max(axis=0)
    return mean, np.maximum([mean - lower, upper - mean], 0)

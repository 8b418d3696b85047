"""Judge a dated fit by forecasts from several origins, and scale its variances by what they show.

Each check's members learnt from the rows before some date. They forecast all the later rows, take
in a few more dates as `update` would, and forecast again. The paces that they use were learnt
before the earliest origin.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.special

from tercet.ensemble.folds import Fold
from tercet.ensemble.scoring import LEVEL, HeldOutScores, cross_fitted
from tercet.predictive.scores import pit_range
from tercet.rows import NEW_GROUP, Rows
from tercet.tabular.detecting.time import last_date
from tercet.tabular.fitting.judging import Check
from tercet.tabular.fitting.planning import TargetPlan
from tercet.tabular.fitting.time import some_rows, with_time
from tercet.tabular.model.diagnostics import Horizon
from tercet.tabular.model.ensemble import Ensemble
from tercet.tabular.model.updating import after

_ORIGINS_IN_A_FOLD, _DRAWS, _ROWS_AT_A_HORIZON = 3, 32, 24
_MOST_DATES, _MOST_ROWS = 300, 5000  # that are taken in between two origins
_HORIZON_ENDS = np.r_[1, 3 * 2 ** np.arange(40)]  # 1, 2 to 3, 4 to 6, 7 to 12 and so on
_USUAL_SHARE = 1 / 5  # the fit's own scores are of forecasts up to this share of its span ahead
_FARTHEST_SCORE = 4.0  # normal scores count up to here
# The checks' members saw fewer rows, and their errors run together, so the factor that they ask
# for is taken to this power, and never narrows.
_TRUST, _MOST_STRETCH = 0.5, 4.0


class _Origin(NamedTuple):
    """
    Attributes:
        steps: How far ahead each of the check's rows is.
        stands_for: How many rows each stands for, at its horizon.
    """

    check: Check
    steps: np.ndarray
    stands_for: np.ndarray


class Verdict(NamedTuple):
    """The ensemble as it ships, and the scores of its forecasts. There may have been none."""

    ensemble: Ensemble
    scores: HeldOutScores | None
    horizons: list[Horizon]


def judge_forecasts(
    plan: TargetPlan, ensemble: Ensemble, checked: list[tuple[Fold, Ensemble]]
) -> Verdict:
    """`checked` are folds of dates from the earliest on, each with the ensemble of its past."""
    ensemble, _ = with_time(ensemble, plan, plan.rows)
    by_fold, pacing = [], None
    for fold, each in checked:
        past = plan.rows.take(fold.training)
        each, pacing = with_time(each.thinned(_DRAWS), plan, past, pacing)
        if origins := list(_origins(plan, each, fold, past)):
            by_fold.append(origins)
    if ensemble.time is None or not by_fold:
        return Verdict(ensemble, None, [])

    normal_scores = [[_normal_scores(each, plan.generator) for each in own] for own in by_fold]
    stretches = cross_fitted(_stretch, normal_scores)
    scores = HeldOutScores.joined(
        [
            each.check._replace(ensemble=_stretched(each.check.ensemble, stretch)).scores()
            for own, stretch in zip(by_fold, stretches, strict=True)
            for each in own
        ]
    )
    origins = [each for own in by_fold for each in own]
    steps = np.concatenate([each.steps for each in origins])
    scores = scores._replace(weight=scores.weight * np.concatenate([o.stands_for for o in origins]))
    term = replace(ensemble.time, horizon=float(steps.max()))
    span = term.origin - np.nanmin(plan.rows.time)
    is_usual = steps <= max(steps.min(), _USUAL_SHARE * span / term.step)
    return Verdict(
        _stretched(replace(ensemble, time=term), _stretch(normal_scores)),
        _part(scores, is_usual),
        _horizons(scores, steps),
    )


def _origins(plan: TargetPlan, ensemble: Ensemble, fold: Fold, past: Rows) -> Iterator[_Origin]:
    if (term := ensemble.time) is None:
        return
    rows, generator = plan.rows, plan.generator
    is_later = (rows.time > term.origin) & (rows.time <= last_date(rows.time))
    # The groups that the fold does without are judged as new ones elsewhere.
    later = rows.take(is_later & ~np.isin(rows.group, rows.group[plan.of_absent_groups(fold)]))
    later = replace(later, group=np.where(np.isin(later.group, past.group), later.group, NEW_GROUP))
    dates = np.unique(rows.time[fold.held_out])
    for start in np.unique(dates[np.arange(_ORIGINS_IN_A_FOLD) * len(dates) // _ORIGINS_IN_A_FOLD]):
        seen, later = later.take(later.time < start), later.take(later.time >= start)
        if len(seen):
            seen = some_rows(seen, term.steps(seen.time), _MOST_DATES, _MOST_ROWS, generator)
            ensemble = after(ensemble, seen)
        if not len(later):
            return
        assert ensemble.time is not None
        steps = term.steps(later.time) - ensemble.time.steps_seen
        horizon, order = _horizon_of(steps), generator.permutation(len(later))
        # The farthest row always counts, so that the horizon that was checked is known.
        order = np.r_[steps.argmax(), order[order != steps.argmax()]]
        chosen = np.concatenate(
            [order[horizon[order] == h][:_ROWS_AT_A_HORIZON] for h in np.unique(horizon)]
        )
        shares = (
            np.bincount(horizon)[horizon[chosen]] / np.bincount(horizon[chosen])[horizon[chosen]]
        )
        yield _Origin(Check.of(ensemble, later.take(chosen)), steps[chosen], shares)


def _normal_scores(origin: _Origin, generator: np.random.Generator) -> np.ndarray:
    """`(2, rows)`: how far out each row lies, and its share of the weight of its horizon."""
    rows, horizon = origin.check.rows, _horizon_of(origin.steps)
    low, high = pit_range(origin.check.distribution(), rows.y, rows.side)
    scores = abs(scipy.special.ndtri(low + (high - low) * generator.random(len(rows))))
    counts = np.bincount(horizon)[horizon]
    return np.stack([np.minimum(scores, _FARTHEST_SCORE), rows.weight / np.sqrt(counts)])


def _stretch(by_fold: list[list[np.ndarray]]) -> float:
    """The factor on the variances at which the mean error and the 90% interval would be right."""
    if not by_fold:
        return 1.0
    scores, weight = np.hstack([each for own in by_fold for each in own])
    by_mean = np.average(scores, weights=weight) / np.sqrt(2 / np.pi)
    end = np.quantile(scores, LEVEL, weights=weight, method="inverted_cdf")
    by_interval = end / scipy.special.ndtri((1 + LEVEL) / 2)
    return float(np.clip((by_mean * by_interval) ** _TRUST, 1, _MOST_STRETCH))


def _stretched(ensemble: Ensemble, stretch: float) -> Ensemble:
    term = ensemble.time
    return replace(ensemble, time=term and replace(term, stretch=stretch * term.stretch))


def _horizon_of(steps: np.ndarray) -> np.ndarray:
    return np.searchsorted(_HORIZON_ENDS, np.round(steps))


def _horizons(scores: HeldOutScores, steps: np.ndarray) -> list[Horizon]:
    found, horizon = [], _horizon_of(steps)
    for at in np.unique(horizon):
        own = _part(scores, horizon == at)
        first = int(_HORIZON_ENDS[at - 1]) + 1 if at else 1
        last = max(first, round(float(steps[horizon == at].max())))
        found.append(Horizon(first, last, len(own.weight), own.nll, own.coverage))
    return found


def _part(scores: HeldOutScores, is_in: np.ndarray) -> HeldOutScores:
    return HeldOutScores(*(each[is_in] for each in scores))

"""Score a fit on rows, units or dates that it did not see, and learn what its doubt lacks.

For units and dates, a few more members are trained without them, scored, and then thrown away.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tercet.predictive.scores import covered, log_scores, pit_range
from tercet.tabular.fitting.race import Result
from tercet.tabular.fitting.sample import Sample
from tercet.tabular.fitting.weighing import Weighed
from tercet.tabular.model.ensemble import Ensemble
from tercet.tabular.model.member import Draws
from tercet.tabular.model.rows import Rows

LEVEL = 0.9
# Sds to try, on the networks' scale: at a new unit, or a quarter of the dates' range ahead.
_SDS = np.geomspace(0.03, 3, 20)
_ODD_SHARE = 0.05
_WELL_PAST_THE_BEST = 0.1  # nats


class Trial(NamedTuple):
    """An ensemble that learnt from one fold, the rows that the fold holds out, and its draws."""

    ensemble: Ensemble
    sample: Sample
    rows: Rows
    draws: Draws


@dataclass(frozen=True, kw_only=True)
class Audit:
    """For each held-out row: its log score, its chance of being covered, and its weight."""

    log_scores: np.ndarray
    coverage: np.ndarray
    weight: np.ndarray

    @property
    def nll(self) -> float:
        # An audit's support is the whole fit's, so no row is ruled out.
        return -float(np.average(self.log_scores, weights=self.weight))


Widening = Callable[[Ensemble], Callable[[float], Ensemble]]
"""From an ensemble to its widened copy at each sd."""


def of_judged_rows(race: Result) -> Audit:
    """The scores that weighed the members, corrected on the fold if some members left one out.

    Importance sampling then serves only as a control variate, which takes out how hard the fold's
    rows happen to be. With c its scores and h those of members that never saw the fold,

        score = mean of c over all rows + mean of (h - c) over the fold.
    """
    control = _own_scores(race.whole)
    if race.fold is None:
        return control
    everyone, count = race.everyone, len(race.whole.plans)
    # Those members stand in for all of their kind. Other kinds have little weight, but it is they
    # that guard the mixture's tails.
    kinds = np.array([plan.kind for plan in everyone.plans])
    is_blind = (np.arange(len(kinds)) >= count) & [bool(each) for each in everyone.outcomes]
    shares = everyone.stacked.copy()
    for kind in set(kinds[is_blind]):
        blind = is_blind & (kinds == kind)
        shares[kinds == kind], shares[blind] = 0, shares[kinds == kind].sum() / blind.sum()
    held_out = _own_scores(replace(everyone, counts=shares))

    def corrected(c: np.ndarray, h: np.ndarray) -> np.ndarray:
        return c + np.average((h - c)[race.fold], weights=control.weight[race.fold])

    return Audit(
        log_scores=corrected(control.log_scores, held_out.log_scores),
        coverage=corrected(control.coverage, held_out.coverage),
        weight=control.weight,
    )


def _own_scores(weighed: Weighed) -> Audit:
    coverage = covered(weighed.pit[0], weighed.pit[1], LEVEL)
    return Audit(log_scores=weighed.log_scores, coverage=coverage, weight=weighed.weight)


def score(trials: list[Trial]) -> Audit:
    logs, hits = [], []
    for ensemble, sample, rows, draws in trials:
        dist = ensemble.distribution(ensemble.from_draws(draws, rows).outputs)
        logs.append(log_scores(dist, sample.y, sample.side))
        hits.append(covered(*pit_range(dist, sample.y, sample.side), LEVEL))
    weight = np.concatenate([trial.sample.weight for trial in trials])
    return Audit(log_scores=np.concatenate(logs), coverage=np.concatenate(hits), weight=weight)


def best_widening(trials: list[Trial], widen: Widening) -> tuple[float, Audit]:
    """The sd that gives the held-out rows their best log score, and the scores with it.

    In choosing, each density is mixed with a little of the widest, so that one odd unit or one
    holiday does not set the width for all.
    """
    copies = [(trial, widen(trial.ensemble)) for trial in trials]

    def widened(sd: float) -> Audit:
        return score([trial._replace(ensemble=at(sd)) for trial, at in copies])

    odd = widened(_SDS[-1]).log_scores + np.log(_ODD_SHARE)
    best, least = (0.0, widened(0.0)), np.inf
    for sd in [0.0, *_SDS.tolist()]:
        audit = widened(sd) if sd else best[1]
        loss = replace(audit, log_scores=np.logaddexp(audit.log_scores, odd)).nll
        if loss < least:
            best, least = (sd, audit), loss
        elif loss > least + _WELL_PAST_THE_BEST:
            break
    return best


def for_new_units(rows: Rows) -> Widening:
    """Widen new units in proportion, until their typical sd at `rows` is at least `sd`.

    A level carries over to the whole fit, where a factor would carry over an auditor's own faults.
    """

    def widen(ensemble: Ensemble) -> Callable[[float], Ensemble]:
        outputs, loadings = ensemble.draws(rows)
        assert loadings is not None
        own = np.mean(outputs.variance + np.sum(loadings**2, axis=0), axis=0)
        present, usual = np.median(own + outputs.mean.var(axis=0)), np.median(own)
        return lambda sd: _with_rule(
            ensemble, new_unit_excess=float(np.sqrt(max(0.0, sd**2 - present) / usual))
        )

    return widen


def for_later_dates(column: int, span: float) -> Widening:
    """A level that wanders as a random walk: by `sd` over `span` of time."""

    def widen(ensemble: Ensemble) -> Callable[[float], Ensemble]:
        unit = ensemble.extrapolation.unit
        drift = (np.arange(len(unit)) == column) * np.sqrt(unit[column] / span)
        return lambda sd: _with_rule(ensemble, drift=sd * drift)

    return widen


def _with_rule(ensemble: Ensemble, **changes: Any) -> Ensemble:
    return replace(ensemble, extrapolation=replace(ensemble.extrapolation, **changes))

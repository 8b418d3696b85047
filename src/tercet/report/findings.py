"""Every check that goes into the answer on trust, for one target."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from tercet.checks.pit import Calibration, calibration
from tercet.checks.replication import PredictiveCheck
from tercet.ensemble.protocol import Outline
from tercet.predictive import Predictive
from tercet.predictive.observation import EXACT
from tercet.predictive.scores import covered, pit_range
from tercet.report import features, over_time, simulated, support, verdict
from tercet.report.held_out import TargetRows
from tercet.report.wording import percent

_MOSTLY_LIMITS = 0.5  # of the outcomes
_ONE_FORECAST = (
    "The rows of one forecast share its unknown level, so they say little. The fit's own trials, "
    "by periods ahead, say more, and so does tercet validate."
)


class Findings(NamedTuple):
    """The answer, and the checks behind it.

    Attributes:
        step: a rounding of the outcomes that the model does not know of.
        groups: for each feature, a table from `features.coverage_by_group`.
    """

    trust: verdict.Answer
    check: Calibration
    step: float | None
    groups: list[pd.DataFrame]
    total: simulated.Total
    simulations: list[PredictiveCheck]


def judge(
    outline: Outline,
    rows: TargetRows,
    columns: list[str],
    level: float,
    caveats: Sequence[str] = (),
) -> Findings:
    """Check the intervals overall and across `columns`, the PIT, the support and the total.

    `caveats` are what these rows cannot show.
    """
    dist, y, shares, sides = rows.dist, rows.y, rows.shares, rows.sides
    step = _rounding_step(y[sides == EXACT], dist)
    named = pd.Series(y, name="this model")
    check = calibration(
        dist, named, censored=sides, resolution=step, sample_weight=shares, groups=rows.clusters
    )
    if outline.time is not None:
        check = over_time.as_a_forecast(check, rows, level)

    hits = covered(*pit_range(dist, y, sides), level)
    counted_whole = float(shares @ np.where(sides == EXACT, hits > 0, hits))
    columns = ["output", *columns] if outline.pooled else columns
    values = [features.values_of(outline, rows.table, name) for name in columns]
    flags = [
        pd.Series(np.where(rows.extrapolating, "yes", "no"), name="extrapolating"),
        pd.Series(np.where(rows.known_group, "known", "new"), name="group"),
    ]
    groups = [
        features.coverage_by_group(each, hits, shares, level, check.design_effect)
        for each in [*values, *flags]
    ]

    simulations = simulated.simulate(rows)
    total = simulated.compare_totals(rows, simulations["total"])
    problems = [
        *support.impossible_outcomes(rows),
        *support.faults_off_the_bounds(rows, check),
        *([total.sentence] if total.is_wrong else []),
        *_on_limits(rows, hits),
        *caveats,
    ]
    coverage = float(shares @ hits)
    trust = verdict.trust(coverage, level, check, groups, problems, counted_whole, rows.noun)
    if outline.time is not None and trust.tone == "neutral" and len(y) > 2 * check.rows:
        trust = replace(trust, reasons=[trust.reasons[0], _ONE_FORECAST, *problems])
    return Findings(trust, check, step, groups[: len(values)], total, list(simulations.values()))


def _on_limits(rows: TargetRows, hits: np.ndarray) -> list[str]:
    """A censored outcome counts by the model's own chance, so the model would vouch for itself."""
    undecided = float(rows.shares @ ((rows.sides != EXACT) & (hits > 0)))
    if undecided <= _MOSTLY_LIMITS:
        return []
    return [
        f"Of the outcomes, {percent(undecided)} are only limits, beyond which the truth may be "
        "inside its interval or not. So these rows hardly test the intervals' far end."
    ]


def _rounding_step(y: np.ndarray, dist: Predictive) -> float | None:
    """A step that the targets' ties show, if `dist` knows none and it is coarse enough to see."""
    y = y[~np.isin(y, dist.bounds)]  # ties on a bound are its atom
    distinct = np.unique(y)
    if dist.step or not 1 < len(distinct) <= 0.8 * len(y):
        return None
    step = np.diff(distinct).min()
    multiples = np.diff(distinct) / step
    on_grid = np.allclose(multiples, multiples.round(), rtol=0, atol=1e-3)
    return float(step) if on_grid and step > 0.02 * np.median(dist.variance()) ** 0.5 else None

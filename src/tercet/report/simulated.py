"""The real outcomes beside those that the model simulates for the same rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tercet.checks.replication import PredictiveCheck, replicates
from tercet.report.held_out import TargetRows
from tercet.report.wording import number, percent

_REPLICATES = 400
_RARE = 0.005  # in each tail of the simulated totals
_TOLERATED_ERROR = 0.1  # of a total, as a share of the sum of the outcomes' sizes


def simulate(rows: TargetRows) -> dict[str, PredictiveCheck]:
    """A predictive check of each statistic, by name, all on the same simulated tables."""
    statistics: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "total": lambda y: (y * rows.weights).sum(axis=-1),
        "spread (sd)": lambda y: y.std(axis=-1),
        "smallest": lambda y: y.min(axis=-1),
        "largest": lambda y: y.max(axis=-1),
    }
    for bound in filter(np.isfinite, rows.dist.bounds):
        statistics[f"rows at {bound:g}"] = lambda y, at=bound: (y == at).sum(axis=-1)  # type: ignore[misc]
    tables = replicates(rows.dist, rows.y, rows.sides, _REPLICATES, seed=0, with_draw=False)
    pairs = np.stack([(real, simulated) for real, simulated, _ in tables], axis=1)
    found = {name: statistic(pairs) for name, statistic in statistics.items()}
    return {name: PredictiveCheck(name, both[0], both[1], 0.05) for name, both in found.items()}


@dataclass(frozen=True)
class Total:
    """The sum of the predicted means beside that of the outcomes, and whether they disagree."""

    sentence: str
    is_wrong: bool


def compare_totals(rows: TargetRows, check: PredictiveCheck) -> Total:
    """They disagree if the gap is both beyond chance and large enough to matter."""
    predicted, observed = float(rows.weights @ rows.dist.mean()), float(check.observed.mean())
    rare_low, low, high, rare_high = np.quantile(check.replicated, [_RARE, 0.025, 0.975, 1 - _RARE])
    # A mean that is ruled by a far tail lies outside the model's own simulations.
    beyond_chance = not rare_low <= predicted <= rare_high or not (
        check.p_value >= _RARE and np.mean(check.replicated <= check.observed) >= _RARE
    )
    size = max(abs(observed), rows.weights @ abs(rows.y))
    matters = not abs(predicted - observed) <= _TOLERATED_ERROR * size

    shown = [number(value, high - low) for value in (predicted, observed)]
    kind = "total" if (rows.weights == 1).all() else "weighted total"
    filled = ", with the censored rows filled in," if rows.sides.any() else ""
    sentence = f"The predicted {kind} of these rows is {shown[0]}, and the real one{filled} is "
    sentence += shown[1]
    if check.passed and not beyond_chance:
        return Total(f"{sentence}: a gap that chance can explain.", False)
    if observed > 0 and (rows.y >= 0).all() and 0 < predicted < 10 * observed:
        direction = "high" if predicted > observed else "low"
        sentence += f": {percent(abs(predicted / observed - 1))} too {direction}"
    return Total(f"{sentence}.", bool(matters and beyond_chance))

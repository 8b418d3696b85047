"""Faults that the coverage cannot show, on a target with bounds or steps."""

import numpy as np

from tercet.checks import impossible
from tercet.checks.pit import Calibration, pit_uniformity
from tercet.report import verdict
from tercet.report.held_out import TargetRows
from tercet.report.spread import mass_on_bounds

_MANY_ON_BOUNDS = 0.25  # a share of the mass from which the rest gets a test of its own
_ALPHA = 0.01  # of that test, which is one more chance to doubt a right model


def impossible_outcomes(rows: TargetRows) -> list[str]:
    """A sentence on the outcomes outside the model's bounds, and one on those between its steps."""
    return [
        sentence
        for find in (impossible.ruled_out, impossible.between_steps)
        for sentence in impossible.describe(
            find(rows.dist, rows.y, rows.sides), rows.y, rows.table.index
        )
    ]


def faults_off_the_bounds(rows: TargetRows, check: Calibration) -> list[str]:
    """Test the other outcomes by themselves, since many zeros would hide any fault in them."""
    (on_floor, on_ceiling), pit = mass_on_bounds(rows.dist), check.pit
    off = (on_floor < pit) & (pit <= 1 - on_ceiling)
    if rows.shares @ (on_floor + on_ceiling) < _MANY_ON_BOUNDS or not off.any():
        return []
    given_off = (pit - on_floor)[off] / (1 - on_floor - on_ceiling)[off]
    shares = rows.weights[off] / rows.weights[off].sum()
    test = pit_uniformity(given_off, shares, _ALPHA, check.design_effect)
    bounds = " and ".join(f"{bound:g}" for bound in rows.dist.bounds if np.isfinite(bound))
    where = f"other than {bounds}" if bounds else "off the bounds"
    return verdict.shape_faults(test, f"For outcomes {where},")

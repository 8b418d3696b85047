"""Faults that the coverage cannot show, on a target with bounds or steps."""

import numpy as np

from tercet.checks.layers import unrecorded
from tercet.checks.pit import pit_uniformity
from tercet.report import verdict, wording
from tercet.report.held_out import HeldOut
from tercet.report.spread import mass_on_bounds

_OFF_GRID = 0.01  # in steps; float32 and a file's last digit stay within it
_MANY_ON_BOUNDS = 0.25  # a share of the mass from which the rest gets a test of its own
_ALPHA = 0.01  # of that test, which is one more chance to doubt a right model


def ruled_out(rows: HeldOut) -> np.ndarray:
    """Which outcomes lie where the model puts no probability at all."""
    return unrecorded(rows.dist)[1].rules_out(rows.y, rows.sides)


def impossible_outcomes(rows: HeldOut) -> list[str]:
    """A sentence on the outcomes outside the model's bounds, and one on those between its steps."""
    recording, outside, found = unrecorded(rows.dist)[1], ruled_out(rows), []
    if outside.any():
        found.append(_naming(rows, outside, recording.describe_support()))
    if recording.step:
        between = abs(rows.y - recording.rounded(rows.y)) > _OFF_GRID * recording.step
        between &= ~outside & (rows.sides == 0) & ~np.isin(rows.y, rows.dist.bounds)
        if between.any():
            found.append(_naming(rows, between, f"in steps of {recording.step:g}"))
    return found


def _naming(rows: HeldOut, odd: np.ndarray, assumed: str) -> str:
    first, others = odd.argmax(), odd.sum() - 1
    more = f", and the outcome in {wording.rows(others)} more" if others else ""
    return (
        f"The model takes the target to be {assumed}, which rules out {rows.y[first]:.10g} in row "
        f"{rows.table.index[first]}{more}."
    )


def faults_off_the_bounds(rows: HeldOut, pit: np.ndarray) -> list[str]:
    """Test the other outcomes by themselves, since many zeros would hide any fault in them."""
    on_floor, on_ceiling = mass_on_bounds(rows.dist)
    off = (on_floor < pit) & (pit <= 1 - on_ceiling)
    if rows.shares @ (on_floor + on_ceiling) < _MANY_ON_BOUNDS or not off.any():
        return []
    given_off = (pit - on_floor)[off] / (1 - on_floor - on_ceiling)[off]
    test = pit_uniformity(given_off, rows.weights[off] / rows.weights[off].sum(), _ALPHA)
    bounds = " and ".join(f"{bound:g}" for bound in rows.dist.bounds if np.isfinite(bound))
    return verdict.shape_faults(test, f"For outcomes other than {bounds},")

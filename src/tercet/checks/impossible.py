"""Outcomes to which a predictive gives no probability, named by their table's own row labels."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from tercet.errors import RuledOutWarning
from tercet.predictive import Predictive
from tercet.predictive.layers import by_kind, unrecorded
from tercet.predictive.observation import EXACT

_OFF_GRID = 0.01  # in steps; float32 and a file's last digit stay within it


def with_gaps_filled(dist: Predictive, y: np.ndarray) -> np.ndarray:
    """A value that can occur in place of each NaN, so that whole arrays can be scored."""
    gaps = np.isnan(y)
    return np.where(gaps, dist.quantile(0.5), y) if gaps.any() else y


def ruled_out(dist: Predictive, y: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """For each outcome outside the bounds, those bounds in words; for the others, ""."""
    assumed = np.full(y.shape, "", object)
    for own, part in by_kind(dist):
        recording = unrecorded(part)[1]
        outside = recording.rules_out(y[own], sides[own])
        assumed[own] = np.where(outside, recording.describe_support(), "")
    return assumed


def between_steps(dist: Predictive, y: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The same for those that the steps rule out, such as 1.5 for a count."""
    assumed = np.full(y.shape, "", object)
    for own, part in by_kind(dist):
        recording, seen = unrecorded(part)[1], y[own]
        if recording.step:
            between = abs(seen - recording.rounded(seen)) > _OFF_GRID * recording.step
            between &= (sides[own] == EXACT) & (part.bounds[0] < seen) & (seen < part.bounds[1])
            assumed[own] = np.where(between, f"in steps of {recording.step:g}", "")
    return assumed


def describe(assumed: np.ndarray, y: np.ndarray, labels: Sequence[Any]) -> list[str]:
    """A sentence on the outcomes that `ruled_out` or `between_steps` found, if there are any."""
    places = np.argwhere(assumed != "")
    if not len(places):
        return []
    first, others = tuple(places[0]), len(np.unique(places[:, 0])) - 1
    more = f", and the outcome in {others:,} row{'s' * (others > 1)} more" if others else ""
    return [
        f"The model takes the target to be {assumed[first]}, which rules out {y[first]:.10g} in "
        f"row {labels[first[0]]}{more}."
    ]


def warn(assumed: np.ndarray, y: np.ndarray, labels: Sequence[Any], consequence: str) -> None:
    """A `RuledOutWarning` on what `ruled_out` found, if anything."""
    for sentence in describe(assumed, y, labels):
        advice = "If such values can occur, fit with bounds or a target scale that allow them."
        warnings.warn(f"{sentence} {consequence} {advice}", RuledOutWarning, stacklevel=3)


def unwarned() -> warnings.catch_warnings:
    """For a caller that names the rows itself: a predictive knows only their positions."""
    return warnings.catch_warnings(action="ignore", category=RuledOutWarning)

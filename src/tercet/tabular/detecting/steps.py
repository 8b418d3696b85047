"""The step to which a target is recorded, as a person would write it."""

import numpy as np

from tercet.tabular.model.assumption import Assumption

COARSE_STEPS = 30
"""A target whose spread is fewer steps than this is modelled as rounded to its step."""
OFF_GRID = 1e-3
"""The most, in steps, by which a value on the grid may miss it."""

_COUNTED_STEPS = 5000  # whole numbers spread wider, such as prices, are amounts and not counts
_TIED_SHARE = 0.8  # a step other than 1 shows in ties: at most this share of values is distinct
_FEWEST_OFF_THE_MODE = 5  # fewer rows could all be even, or all be halves, by chance
_PRECISION = 1e-6  # of the largest value: what is lost in float32, or in seven printed digits
_MOST_DIGITS, _MOST_PLACES = 15, 6


def find_grid(y: np.ndarray, resolution: float | str) -> tuple[float, float]:
    """The step, or 0, and one value on the grid.

    >>> find_grid(np.float32([5.1, 5.2, 5.4, 6.0] * 3).astype(float), "auto")
    (0.1, 0.0)
    """
    levels, counts = np.unique(y, return_counts=True)
    if resolution != "auto":
        step = float(resolution)
        return step, _origin(levels, step) if step and _is_grid(levels, step, levels[0]) else 0.0
    if len(levels) == 1:
        return float(levels[0] == 0), 0.0  # nothing but zeros is most likely a count
    is_whole = (levels == np.round(levels)).all() and abs(levels).max() < 2**40
    is_shown = len(levels) <= _TIED_SHARE * len(y) and len(y) - counts.max() >= _FEWEST_OFF_THE_MODE
    # Two values lie on any grid, and show one only if they are whole.
    step = _even_spacing(levels) if is_shown and (len(levels) > 2 or is_whole) else 0.0
    if step and spread(y) <= COARSE_STEPS * step:
        return step, _origin(levels, step)
    return 1.0 if is_whole and spread(y) <= _COUNTED_STEPS else 0.0, 0.0


def last_digit(values: np.ndarray) -> float:
    """1 for whole numbers, 0.1 for tenths and so on; 0 for values that are not rounded."""
    sizes = (10.0**-places for places in range(_MOST_PLACES + 1))
    return next((size for size in sizes if _is_grid(values, size)), 0.0)


def tidied(y: np.ndarray, grid: Assumption) -> np.ndarray:
    """With the values that all but lie on the grid exactly there."""
    nearest = grid.likelihood.recording.rounded(y)
    return np.where(abs(nearest - y) <= OFF_GRID * grid.step, nearest, y)


def spread(y: np.ndarray) -> float:
    """The interquartile range of all values but the commonest, which may be an atom."""
    levels, counts = np.unique(y, return_counts=True)
    others = y[y != levels[counts.argmax()]] if len(levels) > 1 else y
    return float(np.ptp(np.quantile(others, [0.25, 0.75])))


def _even_spacing(levels: np.ndarray) -> float:
    """The shortest decimal, or one over such, that steps through all the levels; else 0."""
    gaps, span = np.diff(levels), np.ptp(levels)
    gaps = gaps[gaps > _PRECISION * span]  # 0.1 + 0.2 is not quite 0.3
    rough = span / np.round(span / gaps.min()) if len(gaps) else span
    for digits in range(1, _MOST_DIGITS + 1):
        for step in (float(f"{rough:.{digits}g}"), 1 / float(f"{1 / rough:.{digits}g}")):
            if _is_grid(levels, step, levels[0]):
                return step
    return 0.0


def _origin(levels: np.ndarray, step: float) -> float:
    if _is_grid(levels, step):
        return 0.0
    short = float(f"{levels[0]:.7g}")
    return short if _is_grid(levels, step, short) else float(levels[0])


def _is_grid(values: np.ndarray, step: float, origin: float = 0.0) -> bool:
    steps = (values - origin) / step
    allowed = min(_PRECISION * abs(values).max() / step, OFF_GRID)
    return bool((abs(steps - np.round(steps)) <= allowed).all())

"""The stretch of the line that a recorded value stands for: a point, a cell or a half line."""

from typing import Any, NamedTuple

import numpy as np

from tercet.errors import TercetError
from tercet.predictive.base import Predictive
from tercet.predictive.numerics import Array, namespaces

ABOVE, EXACT, BELOW = 1, 0, -1
"""Where the truth lies, beside the recorded value."""

_SIDES: dict[Any, int] = {1: ABOVE, 0: EXACT, -1: BELOW, "above": ABOVE, "": EXACT, "below": BELOW}


class Observation(NamedTuple):
    """Arrays of the targets' shape. None says that no row is of that kind, and spares the work.

    Attributes:
        value: A point, the middle of a cell, or the end of a half line.
        side: `ABOVE` or `BELOW` for a half line, and otherwise `EXACT`.
        width: A cell's width, and otherwise 0.
    """

    value: Array
    side: Array | None = None
    width: Array | None = None

    def ends(self) -> tuple[Array, Array]:
        """The least and the greatest value of the stretch."""
        xp, _ = namespaces(*self)
        half = 0 if self.width is None else self.width / 2
        low, high = self.value - half, self.value + half
        if self.side is None:
            return low, high
        return xp.where(self.side < 0, -xp.inf, low), xp.where(self.side > 0, xp.inf, high)

    def log_score(self, dist: Predictive) -> Array:
        """The log of a point's density, a cell's mass over its width, or a half line's mass."""
        if self.side is None and self.width is None:
            return dist.log_prob(self.value)
        xp, _ = namespaces(*self, dist._first_array)
        low, high = self.ends()
        is_point = low == high
        # Both branches are computed, so each gets a harmless stand-in for the other's rows.
        density = dist.log_prob(xp.where(is_point, self.value, 0))
        mass = dist.log_mass(low, xp.where(is_point, xp.inf, high))
        is_cell = ~is_point & xp.isfinite(low) & xp.isfinite(high)
        width = xp.where(is_cell, xp.where(is_cell, high, 1) - xp.where(is_cell, low, 0), 1)
        return xp.where(is_point, density, mass - xp.log(width))


def read_sides(censored: Any) -> np.ndarray:
    """Censoring as `ABOVE`, `EXACT` and `BELOW`, from truth values, numbers or words.

    >>> read_sides([True, False, "below", "", "Above"]).tolist()
    [1, 0, -1, 0, 1]
    """
    given = np.asarray(censored, dtype=None if hasattr(censored, "dtype") else object)
    if given.dtype == bool or (given.dtype.kind in "iuf" and np.isin(given, (-1, 0, 1)).all()):
        return given.astype(np.int8)
    keys = [each.strip().lower() if isinstance(each, str) else each for each in given.flat]
    for place, key in enumerate(keys):
        if key not in _SIDES:
            raise TercetError(
                "censored must hold only True and False, or 'above', 'below' and ''; "
                f"row {np.unravel_index(place, given.shape)[0]} is {given.flat[place]}"
            )
    return np.array([_SIDES[key] for key in keys], np.int8).reshape(given.shape)


def sides_of(censored: Any, shape: tuple[int, ...]) -> np.ndarray:
    """`read_sides` in the targets' `shape`, from None, one per row, or one per row and target."""
    if censored is None:
        return np.zeros(shape, np.int8)
    sides = read_sides(censored)
    if sides.shape not in (shape, shape[:1], (*shape[:1], 1)):
        raise TercetError(
            f"censored must have one flag per row, {shape[:1]}, or per target; got {sides.shape}"
        )
    by_row = sides if sides.shape == shape else sides.reshape(-1, *[1] * (len(shape) - 1))
    return np.broadcast_to(by_row, shape)

"""Bring points into the region that the axes and the constraints leave."""

from collections.abc import Sequence

import numpy as np

from tercet.decisions.experiments.axes import Axis, Range, to_digits
from tercet.decisions.experiments.constraints import Constraint, all_hold, columns_in

_MOST_PROJECTIONS = 20
_RIDGE = 1e-13  # keeps the equations solvable where constraints repeat each other
_EXACT_DIGITS = 12  # of a setting that a constraint fixes; more would show the float's rounding
_ENOUGH_ROUND = 0.2  # if this share of the points needs no such digits, the others are left out
_MOST_SECONDS = 10  # of the search for whole numbers that fit


class Region:
    """A point is a row with one number for each axis."""

    def __init__(self, axes: Sequence[Axis], constraints: Sequence[Constraint]) -> None:
        self.axes, self.constraints = axes, constraints
        self._low, self._high = np.array([(axis.low, axis.high) for axis in axes]).T
        self._factors = np.reshape([each.factors for each in constraints], (-1, len(axes)))
        self._bounds = np.array([each.bound for each in constraints])
        self._is_equality = np.array([each.relation == "=" for each in constraints], bool)

    def at(self, shares: np.ndarray) -> np.ndarray:
        return np.column_stack([a.at(own) for a, own in zip(self.axes, shares.T, strict=True)])

    def shares(self, points: np.ndarray) -> np.ndarray:
        return np.column_stack([a.shares(own) for a, own in zip(self.axes, points.T, strict=True)])

    def settled(self, points: np.ndarray) -> np.ndarray:
        """Nearby points that are rounded and meet the constraints. Those with none are left out.

        Columns are rounded in turn, the coarsest first, and those that follow make up for it.
        """
        points, is_free = points.copy(), self._low < self._high
        tied = columns_in(self.constraints)
        for at in np.setdiff1d(np.arange(len(self.axes)), tied):
            points[:, at] = self.axes[at].rounded(points[:, at])
        if not self.constraints:
            return points
        points, is_round = self._projected(points, is_free), np.ones(len(points), bool)
        for at in sorted(
            tied, key=lambda at: (self.axes[at].count, self._low[at] - self._high[at])
        ):
            axis, moved, is_free[at] = self.axes[at], points.copy(), False
            moved[:, at] = axis.rounded(points[:, at])
            moved = self._projected(moved, is_free)
            if axis.count == np.inf:  # it may keep the digits that a constraint needs
                is_lost = ~all_hold(self.constraints, moved)
                moved[is_lost], is_round[is_lost] = points[is_lost], False
                moved[is_lost, at] = to_digits(points[is_lost, at], _EXACT_DIGITS)
            points = moved
        is_met = all_hold(self.constraints, points)
        has_enough_round = np.sum(is_met & is_round) > _ENOUGH_ROUND * is_met.sum()
        return points[is_met & is_round if has_enough_round else is_met]

    def any_point(self) -> np.ndarray:
        """One point or none, by linear programming. A list counts as the range between its ends."""
        from scipy import optimize

        # In units that make every range and every constraint about 1, as the solver's tolerance is
        # an absolute one.
        is_whole = np.array([isinstance(axis, Range) and axis.is_whole for axis in self.axes])
        unit = np.where(is_whole | (self._low == self._high), 1, self._high - self._low)
        factors, bounds = self._factors * unit, self._bounds - self._factors @ self._low
        size = abs(factors).max(axis=1)
        found = optimize.milp(
            np.zeros(len(self.axes)),
            integrality=is_whole,
            bounds=(0, (self._high - self._low) / unit),
            constraints=optimize.LinearConstraint(
                factors / size[:, None],
                np.where(self._is_equality, bounds / size, -np.inf),
                bounds / size,
            ),
            options={"time_limit": _MOST_SECONDS},
        )
        return self._low + unit * np.reshape([] if found.x is None else found.x, (-1, len(unit)))

    def _projected(self, points: np.ndarray, is_free: np.ndarray) -> np.ndarray:
        """Each point takes the shortest step, in shares, onto the constraints that it has broken:

            step = -W A' (A W A')^-1 (A x - b), where W holds the axes' squared slopes.

        A setting that passes its end stays there, and the others step again (Michelot, 1986).
        """
        points, factors = points.copy(), self._factors
        can_move = np.tile(is_free, (len(points), 1))
        is_active = np.tile(self._is_equality, (len(points), 1))
        for _ in range(_MOST_PROJECTIONS):
            is_open = ~all_hold(self.constraints, points) & can_move.any(axis=1)
            if not is_open.any():
                break
            x = points[is_open]
            excess = x @ factors.T - self._bounds
            is_active[is_open] |= excess > 0
            slopes = np.column_stack(
                [axis.slope(own) + 0 * own for axis, own in zip(self.axes, x.T, strict=True)]
            )
            slopes *= can_move[is_open]
            normals = is_active[is_open, :, None] * factors * slopes[:, None]
            lengths = np.linalg.norm(normals, axis=2, keepdims=True)
            lengths[lengths == 0] = np.inf
            normals /= lengths
            products = normals @ normals.mT + _RIDGE * np.eye(len(factors))
            x -= (
                slopes
                * (normals.mT @ np.linalg.solve(products, excess[..., None] / lengths))[..., 0]
            )
            inside = x.clip(self._low, self._high)
            is_stuck = (inside == points[is_open]).all(axis=1) & (inside == x).all(axis=1)
            can_move[is_open] &= (inside == x) & ~is_stuck[:, None]
            points[is_open] = inside
        return points

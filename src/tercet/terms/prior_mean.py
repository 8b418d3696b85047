"""A formula's or a simulator's value f, which the members correct:

    mean = intercept + slope f + member(x, f),

or the same between logarithms. The members' priors are then scaled to what that line leaves, which
is why a dozen rows can be enough.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tercet.storage.fields import Fields

_TRUSTED_SLOPE_SD = 0.3
_FLOOR_SHARE = 1e-6  # of the least value in training


@dataclass(frozen=True, kw_only=True)
class PriorMean:
    """
    Attributes:
        column: Among the encoded ones.
        floor: If the line is between logarithms, f counts as at least this. Otherwise None.
    """

    column: int
    intercept: float
    slope: float
    floor: float | None

    @classmethod
    def fit(
        cls, column: int, values: np.ndarray, y: np.ndarray, weight: np.ndarray, in_logs: bool
    ) -> Self:
        """The slope is a posterior mean, under three equally likely accounts of the formula.

        It is about right (a slope near 1), it is in other units (any slope), or it is useless (0).
        """
        f = values[:, column]
        floor = float(f"{_FLOOR_SHARE * f.min():.0g}") if in_logs else None
        f, y = (np.log(f), np.log(y)) if in_logs else (f, y)
        centre, level = np.average(f, weights=weight), np.average(y, weights=weight)
        f, y, slope = f - centre, y - level, 1.0
        if (spread := weight @ f**2) > 0 and y.any():
            fitted = weight @ (f * y) / spread
            widest = weight @ y**2 / spread
            error = weight @ (y - fitted * f) ** 2 / max(weight.sum() - 2, 1) / spread
            error = max(error, np.finfo(float).eps * widest)
            means, variances = np.array([[1, 0, 0], [_TRUSTED_SLOPE_SD**2, widest, 0]])
            logs = -((fitted - means) ** 2 / (variances + error) + np.log(variances + error)) / 2
            each = means + variances / (variances + error) * (fitted - means)
            slope = float(np.average(each, weights=np.exp(logs - logs.max())))
        return cls(column=column, intercept=float(level - slope * centre), slope=slope, floor=floor)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """The line's value, in the target's units."""
        f = values[:, self.column]
        if self.floor is None:
            return self.intercept + self.slope * f
        return np.exp(self.intercept + self.slope * np.log(np.maximum(f, self.floor)))

    def write(self) -> dict[str, Any]:
        return {
            "column": self.column,
            "intercept": self.intercept,
            "slope": self.slope,
            "floor": self.floor,
        }

    @classmethod
    def read(cls, fields: Fields, encoded: int) -> Self:
        return cls(
            column=fields.count("column", encoded - 1),
            intercept=fields.number("intercept"),
            slope=fields.number("slope"),
            floor=fields.optional("floor", fields.number),
        )

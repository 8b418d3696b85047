"""What all the training rows had in common, and so a suggested experiment should have too."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from tercet.files.limits import MAX_COLUMNS
from tercet.storage.fields import Fields
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.columns import Number
from tercet.tabular.encoding.decades import log_knee

_FEWEST_RECIPES = 4  # fewer can share a sum by chance
_MOST_PARTS, _SEARCHED_ROWS = 128, 1000  # they bound the time of the search for sums
# Parts are rounded when they are written down, as in 0.33 + 0.33 + 0.33. So a sum may vary by these
# shares of its total, and of its parts' widest range.
_SLACK_OF_TOTAL, _SLACK_OF_RANGE = 0.03, 0.05
_SPARSITY = 1e-3  # a penalty on the parts' number, which keeps two mixtures apart


class ConstantSum(NamedTuple):
    parts: tuple[str, ...]
    total: float


@dataclass(frozen=True)
class Regularities:
    """
    Attributes:
        whole: The columns that held only whole numbers.
        mixtures: The sets of columns whose sum never changed.
        log_knees: For each column that spans decades, where its log scale ends near zero.
    """

    whole: tuple[str, ...]
    mixtures: tuple[ConstantSum, ...]
    log_knees: dict[str, float]

    @classmethod
    def of_encoded(cls, encoder: TableEncoder, values: np.ndarray) -> Self:
        numbers = {}
        for index, column in enumerate(encoder.columns):
            if isinstance(column, Number) and column.averages:
                own = values[:, np.searchsorted(encoder.source, index)]
                if column.gap_share:  # a gap was encoded as the average
                    own = np.where(own == column.averages[0], np.nan, own)
                numbers[column.name] = own
        return cls.of(numbers)

    @classmethod
    def of(cls, numbers: dict[str, np.ndarray]) -> Self:
        """From each column's values, with NaN for a gap.

        >>> share = np.array([0.1, 0.25, 0.5, 0.9])
        >>> found = Regularities.of({"oil": share, "coats": np.arange(4.0), "water": 1 - share})
        >>> found.whole, found.mixtures
        (('coats',), (ConstantSum(parts=('oil', 'water'), total=1.0),))
        """
        whole = [name for name, own in numbers.items() if not (np.floor(own) < own).any()]
        parts = {name: own for name, own in numbers.items() if 0 <= own.min() < own.max()}
        mixtures = tuple(_mixtures(parts)) if 1 < len(parts) <= _MOST_PARTS else ()
        knees = {name: knee for name, own in parts.items() if (knee := log_knee(own))}
        return cls(tuple(whole), mixtures, knees)

    def write(self) -> dict[str, Any]:
        return {
            "whole": self.whole,
            "mixtures": [each._asdict() for each in self.mixtures],
            "log_knees": [{"name": name, "knee": knee} for name, knee in self.log_knees.items()],
        }

    @classmethod
    def read(cls, fields: Fields) -> Self:
        mixtures = [
            ConstantSum(tuple(each.texts("parts")), each.number("total"))
            for each in fields.parts("mixtures", MAX_COLUMNS, least=0)
        ]
        knees = {
            each.plain("name", str): each.number("knee")
            for each in fields.parts("log_knees", MAX_COLUMNS, least=0)
        }
        return cls(tuple(fields.texts("whole")), tuple(mixtures), knees)


def _mixtures(columns: dict[str, np.ndarray]) -> Iterator[ConstantSum]:
    """Minus one part is a constant plus the others, so a regression gives them slopes of 1."""
    from scipy.optimize import nnls

    names, step = list(columns), -(-len(next(iter(columns.values()))) // _SEARCHED_ROWS)
    some = np.unique(np.column_stack([own[::step] for own in columns.values()]), axis=0)
    if len(some) < _FEWEST_RECIPES:
        return
    some = some / some.max()
    root = np.asarray(np.linalg.qr(some - some.mean(axis=0), mode="r"))
    sizes, found = np.linalg.norm(root, axis=0), set[int]()
    for first in np.argsort(-sizes):
        if first in found or not sizes[first]:
            continue
        others = np.delete(np.arange(len(names)), first)
        design = np.vstack([root[:, others], _SPARSITY * sizes[others]])
        slopes = nnls(design, np.r_[-root[:, first], 0], maxiter=50 * len(names))[0]
        places = np.union1d(others[slopes > 0.5], [first])
        parts = [columns[names[place]] for place in places]
        sums, widest = np.sum(parts, axis=0), max(map(np.ptp, parts))
        if np.ptp(sums) <= min(_SLACK_OF_TOTAL * sums.max(), _SLACK_OF_RANGE * widest):
            found.update(places)
            yield ConstantSum(tuple(names[place] for place in places), _roundest(sums))


def _roundest(sums: np.ndarray) -> float:
    """The number with the fewest digits that lies among these."""
    low, middle, high = sums.min() * (1 - 1e-6), float(np.median(sums)), sums.max() * (1 + 1e-6)
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next(each for each in rounded if low <= each <= high)

"""How far a row lies from the training rows, from their covariance alone."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tercet.ensemble.folds import Split

# Few axes for the rows, so that the space which they span does not give the rows away.
_MOST_AXES, _ROWS_PER_AXIS = 64, 4
_LEAST_VARIANCE = 1e-4  # of any direction, as a share of the average
_FOLDS = 5
_USUAL_SHARE = 0.99


@dataclass(frozen=True)
class Distance:
    """The Mahalanobis distance, under the shrunk covariance of Ledoit and Wolf (2004).

    Attributes:
        centre, spread: Of each column.
        axes, variances: `(k, columns)` and `(k,)`: the standardised rows' chief principal axes.
        other_variance: That of every other direction.
        usual: The distance within which 99% of unseen rows lie.

    >>> from tercet.ensemble.folds import GroupSplit
    >>> rows = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]], 500)
    >>> distance = Distance.of(rows, GroupSplit.of_rows(500))
    >>> (distance.excess(np.array([[1.5, 1.5], [1.5, -1.5]])) > 0).tolist()
    [False, True]
    """

    centre: np.ndarray
    spread: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    other_variance: np.ndarray
    usual: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, split: Split, *, same_units: bool = False) -> Self:
        """From `(rows, columns)`. The folds of `split` show how far unseen rows usually lie."""
        rows = np.asarray(rows, float)
        whole = cls._unchecked(rows, same_units)
        unseen = [
            cls._unchecked(rows[fold.training], same_units).lengths(rows[fold.held_out])
            for fold in split.folds(_FOLDS, 1 / _FOLDS, np.random.default_rng(0))
            if len(fold.training)
        ]
        return whole._reaching(np.concatenate(unseen) if unseen else whole.lengths(rows))

    @classmethod
    def _unchecked(cls, rows: np.ndarray, same_units: bool) -> Self:
        centre, spread, (count, width) = rows.mean(axis=0), _spread(rows, same_units), rows.shape
        standard = (rows - centre) / spread
        # The covariances of a column that one row dominates would be that row's other values.
        squares = standard**2
        standard = standard * (2 * squares.max(axis=0) < squares.sum(axis=0))
        _, singular, axes = np.linalg.svd(standard, full_matrices=False)
        variances = singular**2 / count
        average = variances.sum() / width or 1.0
        share = max(_shrinkage(standard, variances), _LEAST_VARIANCE)
        kept = min(_MOST_AXES, count // _ROWS_PER_AXIS, width)
        other = variances[kept:].sum() / max(1, width - kept)
        shrunk = (1 - share) * np.append(variances[:kept], other) + share * average
        return cls(centre, spread, axes[:kept], shrunk[:-1], shrunk[-1], np.array(1e-6))

    def accepting(self, rows: np.ndarray) -> Self:
        """With a usual distance that holds these other unseen rows as well."""
        return self._reaching(self.lengths(rows))

    def _reaching(self, lengths: np.ndarray) -> Self:
        reach = np.quantile(lengths, _USUAL_SHARE, method="higher")
        return replace(self, usual=np.maximum(self.usual, reach))

    def whitened(self, rows: np.ndarray) -> np.ndarray:
        """Each row's offset from the centre, in coordinates where its length is the distance."""
        standard = (rows - self.centre) / self.spread
        along = standard @ self.axes.T
        across = standard - along @ self.axes
        return along / np.sqrt(self.variances) @ self.axes + across / np.sqrt(self.other_variance)

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.whitened(rows), axis=1)

    def excess(self, rows: np.ndarray) -> np.ndarray:
        """0 up to the usual distance, and 1 at twice that."""
        return np.maximum(self.lengths(rows) / self.usual - 1, 0)


def _spread(rows: np.ndarray, same_units: bool) -> np.ndarray:
    """At least a quarter of the range, so that a rare value of a sparse column is not far away."""
    spread = np.maximum(rows.std(axis=0), np.ptp(rows, axis=0) / 4)
    size = abs(rows).max(axis=0)
    if same_units:
        spread, size = np.full_like(spread, spread.max()), size.max()
    return np.where(spread > 1e-9 * size, spread, np.where(size > 0, size, 1))


def _shrinkage(centred: np.ndarray, variances: np.ndarray) -> float:
    """The weight of the average variance m against the sample covariance S, of these eigenvalues:

    min(1, b^2 / d^2), with d^2 = |S - m I|^2 and b^2 = sum over rows x of |x x' - S|^2 / n^2.
    """
    count, width = centred.shape
    size = np.sum(variances**2)
    dispersion = size - variances.sum() ** 2 / width
    error = (np.mean(np.sum(centred**2, axis=1) ** 2) - size) / count
    return float(error / dispersion) if 0 <= error < dispersion else 1.0

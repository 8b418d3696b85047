"""Each draw's expected utility for a count or a rounded outcome: the sum of P(Y = y) U(y).

Where the possible values are too many, neighbours form runs, each a few hundredths of a standard
deviation long. A run has its exact mass, and the average utility of values spread over it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import special

from tercet.decisions.parts import recording_of, require_finite
from tercet.decisions.quadrature import cell_edges
from tercet.decisions.utility import Utility, evaluate
from tercet.predictive import Predictive, Recorded

_PROBES = special.ndtr(np.arange(-7, 7.1, 0.5))  # a count's cdf has no digits farther out
_MOST_VALUES = 2048  # up to so many are summed one by one
_RUNS_PER_CELL, _VALUES_PER_RUN = 48, 32


class Sums:
    """For the draws `parts`, `(S, rows)`: E[U | draw] = weights(row) @ the row's utilities."""

    def __init__(self, parts: Predictive) -> None:
        self.parts, self.recording = parts, recording_of(parts)
        if isinstance(parts, Recorded):
            edges = [self.recording.record(z) for z in cell_edges(parts.latent)]
        else:
            require_finite(parts.variance())
            levels = np.broadcast_to(_PROBES[:, None, None], _PROBES.shape + parts.shape)
            edges = [row.ravel() for row in parts.quantile(levels).T]
        self.run_ends = [self._run_ends(require_finite(row)) for row in edges]

    def _run_ends(self, edges: np.ndarray) -> np.ndarray:
        """The index on the grid of each run's last value. The first run is one value."""
        recording = self.recording
        low, high = (
            np.floor(recording.index(recording.low)),
            np.ceil(recording.index(recording.high)),
        )
        ends = np.r_[np.rint(recording.index(edges)), low, high]
        ends = np.unique(ends[np.isfinite(ends)])
        if ends[-1] - ends[0] < _MOST_VALUES:
            return np.arange(ends[0], ends[-1] + 1)
        between = np.rint(np.linspace(ends[:-1], ends[1:], _RUNS_PER_CELL + 1))
        # A bound or a narrow part may put much mass on an edge, so each is a run of its own.
        return np.union1d(between, ends[1:] - 1)

    def _values(self, index: np.ndarray) -> np.ndarray:
        return np.clip(self.recording.on_grid(index), self.recording.low, self.recording.high)

    def weights(self, row: int) -> np.ndarray:
        """Each draw's mass on each run, `(S, runs)`."""
        parts, ends = self.parts[:, row], self._values(self.run_ends[row][:-1])
        below = parts.cdf(np.broadcast_to(ends[:, None], ends.shape + parts.shape))
        return require_finite(np.diff(below, axis=0, prepend=0, append=1).T)

    def utilities(self, utility: Utility, actions: Sequence[Any]) -> Iterator[np.ndarray]:
        """For each row, `run_utilities`."""
        return (self.run_utilities(row, utility, actions) for row in range(len(self.run_ends)))

    def run_utilities(self, row: int, utility: Utility, actions: Sequence[Any]) -> np.ndarray:
        """Each action's average utility on each run, `(runs, A)`."""
        ends = self.run_ends[row]
        lengths = np.diff(ends, prepend=ends[0] - 1)
        counts = np.minimum(lengths, _VALUES_PER_RUN).astype(int)
        run, starts = np.repeat(np.arange(len(ends)), counts), np.cumsum(counts) - counts
        share = (np.arange(len(run)) - starts[run] + 0.5) / counts[run]
        y = self._values(ends[run] - np.floor(share * lengths[run]))
        sums = [np.add.reduceat(evaluate(utility, action, y), starts) for action in actions]
        return np.transpose(sums) / counts[:, None]

    def likely_values(self, row: int, count: int) -> np.ndarray:
        """Up to `count` possible outcomes, spread over where the mass lies."""
        below = self.weights(row).mean(axis=0).cumsum()
        runs = np.searchsorted(below, special.ndtr(np.linspace(-4, 4, count)))
        return self._values(self.run_ends[row][np.unique(runs)])

    def atoms_near(self, y: float) -> np.ndarray:
        """The possible values on each side of `y`."""
        return self._values(np.floor(self.recording.index(y)) + np.arange(2))

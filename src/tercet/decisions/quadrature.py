"""Each draw's expected utility, accurate even where the utility has kinks or steps.

The outcome's axis is cut into cells, on each of which every draw's density f is close to a
polynomial. With nodes y_j and their Lagrange polynomials L_j,

    E[U] = sum over cells and j of f(y_j) * integral of L_j(y) U(y) dy.

The integrals do not involve f. So a kink is hunted down once for all draws, and for all rows that
share its cell, and what remains is a matrix product.

A warped or bounded outcome is integrated on its latent scale, where the density is smooth and the
bound is one more kink of U. A hurdle's atoms are added as terms of their own.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from tercet.decisions.parts import require_finite
from tercet.decisions.utility import Utility, evaluate
from tercet.predictive import Predictive
from tercet.predictive.layers import simple_parts, unrecorded
from tercet.predictive.truncated import Truncated

_PROBES = special.ndtr(np.arange(-8.5, 8.1, 0.5))
_ORDER, _PIECES, _DEPTH, _TOLERANCE = 9, 8, 8, 1e-9
_MOST_ROUGH = 16  # a cell with more breaks than this is noisy, and its errors average out
_BLOCK = 10_000  # (action, cell) pairs in flight

# Gauss-Lobatto nodes include a cell's ends, so no step can hide beside them.
_top = legendre.Legendre.basis(_ORDER - 1)
_NODES = np.r_[0, (_top.deriv().roots().real + 1) / 2, 1]
_WEIGHTS = 1 / (_ORDER * (_ORDER - 1) * _top(2 * _NODES - 1) ** 2)
_TO_SERIES = np.linalg.inv(legendre.legvander(2 * _NODES - 1, _ORDER - 1))
_PIECE_NODES = (np.arange(_PIECES)[:, None] + _NODES) / _PIECES
_TO_CELL = legendre.legvander(2 * _PIECE_NODES.ravel() - 1, _ORDER - 1) @ _TO_SERIES


class Quadrature:
    """For the draws `parts`, `(S, rows)`: E[U | draw] = weights(row) @ the row's utilities."""

    def __init__(self, parts: Predictive) -> None:
        self.latent, self.recording = unrecorded(parts)
        self.edges = cell_edges(self.latent)
        self.bounds = np.array([self.recording.low, self.recording.high])
        self.has_hurdle = np.isfinite(self.bounds) & (self.latent._mass_at_infinity() is not None)

    def weights(self, row: int) -> np.ndarray:
        """Each draw's density at every node, and then its chance of each hurdle: `(S, terms)`."""
        latent = self.latent[:, row]
        densities = _node_densities(latent, self.edges[row])
        if not self.has_hurdle.any():
            return densities
        atoms = np.array(latent._mass_at_infinity())[self.has_hurdle].T
        return require_finite(np.hstack([(1 - atoms.sum(axis=1))[:, None] * densities, atoms]))

    def utilities(self, utility: Utility, actions: Sequence[Any]) -> Iterator[np.ndarray]:
        """For each row: the integrals of L_j U, and then U on each hurdle, `(terms, A)`."""

        def latent_utility(action: Any, z: np.ndarray) -> np.ndarray:
            return evaluate(utility, action, self.recording.record(z))

        # A complex number holds a cell's two ends as one sortable value.
        ends = np.concatenate([row[:-1] + 1j * row[1:] for row in self.edges])
        cells, places = np.unique(ends, return_inverse=True)
        integrals = _utility_integrals(latent_utility, actions, cells.real, cells.imag - cells.real)
        atoms = self.bounds[self.has_hurdle]
        on_atoms = [evaluate(utility, action, atoms) if len(atoms) else () for action in actions]
        starts = np.cumsum([len(row) - 1 for row in self.edges])[:-1]
        for own in np.split(places, starts):
            yield np.hstack([integrals[:, own].reshape(len(actions), -1), on_atoms]).T

    def likely_values(self, row: int, count: int) -> np.ndarray:
        """Up to `count` possible outcomes, spread over where the mass lies."""
        edges = self.edges[row]
        return self.recording.record(edges[:: -(-len(edges) // count)])

    def atoms_near(self, y: float) -> np.ndarray:
        """The values that may have mass of their own."""
        return self.bounds[np.isfinite(self.bounds)]


def cell_edges(parts: Predictive) -> list[np.ndarray]:
    """For each row of `parts`, `(S, rows)`, edges at most one sd apart wherever a draw has mass."""
    # A mixture's own quantiles would need a search, and could step over a narrow part.
    parts = simple_parts(parts)
    probes = _PROBES.reshape(-1, *[1] * len(parts.shape))
    quantiles = parts.quantile(np.broadcast_to(probes, _PROBES.shape + parts.shape))
    quantiles = quantiles.reshape(len(_PROBES), -1, parts.shape[-1])
    require_finite(np.where(quantiles[-1] > quantiles[0], quantiles, np.nan))
    # Rounding to a power of two makes like draws, and like rows, share their edges. The odd
    # factor keeps nodes from falling in step with a utility that jumps at round numbers.
    spacing = np.ldexp(np.pi / 4, np.frexp(np.diff(quantiles, axis=0))[1])
    edges = (np.rint(quantiles[1:] / spacing) * spacing).reshape(-1, parts.shape[-1])
    if isinstance(parts, Truncated):  # its density jumps at the age, so a cell must start there
        age = parts.low.reshape(-1, parts.shape[-1]).max(axis=0)
        edges = np.vstack([np.maximum(edges, age), np.where(np.isfinite(age), age, edges[0])])
    return [np.unique(row) for row in edges.T]


def _node_densities(parts: Predictive, edges: np.ndarray) -> np.ndarray:
    """The density of each of one row's draws, `(S,)`, at every cell's nodes: `(S, nodes)`."""
    widths = np.diff(edges)[:, None]
    y = edges[:-1, None] + widths * _NODES
    logs = parts.log_prob(np.broadcast_to(y[..., None], y.shape + parts.shape))
    # A narrow draw's last trace, at the edge of a vast cell, must not be spread across that cell.
    logs[:, [0, -1]] = np.minimum(logs[:, [0, -1]], logs[:, [1, -2]] + 10)
    densities = np.exp(logs).reshape(y.size, -1).T
    return require_finite(densities / (densities @ (widths * _WEIGHTS).ravel())[:, None])


def _utility_integrals(
    utility: Utility, actions: Sequence[Any], left: np.ndarray, width: np.ndarray
) -> np.ndarray:
    """The integral of L_j U for every action, cell and node j: `(actions, cells, nodes)`."""
    blocks = []
    for start in range(0, len(actions) * len(left), _BLOCK):
        pairs = np.arange(start, min(start + _BLOCK, len(actions) * len(left)))
        action, cell = np.divmod(pairs, len(left))
        blocks.append(_integrate(utility, actions, action, left[cell], width[cell]))
    return np.concatenate(blocks).reshape(len(actions), len(left), _ORDER)


def _integrate(
    utility: Utility,
    actions: Sequence[Any],
    action: np.ndarray,
    left: np.ndarray,
    width: np.ndarray,
) -> np.ndarray:
    """Split cells into pieces, and split again each piece on which U is not a polynomial."""
    levels, origin = [], np.arange(len(left))
    for depth in range(_DEPTH):
        y = left[:, None, None] + width[:, None, None] * _PIECE_NODES
        values = _evaluate(utility, actions, action[origin], y)
        if depth == 0:
            allowed = _TOLERANCE * np.ptp(values, axis=(1, 2)) + 1e-14 * abs(values).max(
                axis=(1, 2)
            )
        roughness = abs(values.reshape(-1, _ORDER) @ _TO_SERIES[-2:].T).sum(axis=1)
        rough = roughness.reshape(-1, _PIECES) > allowed[origin, None] * _PIECES ** (depth + 1)
        rough &= (np.bincount(origin, rough.sum(axis=1)) <= _MOST_ROUGH)[origin, None]
        rough &= depth + 1 < _DEPTH
        levels.append((values * _WEIGHTS * (width / _PIECES)[:, None, None], rough))
        parent = rough.nonzero()[0]
        if not len(parent):
            break
        left, width, origin = y[rough][:, 0], width[parent] / _PIECES, origin[parent]

    integrals = np.empty((0, _ORDER))
    for pieces, rough in reversed(levels):
        pieces[rough] = integrals
        integrals = pieces.reshape(len(pieces), -1) @ _TO_CELL
    return integrals


def _evaluate(
    utility: Utility, actions: Sequence[Any], action: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Call the utility once for each run of equal `action`."""
    values, bounds = np.empty(y.shape), np.flatnonzero(np.diff(action, prepend=-1, append=-1))
    for start, stop in pairwise(bounds):
        values[start:stop] = utility(actions[action[start]], y[start:stop])
    return values

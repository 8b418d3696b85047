"""Each draw's expected utility, accurate even where the utility has kinks or steps.

The outcome's axis is cut into cells, on each of which every draw's density f is close to a
polynomial. With nodes y_j and their Lagrange polynomials L_j,

    E[U] = sum over cells and j of f(y_j) * integral of L_j(y) U(y) dy.

The integrals do not involve f. So a kink is hunted down once for all draws, and for all rows that
share its cell, and what remains is a matrix product.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from tercet.errors import TercetError
from tercet.predictive import Predictive

Utility = Callable[[Any, np.ndarray], Any]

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


def cell_edges(parts: Predictive) -> list[np.ndarray]:
    """For each row of `parts`, `(S, rows)`, edges at most one sd apart wherever a draw has mass."""
    quantiles = parts.quantile(np.broadcast_to(_PROBES[:, None, None], _PROBES.shape + parts.shape))
    if not (np.isfinite(quantiles).all() and (quantiles[-1] > quantiles[0]).all()):
        raise TercetError("dist needs a finite centre and a variance above zero in every row")
    # Rounding to a power of two makes like draws, and like rows, share their edges. The odd
    # unit keeps nodes from falling in step with a utility that jumps at round numbers.
    spacing = np.ldexp(np.pi / 4, np.frexp(np.diff(quantiles, axis=0))[1])
    return [np.unique(row) for row in (np.rint(quantiles[1:] / spacing) * spacing).T]


def node_densities(parts: Predictive, edges: np.ndarray) -> np.ndarray:
    """The density of each of one row's draws, `(S,)`, at every cell's nodes: `(S, nodes)`."""
    widths = np.diff(edges)[:, None]
    y = edges[:-1, None] + widths * _NODES
    logs = parts.log_prob(np.broadcast_to(y[..., None], y.shape + parts.shape))
    # A narrow draw's last trace, at the edge of a vast cell, must not be spread across that cell.
    logs[:, [0, -1]] = np.minimum(logs[:, [0, -1]], logs[:, [1, -2]] + 10)
    densities = np.exp(logs).reshape(y.size, -1).T
    return densities / (densities @ (widths * _WEIGHTS).ravel())[:, None]


def utility_integrals(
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
    with np.errstate(all="ignore"):  # a NaN is reported below, with its cause
        for start, stop in pairwise(bounds):
            values[start:stop] = _call(utility, actions[action[start]], y[start:stop])
    if not np.isfinite(values).all():
        where = tuple(np.argwhere(~np.isfinite(values))[0])
        came = "NaN" if np.isnan(values[where]) else values[where]
        raise TercetError(
            f"utility returned {came} for action {actions[action[where[0]]]!r} at y = "
            f"{y[where]:.6g}; it must be finite for every outcome that the predictive allows"
        )
    return values


def _call(utility: Utility, action: Any, y: np.ndarray) -> np.ndarray:
    # A utility written in JAX compiles anew for each length, so offer only a few lengths.
    padded = np.full(max(512, 1 << y.size.bit_length()), y.flat[0])
    padded[: y.size] = y.ravel()
    result = np.asarray(utility(action, padded))
    numeric = result.dtype.kind in "biuf"
    if numeric and result.shape == padded.shape:
        return result[: y.size].reshape(y.shape)
    # One number is a sure payoff only if it ignores y; a utility that averages over y does not.
    if numeric and result.shape == ():
        again = [utility(action, np.array([end])) for end in (y.min(), y.max())]
        if np.array_equal(again, [result, result], equal_nan=True):
            return result
    raise TercetError(
        f"utility(action, y) must return one number for each y, shape {padded.shape}; for "
        f"action {action!r} it returned {result.dtype} of shape {result.shape}"
    )

"""Columns with which the target can only rise, or only fall:

    mean = network(x) + sum over c of softplus(head_c(x)) curve_c(place_c).

Here x lacks those columns, so the noise, its shape and the loadings cannot undo the direction. A
place runs from 0 to `STEPS` as a column runs through its values in the direction of a rising
target, and a curve climbs by a positive share of 1 in each step. The logarithms of the shares are a
cosine series whose terms shrink, so a curve is smooth unless the rows object.

Each column has two curves, whose mix lets the shape change with x. With several columns, two more
curves follow how high all of them are, and how high any is, which lets them act together.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tercet.predictive.numerics import Array, namespaces
from tercet.storage.fields import Fields

MAX_COLUMNS = 40
# Model files depend on these three.
STEPS, _RISE, _MINOR_SHIFT = 24, 1.5, 2.0
RISE_SDS = (0.3, 0.3, 2.0)
"""The usual prior sd of each head's bend, line and level."""

_ORDERS = np.arange(1, STEPS)
_COSINES = np.cos(np.pi * np.outer(_ORDERS, np.arange(STEPS) + 0.5) / STEPS)
_SERIES = (1.5 * _COSINES / _ORDERS[:, None] ** 1.25).astype(np.float32)
_ROUGHNESS_SPREAD = 0.5  # the prior sd of the logarithm of the whole series' scale
# Past the data a curve goes on with its last step, plus this share of an average one, times a
# log-normal factor with this sd.
_RESTART_SHARE, _BEYOND_SPREAD = 0.1, 0.8
_FARTHEST = 1e6


@dataclass(frozen=True, kw_only=True, eq=False)
class Monotone:
    """
    Attributes:
        columns, signs: `(columns,)`: their places among the encoded ones, and 1 or -1.
        knots: `(columns, STEPS + 1)`: the value, times its sign, at each whole place.
    """

    columns: np.ndarray
    signs: np.ndarray
    knots: np.ndarray

    @classmethod
    def fit(cls, signs: dict[int, int], values: np.ndarray) -> Self:
        """Knots lie halfway between even and equally filled, so a long tail gets its share."""
        knots = []
        for column, sign in signs.items():
            seen = np.unique(sign * values[:, column])
            seen = seen if len(seen) > 1 else seen + np.array([0, max(1, abs(seen[0]))])
            share = (np.linspace(0, 1, len(seen)) + (seen - seen[0]) / np.ptp(seen)) / 2
            knots.append(np.interp(np.linspace(0, 1, STEPS + 1), share, seen))
        return cls(
            columns=np.array([*signs]), signs=np.array([*signs.values()]), knots=np.array(knots)
        )

    @property
    def curves(self) -> int:
        return 2 * len(self.columns) + 2 * (len(self.columns) > 1)

    def places(self, values: np.ndarray) -> np.ndarray:
        """`(rows, curves)`, from encoded rows. The first are the columns' own."""
        own = np.empty((len(values), len(self.columns)))
        for at, (x, knots) in enumerate(
            zip((self.signs * values[:, self.columns]).T, self.knots, strict=True)
        ):
            below = np.minimum(x - knots[0], 0) / (knots[1] - knots[0])
            above = np.maximum(x - knots[-1], 0) / (knots[-1] - knots[-2])
            own[:, at] = np.interp(x, knots, np.arange(STEPS + 1)) + below + above
        own = own.clip(-_FARTHEST, _FARTHEST)
        if len(self.columns) == 1:
            return np.hstack([own, own])
        share, root = np.clip(own / STEPS, 0, 1), 1 / len(self.columns)
        every, some = np.prod(share, axis=1) ** root, 1 - np.prod(1 - share, axis=1) ** root
        return np.column_stack([own, own, STEPS * every, STEPS * some])

    def write(self) -> dict[str, Any]:
        return {"columns": self.columns, "signs": self.signs, "knots": self.knots}

    @classmethod
    def read(cls, fields: Fields, encoded: int) -> Self:
        columns = fields.array("columns", (None,), int)
        if not 0 < len(columns) <= MAX_COLUMNS or not np.isin(columns, np.arange(encoded)).all():
            raise ValueError("its parts disagree on the monotone columns")
        return cls(
            columns=columns,
            signs=fields.array("signs", columns.shape, int),
            knots=fields.array("knots", (len(columns), STEPS + 1)),
        )


def step_shares(parameters: Array) -> Array:
    """Each curve's climb in each step, from as many parameters with N(0, 1) priors."""
    xp, _ = namespaces(parameters)
    logs = xp.exp(_ROUGHNESS_SPREAD * parameters[..., :1]) * (parameters[..., 1:] @ _SERIES)
    shares = xp.exp(logs - logs.max(axis=-1, keepdims=True))
    return shares / shares.sum(axis=-1, keepdims=True)


def with_ends(shares: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """`shares`, and then a slope below the data and one above, which no row can inform."""
    ends = shares[..., [0, -1]] + _RESTART_SHARE / STEPS
    factors = generator.lognormal(0, _BEYOND_SPREAD, (len(ends), 1, 2))
    return np.concatenate([shares, ends * factors], axis=-1)


def monotone_shifts(shares: Array, heads: Array, places: Array) -> Array:
    """The sum above, from shares `(..., curves, steps)` and heads `(curves, ..., rows)`."""
    xp, _ = namespaces(shares, heads)
    count, at = len(heads), places.T[:, None]
    ramps = xp.clip(at - np.arange(STEPS, dtype=np.float32)[None, :, None], 0, 1) - 0.5
    if shares.shape[-1] > STEPS:
        ramps = xp.concatenate([ramps, xp.minimum(at, 0), xp.maximum(at - STEPS, 0)], axis=1)
    major = max(1, count // 2 - 1)  # each column's first curve; the others start smaller
    return sum(
        _RISE
        * xp.logaddexp(heads[c] - _MINOR_SHIFT * (c >= major), 0)
        * (shares[..., c, :] @ ramps[c])
        for c in range(count)
    )

"""Atoms on the bounds, with chances of their own. `Bounded(..., hurdle=...)` makes one."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tercet.likelihoods.base import Likelihood, Outputs
from tercet.predictive.inflated import Inflated
from tercet.predictive.numerics import LOG_ZERO, Array, namespaces
from tercet.predictive.observation import ABOVE, BELOW, EXACT, Observation

# The prior sd of an atom's log odds, and a limit that holds far from the data. Model files
# depend on both.
_ODDS_SD, _ODDS_LIMIT = 2.0, 25.0


@dataclass(frozen=True)
class Hurdle(Likelihood):
    """The shape holds each atom's log odds against `between`, and then the shape of that."""

    between: Likelihood
    at_low: bool
    at_high: bool

    @property
    def sides(self) -> list[int]:
        return [BELOW] * self.at_low + [ABOVE] * self.at_high

    @property
    def shape_size(self) -> int:
        return len(self.sides) + self.between.shape_size

    def in_units_of(self, sd: float) -> Self:
        return replace(self, between=self.between.in_units_of(sd))

    def distribution(self, mean: Array, variance: Array, shape: Array | None) -> Inflated:
        assert shape is not None
        chances, rest = self._log_chances(shape)
        return Inflated(self.between.distribution(mean, variance, rest), *chances)

    def log_score(self, outputs: Outputs, seen: Observation) -> Array:
        """A half line holds its atom, and what `between` puts there."""
        (lowest, between, highest), rest = self._log_chances(outputs.shape)
        score = between + self.between.log_score(outputs._replace(shape=rest), seen)
        if seen.side is None:
            return score
        xp, _ = namespaces(score)
        atom = xp.where(seen.side == BELOW, lowest, xp.where(seen.side == ABOVE, highest, LOG_ZERO))
        return xp.logaddexp(atom, score)

    def _log_chances(self, shape: Array) -> tuple[tuple[Array, Array, Array], Array | None]:
        """Of the lowest value, of one between and of the highest; and the rest of the shape."""
        xp, _ = namespaces(shape)
        own, rest = xp.split(shape, [len(self.sides)])
        own = list(_ODDS_LIMIT * xp.tanh(own * _ODDS_SD / _ODDS_LIMIT))
        never = xp.full_like(own[0], LOG_ZERO)
        lowest, highest = own[0] if self.at_low else never, own[-1] if self.at_high else never
        log_total = functools.reduce(xp.logaddexp, own, 0.0)
        return (lowest - log_total, -log_total, highest - log_total), rest if len(rest) else None

    def start_shape(self, seen: Observation, weight: np.ndarray) -> np.ndarray:
        """The odds that the rows show, with half a row added to each count."""
        half_a_row = weight[weight > 0].mean() / 2
        counts = {s: weight[seen.side == s].sum() + half_a_row for s in (BELOW, EXACT, ABOVE)}
        log_odds = [np.log(counts[side] / counts[EXACT]) / _ODDS_SD for side in self.sides]
        return np.r_[log_odds, self.between.start_shape(seen, weight)]

    def teaches_warm_start(self, seen: Observation) -> Array:
        """A row on an atom may say nothing of where the other values lie."""
        return ~np.isin(seen.side, self.sides)  # type: ignore[arg-type]

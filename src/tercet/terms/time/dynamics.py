"""How a series wanders. With t in usual steps between dates, and 0 at the last training date,

    value(t) = level(t) + trend t + swing(t) + shock(t)
               + sum over each season's harmonics of a(t) cos(2 pi f t) + b(t) sin(2 pi f t).

The level, a and b are random walks, and the trend is constant. The level also has a slope. That
and the swing fade back to zero (Ornstein-Uhlenbeck processes), and the shock is new at each date.
This is Harvey's (1989) structural model in continuous time, so dates may be uneven.

The state holds, in place of the level and its slope, the `climb` that the fading slope has still
to make, and the `goal`, level + climb. Time then only scales each entry of the state.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

GOAL, CLIMB, TREND, SWING, SHOCK, FIRST_WAVE = range(6)
"""The places in a state."""

_KEPT_STEPS = 8  # most tables have few lengths of step, such as those of the months


class Paces(NamedTuple):
    """Sds, as multiples of the usual change from one date to the next, and lives in steps.

    Each is `(hypotheses,)`.

    Attributes:
        level, season: How far the level walks in a step, and a first harmonic in its season.
        slope, swing: Their sds in the long run. In one life, each fades by a factor of e.
        trend, first_season: The prior sds of the trend, and of a season at the first date.
    """

    level: np.ndarray
    slope: np.ndarray
    slope_life: np.ndarray
    trend: np.ndarray
    swing: np.ndarray
    swing_life: np.ndarray
    shock: np.ndarray
    season: np.ndarray
    first_season: np.ndarray


@dataclass(frozen=True)
class Dynamics:
    """
    Attributes:
        seasons: `(harmonics, 2)`: each one's season, as a length in steps, and its order k.
    """

    paces: Paces
    seasons: np.ndarray

    @property
    def size(self) -> int:
        return FIRST_WAVE + 2 * len(self.seasons)

    @cached_property
    def climb_sd(self) -> np.ndarray:
        return self.paces.slope * self.paces.slope_life

    def design(self, times: np.ndarray) -> np.ndarray:
        """`(times, size)`: the value is this times the state."""
        lengths, orders = self.seasons.T
        angles, ones = 2 * np.pi * np.outer(times, orders / lengths), np.ones_like(times)
        return np.column_stack([ones, -ones, times, ones, ones, np.cos(angles), np.sin(angles)])

    def first_covariance(self) -> np.ndarray:
        """`(hypotheses, size, size)`: before a series' first date, if its level were known."""
        paces, climb = self.paces, self.climb_sd**2
        others = [paces.trend**2, paces.swing**2, paces.shock**2]
        waves = np.outer(paces.first_season**2, self._wave_shares)
        return _covariance(np.column_stack([climb, climb, *others, waves]), climb)

    def matrices(self, steps: np.ndarray) -> tuple[np.ndarray, ...]:
        """What so many steps do to each of some states, with first axes `(states, hypotheses)`.

        Returns the factor on the mean, the factor on the covariance, and what that then gains.
        """
        if len(steps) > 1 and np.ptp(steps):
            return self._matrices(steps)
        if (key := round(float(steps[0]), 9)) not in self._usual_matrices:
            if len(self._usual_matrices) == _KEPT_STEPS:
                return self._matrices(steps[:1])
            self._usual_matrices[key] = self._matrices(steps[:1])
        return self._usual_matrices[key]

    def passage(self, steps: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same factor on the mean, and the variance that the value gains."""
        factor, gained, pushed = self._changes(steps)
        return factor, np.sum(design**2 * gained, axis=-1) - 2 * pushed

    def correlations(self, covariance: np.ndarray, start: float, steps: np.ndarray) -> np.ndarray:
        """Between the values at these rising `steps` after `start`, apart from their shocks.

        For steps a <= b, the covariance is design_b' factor(b - a) covariance_a design_a.
        """
        design = self.design(start + steps) * (np.arange(self.size) != SHOCK)
        _, outer, gained = self._matrices(steps)
        with_value = ((covariance * outer + gained) @ design[:, None, :, None])[..., 0]
        found = np.zeros((len(steps), len(steps)))
        for a, step in enumerate(steps):
            carried = self._changes(steps[a:] - step)[0] * with_value[a]
            found[a, a:] = found[a:, a] = np.sum(carried.mean(axis=1) * design[a:], axis=-1)
        sds = np.sqrt(found.diagonal())
        return found / np.outer(sds, sds)

    def _changes(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each entry's factor and gain in variance; and the gain in the covariance of the goal and
        the climb, both of which one push of the slope moves.
        """
        paces, climb, steps = self.paces, self.climb_sd**2, steps[:, None]
        factor = np.ones((len(steps), len(climb), self.size))
        factor[..., CLIMB] = np.exp(-steps / paces.slope_life)
        factor[..., SWING] = np.exp(-steps / paces.swing_life)
        factor[..., SHOCK] = steps == 0
        walking, fading = self._variances
        gained = steps[..., None] * walking + (1 - factor**2) * fading
        return factor, gained, 2 * climb * (1 - factor[..., CLIMB])

    def _matrices(self, steps: np.ndarray) -> tuple[np.ndarray, ...]:
        factor, gained, pushed = self._changes(steps)
        return factor, factor[..., None] * factor[..., None, :], _covariance(gained, pushed)

    @cached_property
    def _usual_matrices(self) -> dict[float, tuple[np.ndarray, ...]]:
        return {}

    @cached_property
    def _wave_shares(self) -> np.ndarray:
        """The variance of harmonic k is that of the first, over k."""
        return np.tile(1 / self.seasons[:, 1], 2)

    @cached_property
    def _variances(self) -> np.ndarray:
        """That of one step of each entry that walks, and the long run's of each that fades."""
        paces, climb = self.paces, self.climb_sd**2
        walking, fading = both = np.zeros((2, len(climb), self.size))
        walking[:, GOAL] = paces.level**2 + 2 * climb / paces.slope_life
        per_cycle = self._wave_shares / np.tile(self.seasons[:, 0], 2)
        walking[:, FIRST_WAVE:] = np.outer(paces.season**2, per_cycle)
        fading[:, CLIMB], fading[:, SWING], fading[:, SHOCK] = climb, paces.swing**2, paces.shock**2
        return both


def _covariance(variances: np.ndarray, of_goal_and_climb: np.ndarray) -> np.ndarray:
    covariance = variances[..., None] * np.eye(variances.shape[-1])
    covariance[..., GOAL, CLIMB] = covariance[..., CLIMB, GOAL] = of_goal_and_climb
    return covariance

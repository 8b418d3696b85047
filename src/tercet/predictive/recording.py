"""How a latent value z becomes a recorded target: y = clip(round(warp.inverse(z)))."""

import math
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from tercet.predictive.numerics import Array, namespaces
from tercet.predictive.observation import ABOVE, BELOW, EXACT, Observation
from tercet.predictive.warps import Line, Warp

# In steps: a value this near a multiple of the step is that multiple, as after a trip in float32.
_ON_GRID = 1e-4
_FINEST_PHASE, _FINEST_STEP = 10**4, 10**9  # as denominators, for a step of 1


@dataclass(frozen=True)
class Recording:
    """The defaults record z itself.

    Attributes:
        low, high: Bounds. Whatever would pass one is recorded on it. With a step, they must
            be values of the grid.
        step, phase: Targets are rounded to (k + phase) * step for a whole k; a step of 0 is none.
    """

    warp: Warp = field(default_factory=Line)
    low: float = -math.inf
    high: float = math.inf
    step: float = 0.0
    phase: float = 0.0

    @property
    def support(self) -> tuple[float, float]:
        """What no target passes: the bounds, or the ends of the warp's domain."""
        low, high = self.warp.domain
        return max(low, self.low), min(high, self.high)

    def on_grid(self, index: Array) -> Array:
        """The target that is `index` steps along."""
        # 3 / 10 is the number that is typed as 0.3, and 3 * 0.1 is not.
        step = Fraction(self.step).limit_denominator(round(_FINEST_STEP / min(self.step, 1)))
        phase = Fraction(self.phase).limit_denominator(_FINEST_PHASE)
        parts = index * float(phase.denominator) + phase.numerator
        return parts * float(step.numerator) / float(step.denominator * phase.denominator)

    def index(self, y: Array) -> Array:
        """The inverse of `on_grid`; a fraction if `y` is off the grid."""
        return y / self.step - self.phase

    def rounded(self, y: Array) -> Array:
        if not self.step:
            return y
        return self.on_grid(namespaces(y)[0].floor(self.index(y) + 0.5))

    def record(self, z: Array) -> Array:
        xp, _ = namespaces(z)
        return xp.clip(self.rounded(self.warp.inverse(z)), self.low, self.high)

    def latent(self, y: Array) -> Array:
        """warp.forward(y), which is infinite from the ends of its domain outward."""
        xp, _ = namespaces(y)
        low, high = self.warp.domain
        outside = (y <= low) | (y >= high)
        z = self.warp.forward(xp.where(outside, float(self.warp.inverse(np.zeros(()))), y))
        return xp.where(y <= low, -xp.inf, xp.where(y >= high, xp.inf, z))

    def threshold(self, y: Array, inclusive: bool = True) -> Array:
        """The z below which the record is at most `y` or, if not `inclusive`, less than `y`."""
        xp, _ = namespaces(y)
        if self.step:
            index = self.index(y)
            index = xp.floor(index + _ON_GRID) if inclusive else xp.ceil(index - _ON_GRID) - 1
            y = self.on_grid(index + 0.5)  # the upper edge of the last cell that counts
        none = y < self.low if inclusive else y <= self.low
        every = y >= self.high if inclusive else y > self.high
        return xp.where(none, -xp.inf, xp.where(every, xp.inf, self.latent(y)))

    def rules_out(self, y: Array, side: Array = EXACT) -> Array:
        """Whether no z could have given each record."""
        xp, _ = namespaces(y)
        low, high = self._stretch(y, side)
        slack = _ON_GRID * self.step
        below, above = (y < self.low - slack) & (side <= 0), (y > self.high + slack) & (side >= 0)
        return below | above | xp.isposinf(low) | xp.isneginf(high)

    def _stretch(self, y: Array, side: Array) -> tuple[Array, Array]:
        xp, _ = namespaces(y)
        y = xp.clip(xp.where(side == EXACT, self.rounded(y), y), self.low, self.high)
        return (
            xp.where(side < 0, -xp.inf, self.threshold(y, inclusive=False)),
            xp.where(side > 0, xp.inf, self.threshold(y)),
        )

    def observe(self, y: Array, side: Array | None = None) -> Observation:
        """The stretch of z that each record stands for. A censored one includes `y` itself."""
        xp, _ = namespaces(y)
        low, high = self._stretch(y, EXACT if side is None else side)
        from_start, to_end = xp.isneginf(low), xp.isposinf(high)
        closed = xp.isfinite(low) & xp.isfinite(high)
        start, stop = xp.where(closed, low, 0), xp.where(closed, high, 0)
        value = xp.where(closed, (start + stop) / 2, xp.where(to_end, low, high))
        is_bounded = math.isfinite(self.low) or math.isfinite(self.high)
        has_open_cell = self.step and self.support != (self.low, self.high)
        has_half_lines = side is not None or is_bounded or has_open_cell
        sides = xp.where(to_end, ABOVE, xp.where(from_start, BELOW, EXACT)).astype(np.int8)
        return Observation(
            value, sides if has_half_lines else None, stop - start if self.step else None
        )

    def log_jacobian(self, y: Array, seen: Observation) -> Array:
        """What turns the log score of `seen` into one in the units of `y`."""
        xp, _ = namespaces(y)
        is_open = xp.zeros(y.shape, bool) if seen.side is None else seen.side != EXACT
        if seen.width is not None:
            stretch = xp.log(xp.where(seen.width > 0, seen.width, self.step) / self.step)
        else:
            inside = xp.isfinite(self.latent(y))
            stretch = self.warp.log_slope(
                xp.where(inside, y, float(self.warp.inverse(np.zeros(()))))
            )
        return xp.where(is_open, 0, stretch)

    def describe_support(self) -> str:
        """Such as "at least 0", for a message."""
        (start, end), limits = self.warp.domain, []
        if (low := self.support[0]) > -math.inf:
            limits.append(f"{'above' if start == low and not self.step else 'at least'} {low:g}")
        if (high := self.support[1]) < math.inf:
            limits.append(f"{'below' if end == high and not self.step else 'at most'} {high:g}")
        return " and ".join(limits)

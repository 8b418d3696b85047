"""Targets that cannot pass a floor or a ceiling."""

import math
from dataclasses import dataclass, replace

from tercet.errors import TercetError
from tercet.likelihoods.base import Likelihood, Wrapper
from tercet.likelihoods.hurdle import Hurdle
from tercet.predictive import Recording


@dataclass(frozen=True)
class Bounded(Wrapper):
    """A value that would pass `low` or `high` is recorded on it, as in the Tobit model.

    Args:
        hurdle: `"low"`, `"high"` or `"both"`: those bounds also have a chance of their own, for
            targets such as spending, which is often exactly zero.
    """

    low: float | None = None
    high: float | None = None
    hurdle: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.recording.low < self.recording.high:
            raise TercetError(f"bounds need low < high; got {self.low!r} and {self.high!r}")
        needed = {None: [], "low": [self.low], "high": [self.high], "both": [self.low, self.high]}
        if None in needed.get(self.hurdle, [None]):
            raise TercetError(
                f"hurdle must be None, or name bounds that are given: 'low', 'high' or 'both'; "
                f"got {self.hurdle!r}"
            )

    @property
    def noise(self) -> Likelihood:
        if self.hurdle is None:
            return self.base.noise
        return Hurdle(self.base.noise, at_low=self.hurdle != "high", at_high=self.hurdle != "low")

    @property
    def recording(self) -> Recording:
        inner = self.base.recording
        low = max(inner.low, -math.inf if self.low is None else float(self.low))
        high = min(inner.high, math.inf if self.high is None else float(self.high))
        return replace(inner, low=low, high=high)

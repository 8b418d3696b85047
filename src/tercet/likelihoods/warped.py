"""Noise on another scale than the target's own."""

from dataclasses import dataclass, replace

from tercet.errors import TercetError, require_positive
from tercet.likelihoods.base import Wrapper
from tercet.predictive import Recording
from tercet.predictive.warps import Line, Warp


@dataclass(frozen=True)
class Warped(Wrapper):
    """`base` describes `warp.forward(y)`, and the networks learn on that scale."""

    warp: Warp

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.warp, Warp):
            raise TercetError(f"warp must be a Warp, such as Log(); got {self.warp!r}")
        if self.base.recording.warp != Line():
            raise TercetError(f"a likelihood takes one warp, and {self.base!r} has one already")

    @property
    def recording(self) -> Recording:
        return replace(self.base.recording, warp=self.warp)


@dataclass(frozen=True)
class Standardised(Wrapper):
    """The networks learn (z - centre) / unit, where z is the target after any warp."""

    centre: float
    unit: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive("unit", self.unit)

    @property
    def standardisation(self) -> Line:
        inner = self.base.standardisation
        return Line(self.centre + self.unit * inner.origin, self.unit * inner.scale)

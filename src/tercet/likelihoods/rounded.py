"""Counts, grades and coarse readings."""

from dataclasses import dataclass, replace

from tercet.errors import require_positive
from tercet.likelihoods.base import Wrapper
from tercet.predictive import Recording


@dataclass(frozen=True)
class Rounded(Wrapper):
    """Targets are recorded as the nearest `origin + k * step`, and scored by that cell's mass.

    Any bounds must be such values themselves.
    """

    step: float = 1.0
    origin: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive("step", self.step)

    @property
    def recording(self) -> Recording:
        phase = round(self.origin / self.step % 1, 9) % 1
        return replace(self.base.recording, step=float(self.step), phase=phase)

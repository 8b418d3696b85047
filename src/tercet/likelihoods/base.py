"""What every likelihood offers the stages."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tercet.errors import TercetError
from tercet.predictive import Predictive, Recorded, Recording
from tercet.predictive.numerics import Array, namespaces
from tercet.predictive.observation import EXACT, Observation
from tercet.predictive.warps import Line


class Outputs(NamedTuple):
    """What the networks give for each target, on their own scale.

    Attributes:
        shape: A likelihood's further parameters, `(shape_size, *mean.shape)`; None if it has none.
    """

    mean: Array
    variance: Array
    shape: Array | None = None


def linearised(at: Outputs, change: Outputs) -> Outputs:
    """Outputs moved by a first-order `change`; the variance in its logarithm, to stay positive."""
    xp, variance = namespaces(at.mean)[0], at.variance
    if variance is not None:
        variance = variance * xp.exp(xp.clip(change.variance / variance, -10, 10))
    shape = None if at.shape is None else at.shape + change.shape
    return Outputs(at.mean + change.mean, variance, shape)


class Likelihood(ABC):
    """A likelihood of your own is a frozen dataclass with `distribution`.

    The mean and variance stages are its warm start: they give `mean` and `variance`. It may ask
    for `shape_size` more numbers. Those start at `start_shape`, have a standard normal prior, and
    are inferred in the posterior stage. Curvature comes from `log_prob`, by autodiff.
    """

    @property
    def shape_size(self) -> int:
        return 0

    @abstractmethod
    def distribution(self, mean: Array, variance: Array, shape: Array | None) -> Predictive:
        """The distribution of each recorded target."""

    def log_score(self, outputs: Outputs, seen: Observation) -> Array:
        """Of what was seen, on the networks' scale. A kind of noise may have a quicker form."""
        return seen.log_score(self.distribution(*outputs))

    def start_shape(self, seen: Observation, weight: np.ndarray) -> np.ndarray:
        """`(shape_size,)`: where the shape starts, given some rows on the networks' scale."""
        return np.zeros(self.shape_size)

    def in_units_of(self, sd: float) -> "Likelihood":
        """The same noise for values that are `sd` times as large. Most kinds have no scale."""
        return self

    def teaches_warm_start(self, seen: Observation) -> Array:
        """Which targets the mean and variance stages learn from; by default all."""
        return True

    @property
    def noise(self) -> "Likelihood":
        """The part that speaks of values on the networks' scale. Only it is compiled."""
        return self

    @property
    def recording(self) -> Recording:
        """How a value becomes a recorded target."""
        return Recording()

    @property
    def standardisation(self) -> Line:
        """From the warped scale to the networks'."""
        return Line()

    def observe(self, y: np.ndarray, side: np.ndarray | None = None) -> Observation:
        """The stretch of the networks' scale that each recorded target stands for."""
        recording, line = self.recording, self.standardisation
        if recording == Recording():
            return Observation(line.forward(y), side)
        ruled_out = recording.rules_out(y, EXACT if side is None else side)
        if ruled_out.any():
            raise TercetError(
                f"the likelihood takes the target to be {recording.describe_support()}, but "
                f"{ruled_out.sum():,} are not; the first is {y[ruled_out][0]:g}"
            )
        value, side, width = recording.observe(y, side)
        return Observation(line.forward(value), side, None if width is None else width / line.scale)

    def log_jacobian(self, y: np.ndarray, side: np.ndarray | None = None) -> np.ndarray:
        """What turns the log score of `observe(y, side)` into one in the units of `y`."""
        seen = self.recording.observe(y, side)
        is_closed = True if seen.side is None else seen.side == EXACT
        return self.recording.log_jacobian(y, seen) - is_closed * np.log(self.standardisation.scale)

    def to_networks_scale(self, y: np.ndarray) -> np.ndarray:
        """The point on the networks' scale that is recorded as `y` before any rounding."""
        return self.standardisation.forward(self.recording.latent(y))


@dataclass(frozen=True)
class Wrapper(Likelihood):
    """A likelihood that changes how the values of another, `base`, are recorded."""

    base: Likelihood

    def __post_init__(self) -> None:
        if not isinstance(self.base, Likelihood):
            raise TercetError(
                f"{type(self).__name__} wraps a likelihood, such as Normal(); got {self.base!r}"
            )

    @property
    def shape_size(self) -> int:
        return self.noise.shape_size

    @property
    def noise(self) -> Likelihood:
        return self.base.noise

    @property
    def recording(self) -> Recording:
        return self.base.recording

    @property
    def standardisation(self) -> Line:
        return self.base.standardisation

    def distribution(self, mean: Array, variance: Array, shape: Array | None) -> Predictive:
        line = self.standardisation
        noise = self.noise.in_units_of(line.scale)
        latent = noise.distribution(line.inverse(mean), line.scale**2 * variance, shape)
        return latent if self.recording == Recording() else Recorded(latent, self.recording)

"""The distribution of a target that is warped, bounded or rounded on its way from a latent one."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tercet.errors import RuledOutWarning
from tercet.predictive.base import Predictive
from tercet.predictive.crps import crps_by_quadrature, panel_edges
from tercet.predictive.draws import WeightedDraws
from tercet.predictive.gaussian import MomentMatched
from tercet.predictive.numerics import Array, Key, is_traced, namespaces
from tercet.predictive.recorded_moments import recorded_moments
from tercet.predictive.recording import Recording
from tercet.predictive.shared_effects import SharedEffects
from tercet.predictive.tree import STATIC

# The CRPS is summed exactly over this many cells around the median. Farther out, the cdf's steps
# are small enough to integrate as a curve.
_EXACT_CELLS = 48


@dataclass(frozen=True, eq=False, repr=False)
class Recorded(Predictive):
    """The distribution of `recording.record(Z)`, for Z ~ `latent`.

    >>> from tercet.predictive import Gaussian
    >>> count = Recorded(Gaussian(1.2, 1.0), Recording(low=0, step=1))
    >>> count.interval(0.9).tolist(), round(float(count.cdf(0)), 3)
    ([0.0, 3.0], 0.242)
    """

    latent: Predictive
    recording: Recording = field(metadata=STATIC)

    def __post_init__(self) -> None:
        """Its one array field is a predictive, so there is nothing to align."""

    @property
    def step(self) -> float:
        return self.recording.step

    @property
    def bounds(self) -> tuple[float, float]:
        return self.recording.low, self.recording.high

    def components(self) -> "Recorded":
        return Recorded(self.latent.components(), self.recording)

    def pooled(self, effects: SharedEffects | None = None) -> "Recorded":
        return Recorded(self.latent.pooled(effects), self.recording)

    def moment_matched(self) -> MomentMatched:
        if isinstance(self.latent, WeightedDraws):
            return self.latent.split_variance(*recorded_moments(self.latent.parts, self.recording))
        return super().moment_matched()

    def _as_draws(self) -> "Recorded":
        return Recorded(self.latent._as_draws(), self.recording)

    def _truncated(self, low: Array, high: Array) -> "Recorded":
        return Recorded(self.latent._truncated(*map(self._edge, (low, high))), self.recording)

    def _edge(self, y: Array) -> Array:
        """`threshold`, for a `y` that may be infinite."""
        return np.where(np.isinf(y), y, self.recording.threshold(np.where(np.isinf(y), 0, y)))

    def _mean_and_variance(self) -> tuple[Array, Array]:
        return recorded_moments(self.latent, self.recording)

    def mean(self) -> Array:
        return self._mean_and_variance()[0]

    def variance(self) -> Array:
        return self._mean_and_variance()[1]

    def log_prob(self, y: Any) -> Array:
        xp, _ = namespaces(y := self._argument(y))
        ruled_out = self.recording.rules_out(y)
        if not is_traced(y) and ruled_out.any():
            self._warn_of(np.asarray(y), np.asarray(ruled_out))
        y = xp.where(ruled_out, float(self.recording.record(np.zeros(()))), y)
        seen = self.recording.observe(y)
        score = seen.log_score(self.latent) + self.recording.log_jacobian(y, seen)
        return xp.where(ruled_out, -xp.inf, score)

    def _warn_of(self, y: np.ndarray, ruled_out: np.ndarray) -> None:
        first = np.argwhere(np.atleast_1d(ruled_out))[0]
        place = f" in row {first[-len(self.shape)]}" if self.shape else ""
        others = f" and {ruled_out.sum() - 1:,} more" if ruled_out.sum() > 1 else ""
        warnings.warn(
            f"the model takes the target to be {self.recording.describe_support()}, which rules "
            f"out {np.atleast_1d(y)[tuple(first)]:g}{place}{others}, so the log score is infinite. "
            "If such values can occur, fit again with bounds or a target scale that allow them",
            RuledOutWarning,
            stacklevel=3,
        )

    def _at(self, method: Any, threshold: Array, none: float, every: float) -> Array:
        """A latent probability, which at an infinite threshold is known without asking."""
        xp, _ = namespaces(threshold)
        found = method(xp.where(xp.isinf(threshold), 0, threshold))
        return xp.where(
            xp.isneginf(threshold), none, xp.where(xp.isposinf(threshold), every, found)
        )

    def cdf(self, y: Any) -> Array:
        return self._at(self.latent.cdf, self.recording.threshold(self._argument(y)), 0, 1)

    def cdf_below(self, y: Any) -> Array:
        threshold = self.recording.threshold(self._argument(y), inclusive=False)
        return self._at(self.latent.cdf, threshold, 0, 1)

    def log_cdf(self, y: Any) -> Array:
        threshold = self.recording.threshold(self._argument(y))
        return self._at(self.latent.log_cdf, threshold, -np.inf, 0)

    def log_survival(self, y: Any) -> Array:
        threshold = self.recording.threshold(self._argument(y))
        return self._at(self.latent.log_survival, threshold, 0, -np.inf)

    def quantile(self, p: Any) -> Array:
        z = self.latent.quantile(p)
        y = self.recording.record(z)
        if not self.step:
            return y
        # Where `p` is a value's own cdf, rounding in the search must not move on to the next.
        xp, _ = namespaces(y)
        edge = self.recording.threshold(y, inclusive=False)
        finite = xp.isfinite(edge) & xp.isfinite(z)
        on_edge = finite & (abs(xp.where(finite, z, 0) - edge) < 1e-9 * (1 + abs(edge)))
        return xp.where(on_edge, self.recording.rounded(y - self.step), y)

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.recording.record(self.latent.sample(key, sample_shape))

    def crps(self, y: Any) -> Array:
        xp, _ = namespaces(y := self._argument(y))
        smooth = Recorded(self.latent, replace(self.recording, step=0.0))
        edges = panel_edges(lambda p: smooth.recording.record(self.latent._rough_quantile(p)))
        if not self.step:
            return crps_by_quadrature(self.cdf, edges, y)
        first = xp.round(self.recording.index(edges[len(edges) // 2])) - _EXACT_CELLS // 2
        ends = [self.recording.on_grid(first + k) for k in range(_EXACT_CELLS + 1)]
        window = tuple(xp.broadcast_to(end, y.shape) for end in (ends[0], ends[-1]))
        total = crps_by_quadrature(smooth.cdf, edges, y, window)
        for start in ends[:-1]:
            below, start = (xp.broadcast_to(a, y.shape) for a in (self.cdf(start), start))
            before_y = xp.clip(y - start, 0, self.step)
            total = total + below**2 * before_y + (1 - below) ** 2 * (self.step - before_y)
        return total

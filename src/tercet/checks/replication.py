"""Posterior predictive checks: do data simulated from the model look like the real data?"""

import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tercet.checks import observations
from tercet.checks.display import axis, plain_legend
from tercet.errors import TercetError, require_count, require_level
from tercet.predictive import Predictive
from tercet.predictive.copula import Coupled
from tercet.predictive.layers import by_kind, unrecorded
from tercet.predictive.numerics import numpy_generator
from tercet.predictive.scores import pit_range

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BLOCK = 200_000  # simulated values in flight
_LEAST_LEVEL = 1e-15  # keeps a quantile finite


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck:
    """The result of `predictive_check`: the statistic of the real and of each simulated table."""

    name: str
    observed: np.ndarray
    replicated: np.ndarray
    alpha: float

    @property
    def p_value(self) -> float:
        """The share of replicates whose statistic is at least the observed one."""
        return float(np.mean(self.replicated >= self.observed))

    @property
    def passed(self) -> bool:
        """Whether the observed statistic is in neither tail. A tie counts for the model."""
        other_tail = float(np.mean(self.replicated <= self.observed))
        return min(self.p_value, other_tail) >= self.alpha / 2

    @property
    def table(self) -> pd.DataFrame:
        low, high = np.quantile(self.replicated, [self.alpha / 2, 1 - self.alpha / 2])
        row = {"statistic": self.name, "observed": self.observed.mean()}
        row |= {"replicated_low": low, "replicated_high": high, "p_value": self.p_value}
        return pd.DataFrame([row])

    def __repr__(self) -> str:
        row = self.table.iloc[0]
        return (
            f"Predictive check of {self.name} {'passed' if self.passed else 'failed'}: observed "
            f"{row.observed:.4g}, simulated {row.replicated_low:.4g} to {row.replicated_high:.4g} "
            f"(p = {self.p_value:.3f})"
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the replicates' statistics, and the observed one among them."""
        ax = axis(ax)
        ax.stairs(*np.histogram(self.replicated, 30), fill=True, alpha=0.5, label="simulated")
        if np.ptp(self.observed) > 0:
            ax.stairs(*np.histogram(self.observed, 30), color="black", label="observed")
        else:
            ax.axvline(self.observed[0], color="black", label="observed")
        ax.set_xlabel(self.name, parse_math=False)
        ax.set_ylabel("replicates")
        plain_legend(ax)
        return ax


def predictive_check(
    dist: Predictive,
    y: Any,
    statistic: Callable[..., Any],
    *,
    censored: Any = None,
    n_replicates: int = 1000,
    alpha: float = 0.05,
    seed: int = 0,
) -> PredictiveCheck:
    """Compare a statistic of `y` with that of whole tables simulated from one draw each.

    p = mean over replicates of 1[T(y_rep) >= T(y)]. Values near 0 or 1 show misfit.

    Args:
        statistic: `statistic(y) -> number`. One with two required arguments is called as
            `statistic(y, draw)`, where `draw` is that replicate's own distribution of `y`.
        censored: as in `calibration`. Each replicate fills such rows in from one draw, on the
            side of `y` where the truth lies.

    >>> from tercet.predictive import Gaussian
    >>> predictive_check(Gaussian(np.zeros(4), 1.0), [0.1, -0.4, 9.0, 0.3], np.max).p_value
    0.0
    """
    require_count("n_replicates", n_replicates)
    require_level("alpha", alpha)
    if not callable(statistic):
        raise TercetError(f"statistic must be a function, such as np.std; got {statistic!r}")
    dist = observations.proper("dist", dist)
    y = observations.targets(dist, y)
    sides, with_draw = observations.censoring(censored, y.shape), _takes_two(statistic)
    name = getattr(statistic, "__name__", "<lambda>").replace("<lambda>", "the statistic")

    def measure(values: np.ndarray, draw: Predictive | None) -> float:
        result = np.asarray(statistic(values, draw) if with_draw else statistic(values))
        if result.shape != () or result.dtype.kind not in "biuf" or not np.isfinite(result):
            came = f"shape {result.shape}" if result.shape else result
            raise TercetError(f"statistic must return one finite number; got {came}")
        return float(result)

    pairs = [
        (measure(completed, draw), measure(replicate, draw))
        for completed, replicate, draw in replicates(dist, y, sides, n_replicates, seed, with_draw)
    ]
    observed, replicated = np.transpose(pairs)
    return PredictiveCheck(name, observed, replicated, alpha)


def replicates(
    dist: Predictive, y: np.ndarray, sides: np.ndarray, count: int, seed: int, with_draw: bool
) -> Iterator[tuple[np.ndarray, np.ndarray, Predictive | None]]:
    """`y` with its censored rows filled in, a simulated table, and the draw if one is needed."""
    generator, hidden = numpy_generator(seed), sides != 0
    if not (with_draw or hidden.any()):
        yield from ((y.copy(), table, None) for table in _joint_samples(dist, count, generator))
        return
    parts, joint = dist.components(), _joint_samples(dist, count, generator)
    from_draw = with_draw or _is_independent_given_a_draw(dist)
    for index in np.resize(generator.permutation(parts.shape[0]), count):
        draw, completed = parts[index], y.copy()
        if hidden.any():
            completed[hidden] = _sample_beyond(draw[hidden], y[hidden], sides[hidden], generator)
        yield completed, draw.sample(generator.integers(2**63)) if from_draw else next(joint), draw


def _joint_samples(
    dist: Predictive, count: int, generator: np.random.Generator
) -> Iterator[np.ndarray]:
    block = max(1, _BLOCK // math.prod(dist.shape))
    for start in range(0, count, block):
        yield from dist.sample(generator, (min(block, count - start),))


def _is_independent_given_a_draw(dist: Predictive) -> bool:
    """If not, only `dist.sample` is right: a single draw gives all new groups the same effect."""
    effects = (getattr(unrecorded(part)[0], "effects", None) for _, part in by_kind(dist))
    return not isinstance(dist, Coupled) and all(each is None for each in effects)


def _sample_beyond(
    dist: Predictive, limit: np.ndarray, sides: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    low, high = pit_range(dist, limit, sides)
    p = low + (high - low) * generator.random(limit.shape)
    values = dist.quantile(np.clip(p, _LEAST_LEVEL, 1 - _LEAST_LEVEL))
    return np.where(sides > 0, np.maximum(values, limit), np.minimum(values, limit))


def _takes_two(statistic: Callable[..., Any]) -> bool:
    try:
        parameters = inspect.signature(statistic).parameters.values()
    except ValueError:  # built-ins such as max publish no signature
        return False
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return sum(p.default is p.empty for p in positional) == 2

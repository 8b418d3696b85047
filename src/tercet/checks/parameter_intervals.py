"""Two rules that choose a temperature for intervals on parameters, where predictions cannot."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd

from tercet.checks.display import axis, plain_legend
from tercet.errors import TercetError, require_count, require_level, require_positive
from tercet.predictive.numerics import numpy_generator

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STRIDE, _STRIDES, _BISECTIONS = 4.0, 15, 7


@dataclass(frozen=True, eq=False, repr=False)
class CoverageMatch:
    """The result of `match_coverage`. `table` has the `coverage` of each `temperature` tried."""

    temperature: float
    coverage: float
    level: float
    table: pd.DataFrame

    def __repr__(self) -> str:
        return (
            f"At temperature {self.temperature:.3g}, {100 * self.level:g}% intervals cover the "
            f"estimate in {self.coverage:.1%} of resamples"
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw bootstrap coverage against temperature."""
        ax = axis(ax)
        ax.plot(self.table["temperature"], self.table["coverage"], "o-", label="bootstrap")
        ax.set_xscale("log", base=2)
        ax.axhline(self.level, color="grey", ls="--", label="level")
        ax.axvline(self.temperature, color="black", lw=0.8, label="chosen")
        ax.set(xlabel="temperature", ylabel="coverage of the estimate")
        plain_legend(ax)
        return ax


def match_coverage(
    interval: Callable[[Any, float, float], Any],
    data: Any,
    estimate: Any,
    *,
    level: float = 0.95,
    n_resamples: int = 1000,
    seed: int = 0,
) -> CoverageMatch:
    """Find the temperature at which credible intervals have their stated bootstrap coverage.

    This is the rule of Syring and Martin (2019). They step toward the root stochastically; with
    the resamples held fixed, bisection reaches it to 1% in about ten rounds.

    Args:
        interval: `interval(data, temperature, level) -> (lower, upper)`, each shaped like
            `estimate`. With several parameters, the worst-covered one sets the temperature.
        data: an array or DataFrame of independent rows, or a tuple or dict of them.
        estimate: the estimate from all the data, which stands in for the truth.
    """
    require_level("level", level)
    require_count("n_resamples", n_resamples, least=int(np.ceil(1 / (1 - level) - 1e-9)))
    data = np.asarray(data) if isinstance(data, list) else data
    lengths = {np.shape(leaf)[:1] for leaf in jax.tree.leaves(data)}
    if len(lengths) != 1 or lengths & {(), (0,), (1,)}:
        raise TercetError(f"data must be arrays with the same 2 or more rows; got {lengths}")
    [(rows,)], estimate = lengths, np.asarray(estimate, dtype=np.float64)
    tried: dict[float, float] = {}

    def covers(resample: Any, temperature: float) -> np.ndarray:
        sample = jax.tree.map(lambda leaf: leaf.take(resample, axis=0), data)
        bounds = np.asarray(interval(sample, temperature, level), dtype=np.float64)
        if bounds.shape != (2, *estimate.shape) or np.isnan(bounds).any():
            raise TercetError(
                f"interval must return (lower, upper), each of shape {estimate.shape} and not "
                f"NaN; at temperature {temperature:g} it returned {bounds}"
            )
        return (bounds[0] <= estimate) & (estimate <= bounds[1])

    def enough(temperature: float) -> bool:
        generator = numpy_generator(seed)
        hits = [
            covers(generator.integers(rows, size=rows), temperature) for _ in range(n_resamples)
        ]
        tried[temperature] = float(np.mean(hits, axis=0).min())
        return tried[temperature] >= level

    low, high = _bracket(enough, level)
    for _ in range(_BISECTIONS):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if enough(middle) else (low, middle)
    table = pd.DataFrame(sorted(tried.items()), columns=["temperature", "coverage"])
    return CoverageMatch(low, tried[low], level, table)


def _bracket(enough: Callable[[float], bool], level: float) -> tuple[float, float]:
    """A temperature that covers enough, and a higher one that does not."""
    temperature, rising = 1.0, enough(1.0)
    for _ in range(_STRIDES):
        previous, temperature = temperature, temperature * (_STRIDE if rising else 1 / _STRIDE)
        if enough(temperature) != rising:
            return min(previous, temperature), max(previous, temperature)
    raise TercetError(
        f"coverage stays {'above' if rising else 'below'} {level} from temperature 1 to "
        f"{temperature:.0e}; intervals must narrow around the estimate as the temperature rises"
    )


def coarsened_temperature(rows: int, worth: float) -> float:
    """The temperature at which the data never count for more than `worth` observations.

    This is Miller and Dunson's (2019) coarsening: worth / (worth + rows).

    >>> coarsened_temperature(900, worth=100)
    0.1
    """
    require_count("rows", rows)
    require_positive("worth", worth)
    return worth / (worth + rows)

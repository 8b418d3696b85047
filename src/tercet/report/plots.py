"""The report's plots. Each takes a Matplotlib axis, or makes one, and returns it.

Names and values from a table are drawn as plain text, never as mathematics.
"""

from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from tercet.errors import TercetError, require_level

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from tercet.predictive import Predictive

INK, NOISE, EPISTEMIC = "#1f3552", "#8fb8de", "#f2b56b"


def plot_band(x: Any, dist: "Predictive", level: float = 0.9, ax: "Axes | None" = None) -> "Axes":
    """Draw the mean and its moment-matched band along one input.

    The inner band is what noise alone would need. The outer one adds the epistemic variance, so
    the strip between them is what more data could remove.

    Args:
        x: the input, `(n,)` or `(n, 1)`, in any order.
        dist: the predictive at those inputs, `(n,)` or `(n, 1)`.
    """
    require_level("level", level)
    x, summary = _column("x", x), dist.to_numpy().moment_matched()
    mean = _column("dist", summary.mean(), len(x))
    z = NormalDist().inv_cdf((1 + level) / 2)
    noise = z * np.sqrt(summary.aleatoric_variance).ravel()
    total = z * np.sqrt(summary.variance()).ravel()
    order = np.argsort(x, kind="stable")
    x, mean, noise, total = x[order], mean[order], noise[order], total[order]

    ax = _axis(ax)
    ax.plot(x, mean, color=INK, label="mean")
    label = f"noise ({100 * level:g}%)"
    ax.fill_between(x, mean - noise, mean + noise, color=NOISE, alpha=0.7, lw=0, label=label)
    strip: dict[str, Any] = {"color": EPISTEMIC, "alpha": 0.7, "lw": 0}
    ax.fill_between(x, mean + noise, mean + total, label="plus epistemic", **strip)
    ax.fill_between(x, mean - total, mean - noise, **strip)
    ax.legend(frameon=False)
    return ax


def _axis(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _column(name: str, values: Any, rows: int | None = None) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim == 0 or array.size != len(array) or rows not in (None, len(array)):
        raise TercetError(
            f"{name} must hold one value for each row, shaped ({rows or 'n'},); got {array.shape}. "
            f"Pick one column with {name}[:, 0]"
        )
    return array.ravel()

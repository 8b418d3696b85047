"""Sobol indices of the predicted mean f, by SciPy's estimators (Saltelli et al., 2010).

    first_j = Var E[f | x_j] / Var f,        total_j = E Var[f | all but x_j] / Var f.

Both compare two samples, A and B, with A when it has B's input j. Where inputs are correlated,
that last sample is drawn from their conditional distribution (Kucherenko et al., 2012).
"""

import math
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from tercet.errors import TercetError, require_count, require_level
from tercet.explain.bands import REPLICATES, band, error_of_mean
from tercet.explain.progress import with_progress
from tercet.explain.response import FEW_DRAWS, Response, logarithms
from tercet.explain.scatter import Scatter, normal_scores

_FEWEST_POINTS = 32  # in each replicate
_PAIR_POINTS = 128
_RESOLUTION = 1000  # bands are rounded outward to thousandths; no model resolves less


def sensitivity(
    model: Any,
    inputs: Any,
    *,
    target: str | int | None = None,
    level: float = 0.9,
    max_predictions: int = 50_000,
    seed: int = 0,
) -> pd.DataFrame:
    """Each input's share of the variance of the predicted mean, as the inputs scatter.

    Args:
        model: a fitted `StagedRegressor`, or a `StagedNetwork` with a table of inputs.
        inputs: a table of rows, whose correlations are kept, or `{column: choice}` for independent
            inputs. A choice is a SciPy distribution, a uniform range `(low, high)`, a list of
            equally likely values, or one value.
        target: which of several targets.
        level: the probability of the bands, which hold the model's doubt and the sampling error.
        max_predictions: more of them leave less sampling error. Each input takes at least 256.

    Returns:
        A line for each input. `first` is the share that knowing this input alone would remove, and
        `total` the share that would remain if all the others were known. Each has a band, such as
        `first_lower` to `first_upper`.
    """
    require_level("level", level)
    require_count("max_predictions", max_predictions)
    response = Response(model, target, FEW_DRAWS)
    return sobol_indices(response, response.scatter(inputs), level, max_predictions, seed)


def sobol_indices(
    response: Response,
    scatter: Scatter,
    level: float,
    max_predictions: int,
    seed: int,
    in_logs: bool = False,
) -> pd.DataFrame:
    """`sensitivity`, for inputs that are already read; with `in_logs`, of the mean's logarithm."""
    count, generator = len(scatter.marginals), np.random.default_rng(seed)
    if not count:
        raise TercetError("no input varies; give one a distribution, a range or several values")
    samples = len(_samples(np.zeros((1, 2 * count)), scatter.correlation))
    points = 2 ** int(math.log2(max(max_predictions / samples / REPLICATES, _FEWEST_POINTS)))
    # The parts of one Sobol sequence fill each other's gaps. So the whole is more exact than
    # independent parts would be, and their spread overstates its error somewhat.
    sequence, parts = normal_scores(REPLICATES * points, 2 * count, generator), []
    for part in with_progress(np.split(sequence, REPLICATES), "Sensitivity"):
        scores = _samples(part, scatter.correlation)
        means = response.means(scatter.rows(scores.reshape(-1, count)))
        means = logarithms(means) if in_logs else means
        parts.append(means.reshape(-1, samples, points).swapaxes(0, 1))

    whole = np.concatenate(parts, axis=-1)
    found = _indices(np.hstack([whole.mean(axis=1, keepdims=True), whole]), count)
    estimate, draws = found[0], found[1:]  # of the draws' average, and of each
    error = error_of_mean(_indices(np.stack(parts, axis=1).mean(axis=2), count))
    # Doubt adds variance of its own to every draw, so that even an idle input has a share in all
    # of them. Mirroring the draws about the estimate, as the basic bootstrap does, takes it off.
    # The band is the union of the plain one and the mirrored one.
    ends = [band(estimate, d, error, level, REPLICATES - 1) for d in (draws, 2 * estimate - draws)]
    lower = np.floor(_RESOLUTION * np.min(ends, axis=(0, 1))) / _RESOLUTION
    upper = np.ceil(_RESOLUTION * np.max(ends, axis=(0, 1))) / _RESOLUTION
    columns = {
        name + suffix: values[at].clip(0, 1) + 0.0  # which turns -0 into 0
        for at, name in enumerate(["first", "total"])
        for suffix, values in [("", estimate), ("_lower", lower), ("_upper", upper)]
    }
    table = pd.DataFrame(columns, list(scatter.marginals))
    return table.reindex(scatter.names, fill_value=0.0).rename_axis("input")


def interactions(
    response: Response, scatter: Scatter, names: list[str], in_logs: bool
) -> pd.Series:
    """For each pair of `names`, roughly the share of the variance that needs both of them.

    It is E[(f - f_j - f_k + f_jk)^2] / (4 Var f), where the inputs in a subscript are drawn again
    (Liu and Owen, 2006). With `in_logs`, f is the log of the mean.
    """
    count, pairs = len(scatter.marginals), list(combinations(names, 2))
    scores = normal_scores(_PAIR_POINTS, 2 * count, np.random.default_rng(0))
    a, b = _correlated(scores, scatter.correlation)
    moves = dict(zip(scatter.marginals, _own_moves(a, b, scatter.correlation), strict=True))
    corners = [()] + [(name,) for name in names] + pairs
    rows = scatter.rows(np.vstack([sum((moves[name] for name in own), a) for own in corners]))
    means = response.means(rows)
    means = (logarithms(means) if in_logs else means).mean(axis=0)
    f = dict(zip(corners, means.reshape(len(corners), -1), strict=True))
    squares = {(j, k): np.mean((f[()] - f[j,] - f[k,] + f[j, k]) ** 2) for j, k in pairs}
    return pd.Series(squares) / (4 * f[()].var())


def _correlated(scores: np.ndarray, correlation: np.ndarray) -> list[np.ndarray]:
    """A and B, from the two halves of independent scores."""
    return [half @ np.linalg.cholesky(correlation).T for half in np.hsplit(scores, 2)]


def _own_moves(a: np.ndarray, b: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    """For each j, what gives A a new input j alone: its residual, (P z)_j / P_jj, becomes B's."""
    precision = np.linalg.inv(correlation)
    return (b - a) @ precision / np.diag(precision) * np.eye(len(precision))[:, None]


def _samples(scores: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    """A, B, a mix for each `first` and, if those differ, for each `total`: along a first axis."""
    a, b = _correlated(scores, correlation)
    # Input j takes B's score, and the others move with it as far as their correlation says.
    for_first = a + (b - a).T[:, :, None] * correlation[:, None]
    if np.count_nonzero(correlation) == len(correlation):
        return np.array([a, b, *for_first])
    return np.array([a, b, *for_first, *(a + _own_moves(a, b, correlation))])


def _indices(means: np.ndarray, count: int) -> np.ndarray:
    """`(functions, 2, inputs)`, from `(samples, functions, points)`."""

    def of(mixed: np.ndarray) -> Any:
        values = {"f_A": means[0], "f_B": means[1], "f_AB": mixed}
        with np.errstate(invalid="ignore"):  # a constant function, whose indices SciPy makes 0
            return stats.sobol_indices(func=values, n=means.shape[-1])

    first, total = of(means[2 : 2 + count]).first_order, of(means[-count:]).total_order
    return np.stack([np.reshape(each, (-1, count)) for each in (first, total)], axis=1)

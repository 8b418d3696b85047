"""A fitted model's scores on rows with known targets."""

from typing import Any

import numpy as np

from tercet.checks import impossible
from tercet.checks.reading import by_output, by_target, predict_readings, read_known
from tercet.ensemble.protocol import Model, Outline, require_model
from tercet.errors import require_level
from tercet.predictive import Predictive
from tercet.predictive.observation import EXACT
from tercet.predictive.scores import average_scores, pit_range, row_scores
from tercet.rows import Rows

_BLOCK_OUTCOMES = 8192  # whose draws exist at once


def evaluate(
    model: Model,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    censored: Any = None,
    *,
    y_sd: Any = None,
    level: float = 0.9,
) -> dict[str, Any]:
    """Return `rows`, `nll`, `crps`, `rmse`, `coverage` and `mean_width`.

    With several targets, `targets` has these for each by name, on the rows where it has a value.
    Read those: the others then average over all targets, whatever they are measured in.

    The intervals are those of `predict_interval`, so a conformalized model's are its own. If the
    model was trained on some of these rows, `training_share` is added: the scores then flatter it.

    Args:
        model: a fitted `StagedRegressor` or `StagedNetwork`.
        X, y, sample_weight, censored, y_sd: as for its `fit`.
    """
    require_model(model)
    require_level("level", level)
    outline = model.outline()
    rows = read_known(model, X, y, sample_weight, censored, outline, y_sd)
    size, blocks = max(1, _BLOCK_OUTCOMES // rows.y.shape[1]), []
    for start in range(0, len(rows), size):
        block = rows.take(slice(start, start + size))
        dist = predict_readings(model, block)
        intervals = conformal_intervals(model, block, dist, level)
        blocks.append(score_rows(dist, block, level, intervals))
    scores = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    warn_of_infinite_nll(scores, rows)
    found, share = (
        summarise_scores(scores, rows, outline),
        model.training_share(rows.inputs, rows.y),
    )
    return found | {"training_share": share} if share else found


def conformal_intervals(
    model: Model, rows: Rows, readings: Predictive, level: float
) -> np.ndarray | None:
    """Those of `predict_interval`, if the model was conformalized.

    They were scaled to hold readings, errors and all, so known errors must not widen them again.
    """
    if (conformal := model.outline().conformal) is None:
        return None
    dist = readings if rows.y_sd is None else model.predict_distribution(rows.inputs)
    return conformal.interval(dist, level)


def score_rows(
    dist: Predictive, rows: Rows, level: float, intervals: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """`row_scores` and `ruled_out`, shaped like `rows.y`. At a gap they mean nothing."""
    dist = by_output(dist, rows)
    y = impossible.with_gaps_filled(dist, rows.y)
    with impossible.unwarned():
        scores = row_scores(dist, y, rows.side, level)
    if intervals is not None:
        scores |= interval_scores(intervals.reshape(*y.shape, 2), dist, y, rows.side)
    return scores | {"ruled_out": impossible.ruled_out(dist, y, rows.side)}


def warn_of_infinite_nll(scores: dict[str, np.ndarray], rows: Rows) -> None:
    impossible.warn(scores["ruled_out"], rows.y, rows.label, "So the NLL is infinite.")


def summarise_scores(scores: dict[str, np.ndarray], rows: Rows, outline: Outline) -> dict[str, Any]:
    """The result of `evaluate`, from that of `score_rows`."""

    def average(row: np.ndarray, output: np.ndarray) -> dict[str, Any]:
        count, side = {"rows": len(np.unique(row))}, rows.side[row, output]
        if side.all():  # such as a last stretch in which nothing has failed yet
            return count
        own = {name: values[row, output] for name, values in scores.items()}
        return average_scores(own, rows.weight[row], side) | count

    targets = {name: average(*own) for name, own in by_target(rows, outline)}
    if len(targets) == 1:
        return targets.popitem()[1]
    return average(*np.nonzero(~np.isnan(rows.y))) | {"targets": targets}


def interval_scores(
    intervals: np.ndarray, dist: Predictive, y: np.ndarray, sides: np.ndarray
) -> dict[str, np.ndarray]:
    """The `coverage` and `width` of given intervals. A censored row counts by its chance."""
    lower, upper = np.moveaxis(intervals, -1, 0)
    coverage, (low, high) = np.array((lower <= y) & (y <= upper), float), pit_range(dist, y, sides)
    start, stop = dist.cdf_below(lower), dist.cdf(upper)
    overlap = np.clip(high, start, stop) - np.clip(low, start, stop)
    np.divide(overlap, high - low, out=coverage, where=(sides != EXACT) & (high > low))
    return {"coverage": coverage, "width": upper - lower}


def advise_on_training_rows(share: float) -> str:
    part = "" if share > 0.9 else f"about {max(share, 0.01):.0%} of "
    return (
        f"The model was trained on {part}these rows, so they flatter it. Give it other rows, or "
        "run tercet validate on the training table (in Python, tercet.checks.cross_validate)."
    )

"""A fitted model's scores on rows with known targets."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tercet.checks import impossible
from tercet.checks.labelled import LabelledRows
from tercet.ensemble.conformal import interval_of
from tercet.errors import require_level
from tercet.predictive import Predictive
from tercet.predictive.observation import EXACT
from tercet.predictive.scores import average_scores, pit_range, row_scores

if TYPE_CHECKING:
    from tercet.tabular.regressor import StagedRegressor

_BLOCK_ROWS = 8192  # whose draws exist at once
INFINITE_NLL = "So the NLL is infinite."


def evaluate(
    model: "StagedRegressor",
    X: Any,
    y: Any,
    sample_weight: Any = None,
    censored: Any = None,
    *,
    level: float = 0.9,
) -> dict[str, float]:
    """Return `rows`, `nll`, `crps`, `rmse`, `coverage` and `mean_width`, averaged over targets.

    The intervals are those of `predict_interval`, so a conformalized model's are its own. If the
    model was trained on some of these rows, `training_share` is added: the scores then flatter it.

    Args:
        X, y, sample_weight, censored: as for `fit`.
    """
    require_level("level", level)
    rows = LabelledRows.to_score(model, X, y, sample_weight, censored)
    blocks = []
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = rows.take(np.arange(start, min(start + _BLOCK_ROWS, len(rows))))
        dist = model.predict_distribution(block.X)
        seen, sides = block.shaped(block.y), block.shaped(block.sides)
        with impossible.unwarned():
            scores = row_scores(dist, seen, sides, level)
        if (conformal := model.fitted_.conformal) is not None:
            scores |= interval_scores(interval_of(dist, level, conformal), dist, seen, sides)
        blocks.append(scores | {"ruled_out": impossible.ruled_out(dist, seen, sides)})
    scores = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    impossible.warn(scores["ruled_out"], rows.shaped(rows.y), rows.labels, INFINITE_NLL)
    found = average_scores(scores, rows.weights, rows.shaped(rows.sides))
    share = training_share(model, rows)
    return found | {"training_share": share} if share else found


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


def training_share(model: "StagedRegressor", rows: LabelledRows) -> float:
    """One row alone can never be told to be from training."""
    return model.training_share(rows.X, rows.y) if len(rows) > 1 else 0.0


def describe_training_share(share: float) -> str:
    """
    >>> describe_training_share(0.31)
    'The model was trained on about 31% of these rows'
    """
    part = "" if share > 0.9 else f"about {max(share, 0.01):.0%} of "
    return f"The model was trained on {part}these rows"


def advise_on_training_rows(share: float) -> str:
    return (
        f"{describe_training_share(share)}, so they flatter it. Give it other rows, or run "
        "tercet validate on the training table (in Python, tercet.checks.cross_validate)."
    )

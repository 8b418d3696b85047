"""Scorers for `cross_validate` and `GridSearchCV`. As there, greater is better.

Each takes a fitted `StagedRegressor`, or a `Pipeline` or a search that ends in one.
"""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from tercet.predictive import Predictive


def nll_scorer(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """The mean log density: the negative of the NLL."""
    return _average(_distribution(estimator, X).log_prob(np.asarray(y, float)), sample_weight)


def crps_scorer(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """The negative of the mean CRPS."""
    return -_average(_distribution(estimator, X).crps(np.asarray(y, float)), sample_weight)


def coverage_scorer(
    estimator: Any, X: Any, y: Any, sample_weight: Any = None, level: float = 0.9
) -> float:
    """The share of targets inside their interval. Report it, but do not maximise it."""
    lower, upper = np.moveaxis(_distribution(estimator, X).interval(level), -1, 0)
    y = np.asarray(y, float).reshape(lower.shape)
    return _average((lower <= y) & (y <= upper), sample_weight)


def _distribution(estimator: Any, X: Any) -> Predictive:
    if isinstance(estimator, Pipeline):
        return _distribution(estimator[-1], estimator[:-1].transform(X) if estimator[:-1] else X)
    if hasattr(estimator, "best_estimator_"):
        return _distribution(estimator.best_estimator_, X)
    return estimator.predict_distribution(X)


def _average(values: np.ndarray, weights: Any) -> float:
    return float(np.average(values, axis=0, weights=weights).mean())

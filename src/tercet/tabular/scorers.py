"""Scorers for `cross_validate` and `GridSearchCV`. As there, greater is better.

Each takes a fitted `StagedRegressor`, or a `Pipeline` or a search that ends in one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics._scorer import _BaseScorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from tercet.errors import require_level
from tercet.predictive import Predictive
from tercet.predictive.scores import covered, log_scores, pit_range


class DistributionScorer(_BaseScorer):
    """A scikit-learn scorer of `predict_distribution`, a method that `make_scorer` cannot call.

    It asks for `sample_weight`, so scores are weighted with or without metadata routing.
    """

    def __init__(self, name: str, score: Callable[..., float], *, sign: int) -> None:
        super().__init__(score, sign, kwargs={})
        self.__name__ = name
        self._metadata_request = MetadataRequest(owner=name)
        self._metadata_request.score.add_request(param="sample_weight", alias=True)

    def __repr__(self) -> str:
        return self.__name__

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any = None, *args: Any, **kwargs: Any
    ) -> float:
        dist = _distribution(estimator, X)
        return self._sign * self._score_func(dist, _like(dist, y), sample_weight, *args, **kwargs)

    def _score(self, method_caller: Any, estimator: Any, X: Any, y: Any, **kwargs: Any) -> float:
        """The way in for a dict of scorers."""
        return self(estimator, X, y, **kwargs)


def _distribution(estimator: Any, X: Any) -> Predictive:
    if isinstance(estimator, Pipeline):
        return _distribution(estimator[-1], estimator[:-1].transform(X) if estimator[:-1] else X)
    if hasattr(estimator, "best_estimator_"):
        return _distribution(estimator.best_estimator_, X)
    return estimator.predict_distribution(X)


def _like(dist: Predictive, y: Any) -> np.ndarray:
    """One target may come as a column or as a vector, whichever the model was fitted to."""
    y = np.asarray(y, float)
    return y.reshape(dist.shape) if y.size == len(y) == np.prod(dist.shape) else y


def _average(values: np.ndarray, sample_weight: Any) -> float:
    """Over rows, then targets. A row of no weight is left out, even if its score is infinite."""
    weights = np.ones(len(values)) if sample_weight is None else np.asarray(sample_weight, float)
    return float(np.average(values[weights != 0], axis=0, weights=weights[weights != 0]).mean())


def _log_score(dist: Predictive, y: np.ndarray, sample_weight: Any) -> float:
    return _average(log_scores(dist, y), sample_weight)


def _crps(dist: Predictive, y: np.ndarray, sample_weight: Any) -> float:
    return _average(dist.crps(y), sample_weight)


def _coverage(dist: Predictive, y: np.ndarray, sample_weight: Any, level: float = 0.9) -> float:
    require_level("level", level)
    return _average(covered(*pit_range(dist, y), level), sample_weight)


nll_scorer = DistributionScorer("nll_scorer", _log_score, sign=1)
"""`nll_scorer(estimator, X, y, sample_weight=None)`: the mean log density, or minus the NLL."""

crps_scorer = DistributionScorer("crps_scorer", _crps, sign=-1)
"""`crps_scorer(estimator, X, y, sample_weight=None)`: the negative of the mean CRPS."""

coverage_scorer = DistributionScorer("coverage_scorer", _coverage, sign=1)
"""`coverage_scorer(estimator, X, y, sample_weight=None, level=0.9)`: the share of targets inside
their interval. Report it, but do not maximise it."""

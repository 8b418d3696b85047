"""Scorers for `cross_validate` and `GridSearchCV`. As there, greater is better.

Each takes a fitted `StagedRegressor`, or a `Pipeline` or a search that ends in one. Censored
rows and gaps are scored as `evaluate` scores them.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics._scorer import _BaseScorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from tercet.errors import require_level
from tercet.predictive import Predictive
from tercet.predictive.observation import EXACT
from tercet.predictive.scores import covered, log_scores, pit_range
from tercet.tabular.arguments import read_outcomes

_FLAGS_LOST = (
    "the model was fitted with censored=, but the scorer got none, so it takes each y for a value. "
    "In a search, write the limits into y, as '>23', or turn on scikit-learn's metadata routing"
)


class DistributionScorer(_BaseScorer):
    """A scikit-learn scorer of `predict_distribution`, a method that `make_scorer` cannot call.

    It asks for `sample_weight`, so scores are weighted with or without metadata routing. A search
    passes `censored` on only with routing; a limit that is written in `y`, as `">23"`, needs none.
    """

    def __init__(self, name: str, score: Callable[..., np.ndarray], *, sign: int) -> None:
        super().__init__(score, sign, kwargs={})
        self.__name__ = name
        self._metadata_request = MetadataRequest(owner=name)
        for argument in ("sample_weight", "censored"):
            self._metadata_request.score.add_request(param=argument, alias=True)

    def __repr__(self) -> str:
        return self.__name__

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *args: Any,
        censored: Any = None,
        **kwargs: Any,
    ) -> float:
        estimator, X = _last_step(estimator, X)
        dist, names = estimator.predict_distribution(X), getattr(estimator, "target_names_", None)
        fitted, label = getattr(estimator, "fitted_", None), pd.RangeIndex(dist.shape[0])
        units = getattr(fitted, "units", ())
        rows = read_outcomes(y, sample_weight, censored, label, names, units=units)
        if fitted is not None and rows.y_sd is not None:  # a reading is judged with its own error
            dist = estimator.predict_distribution(X, y_sd=rows.y_sd)
        has_flags = censored is not None or rows.side.any()
        if getattr(estimator, "censored_apart_", False) and not has_flags:
            warnings.warn(_FLAGS_LOST, stacklevel=2)
        # A row of no weight is left out, even if its score would be infinite.
        places = np.nonzero(~np.isnan(rows.y) & (rows.weight > 0)[:, None])
        own, weights = dist[places[: len(dist.shape)]], rows.weight[places[0]]
        values = self._score_func(own, rows.y[places], rows.side[places], *args, **kwargs)
        scored = ~np.ma.getmaskarray(values)
        return self._sign * float(np.average(values[scored], weights=weights[scored]))

    def _accept_sample_weight(self) -> bool:
        return True

    def _score(self, method_caller: Any, estimator: Any, X: Any, y: Any, **kwargs: Any) -> float:
        """The way in for a dict of scorers."""
        return self(estimator, X, y, **kwargs)


def _last_step(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The model inside any searches and pipelines, and the inputs that reach it."""
    if isinstance(estimator, Pipeline):
        return _last_step(estimator[-1], estimator[:-1].transform(X) if estimator[:-1] else X)
    if hasattr(estimator, "best_estimator_"):
        return _last_step(estimator.best_estimator_, X)
    return estimator, X


def _crps(dist: Predictive, y: np.ndarray, side: np.ndarray) -> np.ndarray:
    return np.ma.masked_array(dist.crps(y), mask=side != EXACT)  # it needs the value itself


def _coverage(dist: Predictive, y: np.ndarray, side: np.ndarray, level: float = 0.9) -> np.ndarray:
    require_level("level", level)
    return covered(*pit_range(dist, y, side), level)


nll_scorer = DistributionScorer("nll_scorer", log_scores, sign=1)
"""`nll_scorer(estimator, X, y, sample_weight=None, censored=None)`: minus the NLL."""

crps_scorer = DistributionScorer("crps_scorer", _crps, sign=-1)
"""`crps_scorer(estimator, X, y, sample_weight=None, censored=None)`: minus the mean CRPS."""

coverage_scorer = DistributionScorer("coverage_scorer", _coverage, sign=1)
"""`coverage_scorer(estimator, X, y, sample_weight=None, level=0.9, censored=None)`: the share of
targets inside their interval. Report it, but do not maximise it."""

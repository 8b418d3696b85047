"""A stand-in for a fitted estimator whose predictive is known, so verdicts have a right answer."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from tercet.predictive import Gaussian, LogNormal, LogPosteriorPredictive, PosteriorPredictive
from tercet.tabular.encoding import TableEncoder


class KnownModel(BaseEstimator):
    """Predicts the first encoded column, with sd `noise`, and draws `doubt` to either side."""

    def __init__(self, noise=1.0, doubt=0.1, log=False, problems=()):
        self.noise, self.doubt, self.log, self.problems = noise, doubt, log, problems

    def fit(self, X, y):
        self.encoder_ = TableEncoder.fit(X)
        self.target_names_ = [str(name) for name in pd.DataFrame(y).columns]
        names = [column.name for column in self.encoder_.columns]
        self.importances_ = pd.Series(-np.arange(len(names)), names)
        member = {"target": self.target_names_[0], "member": 0, "kind": "known", "weight": 1.0}
        self.diagnostics_ = SimpleNamespace(
            sentences=["The truth is known.", *self.problems],
            problems=list(self.problems),
            basis="held-out",
            members=pd.DataFrame([{**member, "nll": 1.4, "status": "kept"}]),
        )
        self.metadata_ = {}
        return self

    def _mean(self, X):
        mean, targets = self.encoder_.transform(X).values[:, 0], len(self.target_names_)
        return mean if targets == 1 else np.repeat(mean[:, None], targets, axis=1)

    def predict_distribution(self, X):
        shifts = [-self.doubt, self.doubt] if self.doubt else [0]
        dist = PosteriorPredictive([self._mean(X) + shift for shift in shifts], self.noise**2)
        return LogPosteriorPredictive(dist) if self.log else dist

    def baseline_distribution(self, X):
        dist = Gaussian(self._mean(X), 3 * self.noise)
        return LogNormal(dist) if self.log else dist

    def predict_table(self, X):
        unknown = self.encoder_.transform(X).unknown
        return pd.DataFrame({"extrapolating": unknown.any(axis=1)}, index=X.index)

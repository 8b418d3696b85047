"""A stand-in for a fitted estimator whose predictive is known, so verdicts have a right answer."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from tercet.ensemble.protocol import Outline
from tercet.likelihoods import (
    Asinh,
    Bounded,
    Log,
    Logit,
    Normal,
    NormalMixture,
    Rounded,
    Straightened,
    Warped,
)
from tercet.predictive import Gaussian, Recorded, Recording
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.model.diagnostics import Assessment, Basis, Diagnostics, Finding, MemberRecord

MIXED = NormalMixture()
# A likelihood of each kind, and a shape for it.
KINDS = {
    "skewed": (Warped(MIXED, Straightened(Asinh(), high=50.0)), [0] * 6),
    "two modes": (MIXED, [0.6, -3, 6, 0, -0.4, 0]),
    "counts": (Rounded(Bounded(Warped(MIXED, Log(-1.0)), low=0)), [0, -1, 0, 0, -0.4, -2]),
    "grades": (Rounded(Bounded(Normal(), low=0, high=2), step=0.1), []),
    "clipped": (Bounded(MIXED, low=0, high=2.5), [0] * 6),
    "zeros": (
        Bounded(Warped(MIXED, Log(-0.01)), low=0, hurdle="low"),
        [0.3, 0, -1, 0, 0, -0.4, -2],
    ),
    "shares": (
        Bounded(Warped(Normal(), Logit(-0.01, 1.01)), low=0, high=1, hurdle="both"),
        [-0.6, -0.9],
    ),
    "rounded zeros": (Rounded(Bounded(Warped(Normal(), Log()), low=0, hurdle="low")), [0.3]),
}


def known_predictive(likelihood, shape, mean, noise=0.5, shifts=(-0.2, 0.0, 0.3)):
    """A draw for each of `shifts`, which move the latent `mean`."""
    means = np.add.outer(shifts, mean)
    shapes = np.multiply.outer(shape, np.ones_like(means)) if len(shape) else None
    return likelihood.distribution(means, np.full_like(means, noise**2), shapes).pooled()


def log_normal(log_target):
    return Recorded(log_target, Recording(Log()))


class KnownModel(BaseEstimator):
    """Predicts the first encoded column, with sd `noise`, and draws `doubt` to either side."""

    temperature = 1.0

    def __init__(self, noise=1.0, doubt=0.1, likelihood=None, shape=(), problems=()):
        self.noise, self.doubt, self.problems = noise, doubt, problems
        self.likelihood, self.shape = likelihood, shape

    def fit(self, X, y):
        self.encoder_ = TableEncoder.fit(X)
        self.target_names_ = [str(name) for name in pd.DataFrame(y).columns]
        names = [column.name for column in self.encoder_.columns]
        self.importances_ = pd.Series(-np.arange(len(names)), names)
        own = {"basis": Basis.HELD_OUT, "rows": 500, "nll": 1.4, "rhat": None, "ess": None}
        own["members"] = [MemberRecord(kind="known", weight=1.0, nll=1.4)]
        own["remarks"] = [Finding(problem, True) for problem in self.problems]
        targets = [Assessment(target=name, coverage=0.9, **own) for name in self.target_names_]
        self.diagnostics_ = Diagnostics(targets, ["The truth is known."])
        self.metadata_ = {}
        return self

    def outline(self):
        return Outline(
            targets=self.target_names_,
            inputs=list(self.encoder_.input_names),
            encoder=self.encoder_,
            importances=self.importances_,
            baseline=self.baseline_distribution,
            assumptions=["It assumes the truth."] * len(self.target_names_),
            diagnostics=self.diagnostics_,
        )

    def find_dependence(self, rows, groups=None):
        raise NotImplementedError("it learns nothing from rows")

    fit_temperatures = find_dependence

    def training_share(self, X, y):
        return 0.0

    def _mean(self, X):
        mean, targets = self.encoder_.transform(X).values[:, 0], len(self.target_names_)
        return mean if targets == 1 else np.repeat(mean[:, None], targets, axis=1)

    def predict_distribution(self, X):
        shifts = [-self.doubt, self.doubt] if self.doubt else [0]
        likelihood = self.likelihood or Normal()
        return known_predictive(likelihood, self.shape, self._mean(X), self.noise, shifts)

    def baseline_distribution(self, X):
        dist = Gaussian(self._mean(X), 3 * self.noise)
        recording = (self.likelihood or Normal()).recording
        return dist if recording == Recording() else Recorded(dist, recording)

    def extrapolating(self, X):
        return self.encoder_.transform(X).unknown.any(axis=1)


def brute_force(dist):
    """One row's possible values and their chances: every step, or a fine cut of the latent line."""
    if dist.step:
        top = min(dist.bounds[1], 4000)
        y = np.arange(round(top / dist.step) + 1) / (1 / dist.step)
        return y, np.diff(dist.cdf(y), prepend=0)
    latent, recording = getattr(dist, "latent", dist), getattr(dist, "recording", Recording())
    z = np.linspace(-25, 25, 50_001)
    y = recording.record(np.r_[-np.inf, (z[1:] + z[:-1]) / 2, np.inf])
    return y[np.isfinite(y)], np.diff(latent.cdf(z), prepend=0, append=1)[np.isfinite(y)]

"""A fitted model whose draws are a formula of the user's own cells, so the truth is known."""

import numpy as np
import pandas as pd
from scipy import special

from tercet.ensemble.protocol import Model, Outline
from tercet.likelihoods import Normal
from tercet.predictive.joined import Joined
from tercet.tabular.encoding import TableEncoder


class KnownFormula(Model):
    """Each draw is `mean(rows)` plus its own standard normal multiple of `doubt(rows)`.

    With a dictionary for `mean`, each entry is a target. It keeps the rows that it was `asked`.
    """

    temperature = 1.0

    def __init__(self, X, mean, doubt=lambda rows: 0.0, noise=0.1, likelihood=None, draws=19):
        self.means = mean if isinstance(mean, dict) else {"y": mean}
        self.doubt, self.noise, self.likelihood = doubt, noise, likelihood or Normal()
        self.multiples = special.ndtri(np.arange(1, draws + 1) / (draws + 1))
        self.encoder = TableEncoder.fit(X)
        self.numbers, self.asked = pd.DataFrame(X).select_dtypes("number"), []

    def outline(self):
        encoder = self.encoder
        return Outline(targets=list(self.means), inputs=encoder.input_names, encoder=encoder)

    def predict_distribution(self, X, draws=None):
        self.asked.append(X)
        doubts = np.outer(self.multiples, self.doubt(X) + np.zeros(len(X)))
        noise = np.full_like(doubts, self.noise**2)
        dists = [
            self.likelihood.distribution(np.asarray(mean(X), float) + doubts, noise, None).pooled()
            for mean in self.means.values()
        ]
        return dists[0] if len(dists) == 1 else Joined.of(dists)

    def predict(self, X):
        return self.predict_distribution(X).mean()

    def predict_interval(self, X, level=0.9):
        return self.predict_distribution(X).interval(level)

    def extrapolating(self, X):
        seen = self.numbers.filter(X.columns)
        values = X[seen.columns].astype(float)
        return ((values < seen.min()) | (values > seen.max())).any(axis=1).to_numpy()


def uniform_table(rows, names, low=0.0, high=1.0):
    values = np.random.default_rng(0).uniform(low, high, (rows, len(names)))
    return pd.DataFrame(values, columns=list(names))

"""A fitted estimator whose draws are given by formulas, so a suggestion has a right answer."""

from types import SimpleNamespace

import numpy as np
from scipy import special

from tercet import StagedRegressor
from tercet.likelihoods import Normal, Outputs
from tercet.predictive.shared_effects import SharedEffects
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.model.fitted import Fitted
from tercet.tabular.model.prediction import Prediction

DRAWS = 512
_SCORES = special.ndtri((np.arange(DRAWS) + 0.5) / DRAWS)
# Columns of standard normal scores, one row for each draw, with next to no correlation.
NORMALS = np.column_stack([_SCORES[np.argsort(np.arange(DRAWS) * p**0.5 % 1)] for p in (2, 3, 7)])


class KnownDraws:
    """Stands in for an ensemble. Each formula takes the encoded columns.

    A draw is `mean` plus a standard normal multiple of each of `doubts`.
    """

    def __init__(self, mean, doubts=(lambda *_: 0.01,), noise=0.1, likelihood=None, shape=()):
        self.mean, self.doubts, self.noise, self.shape = mean, doubts, noise, shape
        self.likelihood = likelihood or Normal()
        self.members = [SimpleNamespace(num_draws=DRAWS)]
        self.assumption = SimpleNamespace(step=self.likelihood.recording.step, sentence="")

    def predict(self, rows, joint=False):
        columns, ones = rows.inputs.T, np.ones((DRAWS, len(rows)))
        parts = (NORMALS[:, [at]] * doubt(*columns) for at, doubt in enumerate(self.doubts))
        noise = self.noise(*columns) if callable(self.noise) else self.noise
        shape = np.multiply.outer(self.shape, ones) if len(self.shape) else None
        outputs = Outputs(ones * self.mean(*columns) + sum(parts), ones * noise**2, shape)
        none = np.zeros((0, *ones.shape))
        return Prediction(outputs, SharedEffects(0 * ones, none, none), rows.unknown.any(axis=1))

    def distribution(self, outputs, *shared):
        return self.likelihood.distribution(*outputs).pooled()


def known_model(training, past, **targets):
    """`past` has a row for each experiment so far, and a column for each of `targets`."""
    model = StagedRegressor()
    model.fitted_ = Fitted(
        encoder=TableEncoder.fit(training),
        ensembles=list(targets.values()),
        diagnostics=SimpleNamespace(
            targets=[SimpleNamespace(target=name) for name in targets], without_rows=lambda: None
        ),
        flat=len(targets) == 1,
        past_results=None if past is None else np.array(past, float),
    )
    model.importances_ = None
    return model

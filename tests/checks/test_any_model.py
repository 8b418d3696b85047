"""Checks, the report and `suggest` ask no more of a model than its protocol."""

from dataclasses import dataclass, field, replace

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tercet import PosteriorPredictive, TercetError
from tercet.checks import cross_validate, evaluate, temperature_sweep
from tercet.decisions import suggest
from tercet.ensemble.protocol import Dependence, Outline
from tercet.predictive.scores import summarise
from tercet.report import make_report

pytestmark = pytest.mark.usefixtures("no_pictures")


def flattened(X):
    arrays = [np.reshape(each, (len(each), -1)) for each in jax.tree.leaves(X)]
    return np.column_stack([np.ones(len(arrays[0])), *arrays])


@dataclass
class LeastSquares:
    """Takes inputs and targets of any shape, as a network does. `fits` lists the groups of each."""

    temperature: float = 1.0
    fits: list = field(default_factory=list)

    def fit_temperatures(self, X, y, temperatures, sample_weight=None, censored=None, groups=None):
        self.fits.append(groups)
        return [replace(self, temperature=each).fit(X, y) for each in temperatures]

    def fit(self, X, y):
        self.slopes = np.tensordot(np.linalg.pinv(flattened(X)), y, 1)
        self.noise = np.var(y - np.tensordot(flattened(X), self.slopes, 1))
        self.is_table = isinstance(X, np.ndarray) and X.ndim == 2
        return self

    def outline(self):
        outputs = self.slopes[0].size
        names = [f"y{at}" for at in range(outputs)] if outputs > 1 else ["y"]
        inputs = [f"x{at}" for at in range(len(self.slopes) - 1)] if self.is_table else None
        return Outline(targets=names, pooled=outputs > 4, inputs=inputs)

    def predict_distribution(self, X):
        mean = np.tensordot(flattened(X), self.slopes, 1)
        draws = np.add.outer(np.array([-0.05, 0.05]) / self.temperature**0.5, mean)
        return PosteriorPredictive(draws, np.full(draws.shape, self.noise))

    def extrapolating(self, X):
        return np.zeros(len(flattened(X)), bool)

    def training_share(self, X, y):
        return 0.0

    def find_dependence(self, rows, groups=None):
        return Dependence(rows=rows, seed=0)


def rows(inputs, shape, seed=0, count=300):
    """The targets are the first input, plus noise of sd 1."""
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(count, 4))
    y = np.multiply.outer(table[:, 0], np.ones(shape)) + rng.normal(size=(count, *shape))
    forms = {
        "table": table,
        "images": table.reshape(-1, 2, 2),
        "nested": {"first": table[:, 0], "rest": (table[:, 1:3], table[:, 3])},
    }
    return forms[inputs], y


@pytest.mark.parametrize(
    ("inputs", "shape", "targets"),
    [("table", (), 1), ("images", (2,), 2), ("table", (1,), 1), ("nested", (3, 2), 1)],
)
def test_inputs_and_outputs_of_any_shape_get_the_true_scores(inputs, shape, targets):
    model, (X, y) = LeastSquares().fit(*rows(inputs, shape)), rows(inputs, shape, seed=1)
    scores = evaluate(model, X, y)
    assert len(scores.pop("targets", "y")) == targets
    assert scores == pytest.approx(summarise(model.predict_distribution(X), y))

    result = cross_validate(model, X, y, folds=3)
    assert result.distribution.shape == y.shape and len(result.table) == 3 * targets
    assert result.scores["rmse"] == pytest.approx(1, abs=0.08)
    assert result.scores["nll"] == pytest.approx(summarise(result.distribution, y)["nll"])
    assert [each.tone for each in result.report().trust.values()] == ["good"] * targets
    assert {each.short for each in make_report(model, X, 2 * y).trust.values()} == {"No"}
    doubt = temperature_sweep(model, X, y, temperatures=[1, 4]).table["epistemic_sd"]
    assert_allclose(doubt, [0.05, 0.025])


def test_labels_keep_groups_whole_and_go_to_each_fit():
    (X, y), labels, model = rows("images", ()), np.arange(300) % 10, LeastSquares()
    y = y + 3 * np.random.default_rng(0).normal(size=10)[labels]
    result = cross_validate(model, X, y, groups=labels, sample_weight=np.arange(300) > 0)
    assert (pd.Series(result.fold).groupby(labels[1:]).nunique() == 1).all()
    for fold, given in enumerate(model.fits, start=1):
        assert given.tolist() == labels[1:][result.fold != fold].tolist()
    assert "err together" in str(result.report().trust["y"])
    assert "err together" in str(make_report(result.model, X, y, groups=labels).trust["y"])


def test_the_time_can_be_given_for_each_row():
    result = cross_validate(LeastSquares(), *rows("images", ()), time=-np.arange(300.0), folds=2)
    assert result.rows.tolist() == list(range(150))


def test_the_outputs_of_a_curve_count_for_fewer_when_they_err_together():
    X, y = rows("table", (20,), count=100)
    y = 0.1 * y + np.random.default_rng(5).normal(size=(100, 1))
    report = make_report(LeastSquares().fit(X, y), X, y)
    assert "2,000 outputs that err together, and so are worth 1" in str(report.trust["y"])


def test_suggest_searches_the_columns_of_an_array():
    model = LeastSquares().fit(*rows("table", (6,)))
    ranges = {"x1": 0, "x0": (-1, 2), "x2": [0, 1], "x3": 0}
    found = suggest(model, ranges, target="y5", require={"y0": (0, None)})
    assert found["x0"].item() == 2 and found["y5_mean"].item() == pytest.approx(2, abs=0.3)
    assert "y0_mean" in found and "y1_mean" not in found
    candidates = rows("table", (), seed=1, count=5)[0]
    assert suggest(model, candidates, target="y0").index.item() == candidates[:, 0].argmax()


IMAGES = rows("images", ())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: suggest(model, {"x0": (0, 1)}), "inputs are images"),
        (lambda model: evaluate(model, lambda: [], IMAGES[1]), "cannot take a loader"),
        (lambda model: evaluate(model, (IMAGES[0], IMAGES[0][:5]), IMAGES[1]), "same number"),
        (lambda model: evaluate(model, IMAGES[0], np.zeros((300, 2))), "2 targets, not 1"),
        (lambda model: cross_validate(model, *IMAGES, groups="batch"), "a label for each row"),
        (lambda model: cross_validate(model, *IMAGES, groups=np.ones(300)), "has 1 group\\."),
        (lambda model: cross_validate(model, *IMAGES, time="day"), "time of each row"),
        (lambda _: make_report("model.tercet", *IMAGES), "or a StagedNetwork; got str"),
    ],
)
def test_what_cannot_work_is_refused_by_name(call, message):
    with pytest.raises(TercetError, match=message):
        call(LeastSquares().fit(*IMAGES))

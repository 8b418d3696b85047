"""A real `StagedNetwork` goes through every check. It is a line, so the right results are known."""

from dataclasses import replace

import numpy as np
import pytest
from small_runs import Constant, X, Y, adam, linear

from tercet import Laplace, StagedNetwork, TercetError
from tercet.checks import cross_validate, evaluate
from tercet.decisions import suggest
from tercet.predictive.scores import summarise
from tercet.report import make_report

pytestmark = pytest.mark.usefixtures("no_pictures")
SETTINGS = {"optimizer": adam(0.05), "batch_size": 32, "epochs": 40}


@pytest.fixture(scope="module")
def model():
    method = Laplace(tune_prior=False)
    return StagedNetwork(linear(), Constant(), method=method, **SETTINGS).fit(X, Y)


def test_fresh_rows_are_scored_and_training_rows_are_recognised(model):
    dist = model.predict(X)
    fresh = dist.sample(0)
    assert evaluate(model, X, fresh) == pytest.approx(summarise(dist, fresh))
    assert make_report(model, X, fresh).trust["y"].tone == "good"
    assert make_report(model, X, Y).trust["y"].short == "Training rows cannot tell"
    with pytest.raises(TercetError, match="has not seen"):
        model.conformalize(X, Y)
    assert evaluate(model.conformalize(X, fresh + 3), X, fresh)["coverage"] == 1


def test_cross_validation_holds_out_whole_groups(model):
    groups = np.arange(len(X)) % 4
    result = cross_validate(replace(model), X, Y, groups=groups, folds=2)
    assert len(set(zip(groups, result.fold, strict=True))) == 4
    assert result.scores["rmse"] == pytest.approx(evaluate(model, X, Y)["rmse"], rel=0.1)


def test_suggest_goes_to_the_best_corner(model):
    slopes = np.linalg.lstsq(np.c_[X, np.ones(len(X))], Y)[0][:-1, 0]
    ranges = {f"x{at}": [-2, 0, 2] for at in range(X.shape[1])}
    assert suggest(model, ranges).loc[0, list(ranges)].tolist() == list(2 * np.sign(slopes))

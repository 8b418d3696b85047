import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from small_runs import Constant, X, Y, adam, linear

import tercet
from tercet.checks import monitor
from tercet.decisions import failure_probability
from tercet.explain import contributions, effect, sensitivity


def test_a_network_that_learnt_from_an_array_is_explained_by_place_and_monitored():
    settings = {"optimizer": adam(0.05), "batch_size": 32, "epochs": 40, "members": 1}
    method = tercet.Laplace(tune_prior=False)
    model = tercet.StagedNetwork(linear(), Constant(), method=method, **settings).fit(X, Y)
    slopes = np.linalg.lstsq(np.c_[np.ones(len(X)), X], Y)[0][1:, 0]

    curve = effect(model, X, 0)
    assert np.polyfit(curve["x0"], curve["mean"], 1)[0] == pytest.approx(slopes[0], rel=0.05)
    parts = contributions(model, X[:1], X)
    assert_allclose(parts.sum(axis=1), model.predict(X[:1]).mean()[:, 0], atol=1e-5)
    scatter = dict.fromkeys(range(X.shape[1]), stats.norm(0, 0.5))
    shares = sensitivity(model, scatter, max_predictions=8000)["total"]
    assert_allclose(shares, slopes**2 / (slopes @ slopes), atol=0.03)
    dist = model.predict(X)
    assert failure_probability(model, X, above=1).mean == pytest.approx(1 - dist.cdf(1).mean())
    half = len(X) // 2
    [alarm] = monitor(
        model, X, Y + 4 * dist.variance() ** 0.5 * (np.arange(len(X)) >= half)[:, None]
    ).alarms
    assert (alarm.kind, alarm.since) == ("bias", pytest.approx(half, abs=2))

"""Verdicts on counts, zeros and bounds, where the truth is known."""

import numpy as np
import pandas as pd
import pytest
from known_model import KINDS, KnownModel, known_predictive
from scipy import stats

from tercet.likelihoods import Bounded, Log, Normal, Rounded, Warped
from tercet.predictive import Gaussian, Mixture
from tercet.report.findings import judge
from tercet.report.held_out import TargetRows
from tercet.report.spread import widths
from tercet.report.verdict import more_data

ROWS = 1000
X = pd.DataFrame({"x": np.linspace(0, 1.5, ROWS)})
MEANS = X["x"].to_numpy()
MODEL = KnownModel().fit(X, MEANS)
SPENDING = Bounded(Warped(Normal(), Log(-0.01)), low=0, hurdle="low")
COUNTS = Rounded(Bounded(Normal(), low=0))


def outcomes(dist, seed=0):
    return dist.quantile(np.random.default_rng(seed).random(ROWS))


def findings(dist, y, weights=1.0):
    none = np.zeros(ROWS, np.int8)
    rows = TargetRows(
        "y", X, y, dist, dist, none + weights, none, none > 0, none > 0, np.arange(ROWS)
    )
    return judge(MODEL.outline(), rows, [], 0.9)


def spending(shift=0.0, noise=0.5, zeros=0.9):
    odds = np.log(zeros / (1 - zeros)) / 2
    return known_predictive(SPENDING, [odds], MEANS + shift, noise, shifts=[-0.02, 0.02])


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_right_model_is_trusted_and_a_shifted_one_is_not(kind):
    dist = known_predictive(*kind, MEANS)
    assert findings(dist, outcomes(dist)).trust.short == "Yes"
    shifted = known_predictive(*kind, MEANS - 0.8)
    assert findings(shifted, outcomes(dist)).trust.tone in ("care", "bad")


def test_intervals_that_hold_whole_atoms_are_not_called_too_wide():
    dist = known_predictive(COUNTS, [], MEANS - 1)
    y, (lower, upper) = outcomes(dist), dist.interval(0.9).T
    answer, inside = findings(dist, y).trust, np.mean((lower <= y) & (y <= upper))
    assert answer.short == "Yes" and inside > 0.97
    assert f"counted whole, they hold {inside:.0%}" in str(answer)


def test_many_zeros_hide_neither_a_wrong_total_nor_a_wrong_spread():
    y = outcomes(spending(zeros=0.96))
    low = findings(spending(shift=-1.0, zeros=0.96), y)
    assert low.trust.short == "With care" and "hold 90% of" in str(low.trust)
    assert f"{1 - spending(-1.0, zeros=0.96).mean().sum() / y.sum():.0%} too low" in str(low.trust)

    narrow = findings(spending(shift=0.1, noise=0.15), outcomes(spending()))
    assert narrow.trust.short == "With care" and "Over all levels" not in str(narrow.trust)
    assert "For outcomes other than 0, the predictions are too narrow" in str(narrow.trust)


def test_a_mean_that_one_far_tail_rules_is_a_wrong_total():
    noise = np.where(np.arange(ROWS) == 5, 8.0, 0.5)
    dist = Warped(Normal(), Log()).distribution(MEANS, noise**2, None)
    found = findings(dist, np.where(noise > 1, 1.0, outcomes(dist)))
    assert found.simulations[0].passed and found.total.is_wrong


def test_totals_count_the_weights():
    dist, weights = Gaussian(MEANS, 1e-3), np.resize([1.0, 3.0], ROWS)
    assert f"weighted total of these rows is {weights @ MEANS:,.3f}" in (
        findings(dist, MEANS, weights).total.sentence
    )


def test_an_outcome_between_the_steps_is_named():
    dist = known_predictive(COUNTS, [], MEANS)
    y = np.where(np.arange(ROWS) == 3, 1.5, outcomes(dist))
    assert "in steps of 1, which rules out 1.5 in row 3." in str(findings(dist, y).trust)


@pytest.mark.parametrize("name", ["skewed", "counts", "zeros", "rounded zeros", "rare spending"])
def test_more_data_helps_only_where_there_is_doubt(name):
    kind, rows = KINDS.get(name, (SPENDING, [2.0])), np.zeros(50)
    for doubt, short in [(0.02, "Not much"), (1.0, "Yes")]:
        shifts = doubt * stats.norm.ppf((np.arange(16) + 0.5) / 16)
        found = widths(known_predictive(*kind, MEANS[::20] + 1, shifts=shifts))
        assert more_data(found, rows + 1 / 50, rows > 0).short == short


def test_rare_wild_noise_does_not_hide_the_doubt():
    centres = np.multiply.outer([1, 1], [[-0.75], [0.75]])
    sds, log_weights = np.reshape([[1, 1000], np.log([0.999, 0.001])], (2, 2, 1, 1)) + 0 * centres
    dist = Mixture(Gaussian(centres, sds), log_weights).pooled()
    assert widths(dist).doubt == pytest.approx(0.2, abs=0.01)

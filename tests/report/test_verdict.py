import numpy as np
import pandas as pd
import pytest
from known_model import log_normal
from scipy import stats

from tercet.checks import calibration
from tercet.predictive import Gaussian, PosteriorPredictive
from tercet.report.features import coverage_by_group
from tercet.report.spread import widths
from tercet.report.verdict import more_data, trust


def judge(y, x=None, problems=()):
    """The verdict on a standard normal predictive."""
    hits, weights = (abs(y) < stats.norm.ppf(0.95)) * 1.0, np.full(len(y), 1 / len(y))
    groups = [] if x is None else [coverage_by_group(pd.Series(x, name="x"), hits, weights, 0.9)]
    return trust(hits.mean(), 0.9, calibration(Gaussian(0 * y, 1.0), y), groups, problems)


def typical(rows):
    return np.random.default_rng(0).permutation(stats.norm.ppf((np.arange(rows) + 0.5) / rows))


@pytest.mark.parametrize(
    ("y", "short"),
    [
        (typical(500), "Yes"),
        (typical(40), "Probably"),
        (typical(10), "Too few rows to tell"),
        (typical(1), "Too few rows to tell"),
        (1.25 * typical(40), "Too few rows to tell"),
        (10 * typical(10), "No"),
        (1.3 * typical(500), "No"),
        (1.04 * typical(5000), "Nearly"),
        (0.6 * typical(500), "Yes, but they are wider than needed"),
        (0.8 * typical(500) + 0.5, "With care"),
    ],
)
def test_the_answer_follows_the_evidence(y, short):
    assert judge(y).short == short


def test_a_right_model_is_seldom_doubted():
    samples = np.random.default_rng(0).normal(size=(100, 500))
    answers = [judge(y, np.arange(500.0)).short for y in samples]
    assert answers.count("No") <= 2
    assert answers.count("Yes") >= 85


def test_good_coverage_overall_does_not_hide_a_bad_group():
    group = np.where(np.arange(600) < 60, "rare", "usual")
    answer = judge(typical(600) * np.where(group == "rare", 2.0, 0.9), group)
    assert answer.short == "With care"
    assert "Where 'x' is rare, they hold only" in str(answer)


def test_a_fit_with_problems_is_never_plainly_trusted():
    answer = judge(typical(500), problems=["The chains disagree."])
    assert (answer.short, answer.reasons[-1]) == ("With care", "The chains disagree.")


@pytest.mark.parametrize(
    ("shifts", "outside", "short", "gain"),
    [
        ([-0.75, 0.75], 0, "Yes", "about 20%"),
        ([-0.45, 0.45], 0, "A little", "about 9%"),
        ([-0.2, 0.2], 0, "Not much", "about 2%"),
        ([-0.2, 0.2], 1, "Yes, where it is extrapolating", "25% of these rows"),
        ([0.0], 0, "This model cannot say", "no posterior"),
    ],
)
def test_more_data_helps_as_far_as_doubt_widens_the_intervals(shifts, outside, short, gain):
    dist = PosteriorPredictive(np.outer(shifts, np.ones(4)), 1.0)
    for scaled in (dist, log_normal(dist)):
        answer = more_data(widths(scaled), np.full(4, 0.25), np.arange(4) < outside)
        assert answer.short == short
        assert gain in str(answer)

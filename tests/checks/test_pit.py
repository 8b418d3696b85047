import numpy as np
import pandas as pd
import pytest
from known_model import log_normal
from matplotlib.figure import Figure
from scipy import stats

from tercet.checks import calibration
from tercet.errors import TercetError
from tercet.predictive import Gaussian

ROWS = 500
STANDARD = Gaussian(np.zeros(ROWS), 1.0)
Y = np.random.default_rng(1).normal(size=ROWS)


def false_alarms(check, repeats=150):
    generator = np.random.default_rng(0)
    return np.mean([not check(generator.normal(size=ROWS), seed).passed for seed in range(repeats)])


@pytest.mark.parametrize(
    "check",
    [
        lambda y, key: calibration(STANDARD, y),
        lambda y, key: calibration(STANDARD, y.round(), resolution=1, seed=key),
        lambda y, key: calibration(STANDARD, np.minimum(y, 0.2), censored=y > 0.2, seed=key),
        lambda y, key: calibration(STANDARD, y, sample_weight=1 + np.arange(ROWS) % 10 * 5),
    ],
    ids=["plain", "rounded", "censored", "weighted"],
)
def test_the_truth_fails_at_the_nominal_rate(check):
    assert 0.005 < false_alarms(check) < 0.1


def test_rounding_and_censoring_fail_the_truth_unless_declared():
    assert not calibration(STANDARD, Y.round()).passed
    assert not calibration(STANDARD, np.minimum(Y, 0.2)).passed


@pytest.mark.parametrize(
    ("loc", "scale", "verdict"),
    [
        (0, 0.6, "too narrow"),
        (0, 1.6, "too wide"),
        (0.4, 1, "biased high"),
        (-0.4, 1, "biased low"),
        (-5, 1, "biased low"),
        (0.5, 0.5, "too narrow and biased high"),
    ],
)
def test_a_fault_is_named(loc, scale, verdict):
    result = calibration(Gaussian(np.full(ROWS, loc), scale), Y)
    assert (result.passed, result.verdict) == (False, verdict)
    assert verdict in repr(result)


def test_a_narrow_model_is_caught_through_censoring():
    result = calibration(Gaussian(np.zeros(ROWS), 0.5), np.minimum(Y, 0.2), censored=Y > 0.2)
    assert "too narrow" in result.verdict


def test_coverage_counts_the_targets_inside_each_interval():
    result = calibration(log_normal(STANDARD), np.exp(Y), levels=[0.5, 0.9])
    expected = [np.mean(abs(Y) <= stats.norm.ppf(p)) for p in (0.75, 0.95)]
    np.testing.assert_allclose(result.table["coverage"], expected)
    np.testing.assert_allclose(result.pit, stats.norm.cdf(Y))


def test_rows_of_no_weight_do_not_count():
    spoilt = np.where(np.arange(ROWS) < 300, Y, 50.0)
    weighted = calibration(STANDARD, spoilt, sample_weight=np.arange(ROWS) < 300)
    pd.testing.assert_frame_equal(weighted.table, calibration(STANDARD[:300], Y[:300]).table)
    assert weighted.rows == 300


def test_opposite_faults_of_two_targets_do_not_cancel():
    y = pd.DataFrame({"_a": Y + 0.4, "$x_$": Y - 0.4})
    result = calibration(Gaussian(np.zeros((ROWS, 2)), 1.0), y)
    assert result.verdict == "_a: biased low; $x_$: biased high"
    assert list(result.table["target"].unique()) == ["_a", "$x_$"]
    for plot in (result.plot, result.plot_coverage):
        ax = plot(Figure().subplots())
        ax.figure.draw_without_rendering()
        assert [text.get_text() for text in ax.get_legend().get_texts()][1:] == ["_a", "$x_$"]


def test_one_row_is_no_evidence():
    assert calibration(STANDARD[:1], [0.3]).passed


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": Y[:, None]}, r"reshape them with targets\[:, 0\]"),
        ({"y": np.r_[Y[:-1], np.nan]}, "row 499 is nan"),
        ({"y": ["a"] * ROWS}, "y must hold numbers"),
        ({"dist": Y}, "must be a predictive distribution"),
        ({"dist": Gaussian(Y, 0.0)}, "variance above zero"),
        ({"censored": np.ones(ROWS)}, "every row is censored"),
        ({"censored": np.full(ROWS, 2)}, "only True and False"),
        ({"censored": [True]}, "one flag per row"),
        ({"sample_weight": -np.ones(ROWS)}, "finite and >= 0"),
        ({"sample_weight": np.zeros(ROWS)}, "zero in every row"),
        ({"resolution": 0}, "resolution must be a positive"),
        ({"levels": [90]}, "between 0 and 1"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(TercetError, match=message):
        calibration(**{"dist": STANDARD, "y": Y, **change})

from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from tercet.checks import coarsened_temperature, match_coverage
from tercet.errors import TercetError

X = np.array([-1.9, -1.2, -0.8, -0.5, -0.2, 0, 0.2, 0.6, 0.9, 1.4])


def unit_variance_interval(x, temperature, level):
    half = NormalDist().inv_cdf((1 + level) / 2) / (len(x) * temperature) ** 0.5
    return x.mean(axis=0) - half, x.mean(axis=0) + half


@pytest.mark.parametrize(("factor", "temperature"), [(2, 0.285), (0.2, 28.5)])
def test_the_temperature_undoes_a_wrong_variance(factor, temperature):
    result = match_coverage(unit_variance_interval, factor * X, factor * X.mean(), n_resamples=1500)
    assert result.temperature == pytest.approx(temperature, rel=0.1)
    assert 0.95 <= result.coverage < 0.955
    assert len(result.plot(Figure().subplots()).lines[0].get_xdata()) == len(result.table)


def test_the_worst_covered_parameter_decides():
    frame = pd.DataFrame({"calm": X, "wild": 2 * X}, index=range(10, 20))
    both = match_coverage(unit_variance_interval, frame, frame.mean(), n_resamples=40)
    alone = match_coverage(unit_variance_interval, 2 * X, 2 * X.mean(), n_resamples=40)
    assert both.temperature == alone.temperature


@pytest.mark.parametrize(
    ("interval", "data", "message"),
    [
        (lambda *_: (-9, 9), X, "coverage stays above 0.95"),
        (lambda *_: (np.nan, 9), X, "must return .lower, upper."),
        (unit_variance_interval, (X, X[:3]), "same 2 or more rows"),
    ],
)
def test_bad_input_is_named(interval, data, message):
    with pytest.raises(TercetError, match=message):
        match_coverage(interval, data, 0.0, n_resamples=20)


def test_coarsening_caps_what_the_data_are_worth():
    assert 10**9 * coarsened_temperature(10**9, worth=50) == pytest.approx(50)
    with pytest.raises(TercetError, match="worth must be a positive"):
        coarsened_temperature(10, worth=0)

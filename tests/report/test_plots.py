import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from known_model import KnownModel
from matplotlib.figure import Figure

from tercet.errors import TercetError
from tercet.predictive import Gaussian, LogPosteriorPredictive, MomentMatched, PosteriorPredictive
from tercet.report.plots import plot_band, plot_effect, plot_feature_coverage, plot_predictions


@pytest.fixture
def ax():
    return Figure().subplots()


def heights(collection):
    return np.unique(collection.get_paths()[0].vertices[:, 1].round(3)).tolist()


def test_the_band_keeps_noise_and_doubt_apart(ax):
    assert plot_band([[2.0], [1.0]], MomentMatched(np.zeros((2, 1)), 9.0, 16.0), 0.95, ax) is ax
    assert ax.lines[0].get_xdata().tolist() == [1, 2]
    assert list(map(heights, ax.collections)) == [[-5.88, 5.88], [5.88, 9.8], [-9.8, -5.88]]


def test_a_log_scale_band_stays_positive(ax):
    plot_band([0, 1], LogPosteriorPredictive(PosteriorPredictive(np.zeros((1, 2)), 1.0)), 0.95, ax)
    assert heights(ax.collections[0]) == [0.141, 7.099]


def test_a_band_needs_one_input_and_one_target(ax):
    with pytest.raises(TercetError, match="dist must hold one value for each row"):
        plot_band([0, 1], Gaussian(np.zeros((2, 2)), 1.0), ax=ax)


def test_a_lower_bound_below_its_interval_is_no_miss(ax):
    plot_predictions(Gaussian(np.zeros(4), 1.0), [0, -5, -6, 7], ax=ax, censored=[0, 0, 1, 1])
    drawn = {c.get_label(): c.get_offsets()[:, 1].tolist() for c in ax.collections[1:]}
    assert drawn == {"inside": [0], "at least this": [-6], "outside": [-5, 7]}


def test_coverage_is_drawn_for_each_category(ax):
    x = pd.Series(["$a_$"] * 4 + ["b"] * 2, name="$x_$")
    plot_feature_coverage(x, Gaussian(np.zeros(6), 1.0), [0, 0, 0, 9, 0, 0], ax=ax)
    ax.figure.draw_without_rendering()  # mathematics would fail to parse
    assert ax.collections[0].get_offsets()[:, 1].tolist() == [0.75, 1]
    assert (ax.get_xlabel(), ax.get_xticklabels()[0].get_text()) == ("$x_$", "$a_$")


def test_an_effect_follows_the_model(ax):
    X = np.column_stack([np.arange(9.0), np.ones(9)])
    plot_effect(KnownModel().fit(X, np.zeros((9, 2))), X, "x0", ax=ax, target="1")
    np.testing.assert_allclose(*ax.lines[0].get_data(), atol=1e-12)
    assert (ax.get_ylabel(), ax.lines[0].get_xdata().max()) == ("1", 8)


def test_importing_the_plots_loads_nothing_heavy():
    code = (
        "import sys, tercet.report.plots; print({'jax', 'pandas', 'matplotlib'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from known_model import KINDS, KnownModel, known_predictive, log_normal
from matplotlib.figure import Figure

from tercet.errors import TercetError
from tercet.likelihoods import Bounded, Normal
from tercet.predictive import Gaussian, MomentMatched, PosteriorPredictive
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
    plot_band([0, 1], log_normal(PosteriorPredictive(np.zeros((1, 2)), 1.0)), 0.95, ax)
    assert heights(ax.collections[0]) == [0.141, 7.099]


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_band_is_the_interval_around_the_central_draws(kind, ax):
    x = np.array([0.0, 1.5])
    dist, central = known_predictive(*kind, x), known_predictive(*kind, x, shifts=[0.0])
    plot_band(x, dist, ax=ax)
    inner, above, below = map(heights, ax.collections[:3])
    assert (
        inner == np.unique(central.interval().clip(*dist.interval().T[..., None]).round(3)).tolist()
    )
    assert (below[0], above[-1]) == (dist.interval().min().round(3), dist.interval().max().round(3))
    assert dist.bounds[0] <= below[0] and above[-1] <= dist.bounds[1]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), dist.mean())


@pytest.mark.parametrize(
    ("kind", "mean", "empty"),
    [
        (KINDS["two modes"], 0.0, (1.6, 2.6)),
        ((Bounded(Normal(), low=0, hurdle="low"), [0.0]), 9.0, (0.5, 7.0)),
        (KINDS["skewed"], 1.0, None),
        (KINDS["counts"], 1.0, None),
        (KINDS["clipped"], 0.5, None),
    ],
)
def test_only_a_stretch_between_two_modes_is_left_white(kind, mean, empty, ax):
    dist = known_predictive(*kind, np.full(2, mean))
    plot_band([0, 1], dist, ax=ax)
    assert len(ax.collections) == 3 + bool(empty)
    if empty:
        low, high = heights(ax.collections[3])
        assert low < empty[0] and empty[1] < high
        assert dist.cdf(high)[0] - dist.cdf(low)[0] < 0.02
        gap = plot_band(["a", "b"], dist, ax=Figure().subplots()).patches[-1]
        assert gap.get_y() == pytest.approx(low, abs=1e-3)


def test_an_upper_bound_above_its_interval_is_no_miss(ax):
    plot_predictions(Gaussian(np.zeros(2), 1.0), [-6, 7], ax=ax, censored=["below"] * 2)
    drawn = {c.get_label(): c.get_offsets()[:, 1].tolist() for c in ax.collections[1:]}
    assert drawn == {"at most this": [7], "outside": [-6]}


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

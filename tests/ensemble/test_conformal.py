"""The guarantee is exact: of any n + 1 rows, each left out in turn, the stated share is covered."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from known_model import KINDS, known_predictive
from known_tables import independent
from numpy.testing import assert_allclose, assert_array_equal

from tercet import Gaussian, StagedRegressor, TercetError
from tercet.ensemble.conformal import Conformal
from tercet.likelihoods import Bounded, Log, Normal, Rounded, Warped
from tercet.predictive import Recorded

ROWS, LEVEL = 10, 0.5
MODELS = KINDS | {"plain": (Normal(), []), "log": (Warped(Normal(), Log()), [])}
# How the outcomes may differ from what the model says of them.
FAULTS = {
    "finer steps": lambda y, rng: y + rng.uniform(-0.04, 0.04, y.shape),
    "through float32": lambda y, _: y.astype(np.float32),
    "under the floor": lambda y, _: -0.01 - y,
    "over the ceiling": lambda y, _: y + 3,
    "another scale": lambda y, _: 40 * y,
}


def covered_when_left_out(dist, y, level, group):
    """The share of each group's rows that an interval from the other groups holds."""
    for label in np.unique(group):
        own = group == label
        ends = Conformal.of(dist[~own], y[~own], group[~own]).interval(dist[own], level)
        yield np.mean((ends[:, 0] <= y[own]) & (y[own] <= ends[:, 1]))


@pytest.mark.parametrize("kind", MODELS.values(), ids=MODELS)
@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.sampled_from(sorted(FAULTS)), st.sampled_from([1, 2, ROWS]))
def test_the_guarantee_holds_however_the_model_is_wrong(kind, seed, fault, wrong):
    rng = np.random.default_rng(seed)
    dist = Recorded(Gaussian(rng.uniform(0, 1.5, ROWS), 0.5), kind[0].recording)
    y = dist.sample(rng)
    y[:wrong] = FAULTS[fault](y[:wrong], rng)
    assert sum(covered_when_left_out(dist, y, LEVEL, np.arange(ROWS))) >= LEVEL * ROWS


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_it_holds_with_mixed_noise_and_with_atoms(kind):
    dist = known_predictive(*kind, np.linspace(0, 1.5, 40))
    y = 3 * dist.sample(0) - 0.03
    lower, upper = Conformal.of(dist, y).interval(dist, 0.8).T
    assert np.sum((lower <= y) & (y <= upper)) >= 0.8 * 41


def test_a_lone_row_between_steps_is_paid_for():
    """Its score is the least, so trimming alone would cost one row in ten."""
    dist = known_predictive(Rounded(Normal()), [], np.zeros(10), noise=30, shifts=[0.0])
    y = np.r_[0.5, 1:10]
    assert sum(covered_when_left_out(dist, y, 0.7, np.arange(10))) >= 7


def test_claims_that_no_row_breaks_still_trim_the_interval():
    rng = np.random.default_rng(0)
    dist = known_predictive(Rounded(Bounded(Normal(), low=0), 0.1), [], rng.uniform(0, 1, 200))
    ends = Conformal.of(dist, np.round(2 * dist.sample(rng), 1)).interval(dist, 0.9)
    assert_array_equal(ends, ends.round(1))
    assert ends.min() == 0


def test_groups_count_alike_however_many_rows_they_have():
    group = np.repeat(np.arange(10), [1] * 5 + [40] * 5)
    dist, y = Gaussian(np.zeros(len(group)), 1.0), 10.0 - group
    assert sum(covered_when_left_out(dist, y, 0.8, group)) == 8


def test_each_target_is_conformalized_on_its_own_rows():
    y = np.column_stack([np.arange(1.0, 20), np.r_[1:10, [np.nan] * 10]])
    dist = Gaussian(np.zeros(y.shape), 1.0)
    assert_allclose(Conformal.of(dist, y).interval(dist, 0.8)[0], [[-16, 16], [-8, 8]])
    with pytest.raises(TercetError, match=r"needs 19 held-out rows.* on 9"):
        Conformal.of(dist, y).interval(dist, 0.95)


def test_a_model_of_whole_numbers_covers_finer_ones(fits):
    (X, y), (new, truth) = independent(), independent(2000, seed=2)
    model = StagedRegressor().fit(X, (y / 8).round())
    assert model.predict_distribution(X).step == 1
    held_out, finer = independent(500, seed=1)
    lower, upper = model.conformalize(held_out, finer / 8).predict_interval(new, 0.8).T
    assert np.mean((lower <= truth / 8) & (truth / 8 <= upper)) == pytest.approx(0.8, abs=0.05)


def test_training_rows_are_refused(fits):
    model = StagedRegressor().fit(*independent())
    with pytest.raises(TercetError, match=r"has not seen.* about 100%"):
        model.conformalize(*independent())
    with pytest.raises(TercetError, match=r"about [45]\d%"):
        model.conformalize(*map(pd.concat, zip(independent(), independent(seed=1), strict=True)))


@pytest.mark.parametrize("level", [0, 1, 90])
def test_a_level_that_is_no_probability_is_refused(level):
    dist = Gaussian(np.zeros(ROWS), 1.0)
    with pytest.raises(TercetError, match="level must lie between 0 and 1"):
        Conformal.of(dist, np.arange(ROWS)).interval(dist, level)

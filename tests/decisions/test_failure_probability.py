import numpy as np
import pandas as pd
import pytest
from known_formula import KnownFormula, uniform_table
from scipy import stats

from tercet import StagedRegressor, TercetError
from tercet.decisions import failure_probability
from tercet.likelihoods import Bounded, Normal, Rounded

X = uniform_table(200, "ab", -7, 7)
NORMALS = dict.fromkeys("ab", stats.norm())


def sure(mean, table=X, noise=1e-6, **more):
    return KnownFormula(table, mean, noise=noise, draws=1, **more)


@pytest.mark.parametrize("truth", [0.999, 0.2, 1e-3, 1e-6])
@pytest.mark.parametrize(("inputs", "noise"), [(1, 1e-6), (2, 3.0), (20, 1e-6)])
def test_a_sum_of_normals_has_its_tail_from_few_predictions(truth, inputs, noise):
    table = uniform_table(9, range(inputs)).add_prefix("x")
    model = sure(lambda x: x.sum(axis=1), table, noise)
    limit = stats.norm.isf(truth, 0, np.hypot(inputs**0.5, noise))
    found = failure_probability(model, dict.fromkeys(table, stats.norm()), above=limit)
    assert found.mean == pytest.approx(truth, abs=0.08 * min(truth, 1 - truth))
    assert sum(map(len, model.asked)) < 15_000


def test_separate_ways_to_fail_are_all_found():
    """The second way is the likelier, though nothing near the centre points to it."""
    model = sure(lambda x: np.maximum(x.a, 20 * (x.b - 4.5) + 4.8))
    found = failure_probability(model, NORMALS, above=4.8)
    assert found.mean == pytest.approx(stats.norm.sf(4.8) + stats.norm.sf(4.5), rel=0.05)
    assert found.design_point.tolist() == pytest.approx([0, 4.5], abs=0.3)
    both = failure_probability(sure(lambda x: x.a), NORMALS, above=4.8, below=-4.7)
    assert both.mean == pytest.approx(stats.norm.sf(4.8) + stats.norm.sf(4.7), rel=0.05)


@pytest.mark.parametrize("is_hidden", [False, True])
def test_separate_ways_to_fail_are_all_found_among_twenty_inputs(is_hidden):
    table, mixing = uniform_table(9, range(20)).add_prefix("x"), stats.ortho_group.rvs(20, 1, 0)

    def margin(x):
        if is_hidden:  # only the first shows in the slope near the centre
            return (np.array([1, 20, 20, 20]) * (x.to_numpy(float)[:, :4] - 5)).max(axis=1)
        return (x.to_numpy(float) @ mixing[:, :4] - 5).max(axis=1)

    found = failure_probability(sure(margin, table), dict.fromkeys(table, stats.norm()), above=0)
    assert found.mean == pytest.approx(4 * stats.norm.sf(5), rel=0.12)


def test_the_interval_is_that_of_the_draws_own_probabilities():
    model = KnownFormula(X, lambda x: x.a, doubt=lambda x: 0.3, noise=0.5)
    each = stats.norm.sf(4, 0.3 * model.multiples, 1.25**0.5)
    found = failure_probability(model, NORMALS, above=4)
    expected = each.mean(), each[0], each[-1]
    assert (found.mean, found.lower, found.upper) == pytest.approx(expected, rel=0.03)
    assert found.more_runs_help and "More runs would narrow" in str(found)


def test_a_sure_models_interval_holds_the_sampling_error():
    model, truth = sure(lambda x: x.a**2 + x.b**2), stats.chi2.sf(20, 2)
    found = [failure_probability(model, NORMALS, above=20, level=0.99, seed=s) for s in range(3)]
    assert all(0.8 * truth < each.lower < truth < each.upper < 1.2 * truth for each in found)
    assert not found[0].more_runs_help and "change little" in str(found[0])


def test_it_says_how_much_lies_outside_the_data():
    model = sure(lambda x: x.a, pd.DataFrame({"a": [0.0, 5.0, 8.0]}))
    found = failure_probability(model, {"a": (0, 10)}, above=7.5)
    assert (found.outside, found.failures_outside) == pytest.approx((0.2, 0.8), abs=0.04)
    assert "rests mostly on extrapolation" in str(found)


def test_a_value_on_the_limit_does_not_fail():
    count = sure(lambda x: x.a, noise=1.0, likelihood=Rounded(Bounded(Normal(), low=0)))
    found = failure_probability(count, {"a": 2, "b": 0}, above=3, below=1)
    assert found.mean == pytest.approx(2 * stats.norm.sf(1.5))
    never = failure_probability(count, NORMALS, below=0)
    assert (never.mean, never.upper) == (0, 0) and "under 1e-12" in str(never)


def test_a_table_gives_the_average_of_its_rows_and_says_if_few_of_them_count():
    found = failure_probability(sure(lambda x: x.a, noise=1.0), X, above=3)
    assert found.mean == pytest.approx(stats.norm.sf(3, X["a"]).mean()) and not found.notes
    rare = failure_probability(sure(lambda x: x.a), X, above=6.9)
    assert "these 200 rows alone" in str(rare)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({}, "give a limit"),
        ({"above": np.nan}, "above must be a finite number"),
        ({"above": 1, "below": 2}, "`above` is the upper limit"),
    ],
)
def test_bad_limits_are_named(limits, message):
    with pytest.raises(TercetError, match=message):
        failure_probability(sure(lambda x: x.a), NORMALS, **limits)


def test_it_says_when_the_interval_is_that_of_a_new_group(fits):
    table = X.assign(batch=[f"lot {n % 10}" for n in range(len(X))])
    y = np.random.default_rng(0).normal(table["a"] + np.arange(len(X)) % 10)
    model, design = StagedRegressor().fit(table, y, groups="batch"), {"a": 0, "b": 0}
    assert "No 'batch' is given" in str(failure_probability(model, design, above=9))
    known = failure_probability(model, design | {"batch": "lot 9"}, above=9)
    assert not known.notes and known.mean == pytest.approx(0.5, abs=0.2)

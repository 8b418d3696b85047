"""`suggest` with a sheet of trials, constraints, whole numbers, and no model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from known_draws import KnownDraws, known_model
from scipy import stats

from tercet import TercetError
from tercet.decisions import suggest
from tercet.decisions.experiments.constraints import read_constraints
from tercet.decisions.experiments.failures import _propagate
from tercet.ensemble.fingerprints import Fingerprints
from tercet.explain import with_formula
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.roles import PRIOR_MEAN
from tercet.tabular.model.regularities import Regularities

RECIPES = pd.DataFrame(np.random.default_rng(0).dirichlet([1, 1, 1], 8), columns=list("abc"))
PARTS = dict.fromkeys("abc", (0, 1))
HEATS = pd.DataFrame({"heat": np.arange(22.5, 80, 5)})
COATS = pd.DataFrame({"coats": [1, 2, 4, 3], "heat": [20.5, 60, 45, 70]})


def model_of(training, *formulas, best=0.0, **options):
    model = known_model(training, [[best]], y=KnownDraws(*formulas, **options))
    encoder = model.fitted_.encoder
    seen = Regularities.of_encoded(encoder, encoder.transform(training).values)
    model.fitted_ = replace(model.fitted_, regularities=seen)
    return model


BLEND = model_of(RECIPES, lambda a, b, c: 3 * a + 2 * b + c)
HOTTER = model_of(HEATS, lambda heat: heat, [lambda heat: heat / 50])


def test_failures_are_not_repeated_and_the_batch_stops_short_of_them():
    sheet = HEATS.assign(y=HEATS["heat"].astype(object).mask(HEATS["heat"] > 65, "Failed"))
    batch = suggest(HOTTER, {"heat": (20, 80)}, 3, trials=sheet)
    assert batch["heat"].between(58, 65).all() and (batch["failure_probability"] < 1 / 3).all()
    forced = suggest(HOTTER, {"heat": [67.5, 72.5, 75]}, trials=sheet).iloc[0]
    assert forced["heat"] == 75 and forced["failure_probability"] > 0.9
    assert forced["expected_improvement"] == pytest.approx(
        (1 - forced["failure_probability"]) * (75 - 62.5)
    )


def test_failures_that_are_left_blank_are_not_repeated():
    sheet = HEATS.assign(y=HEATS["heat"].mask(HEATS["heat"] > 65))
    batch = suggest(HOTTER, {"heat": [60, 65, 67.5, 72.5, 77.5]}, 2, trials=sheet)
    assert sorted(batch["heat"]) == [60, 65]


def test_failures_that_come_at_random_have_their_rate_and_move_nothing():
    heats = pd.DataFrame({"heat": np.linspace(20.5, 79, 60)})
    sheet = heats.assign(y=heats["heat"].astype(object).mask(heats.index % 5 == 2, "failed"))
    found = suggest(HOTTER, {"heat": (20, 80)}, trials=sheet).iloc[0]
    assert found["heat"] == 80 and found["failure_probability"] == pytest.approx(0.2, abs=0.04)


def test_a_label_that_always_fails_is_learnt_with_no_model_and_no_goal():
    sheet = pd.concat([HEATS.assign(salt="a", y="failed"), HEATS.assign(salt="B ", y=3.0)])
    batch = suggest(None, {"heat": (20, 80), "salt": ["a", "b"]}, 4, trials=sheet)
    assert batch["salt"].tolist() == ["b"] * 4 and batch["y"].isna().all()


def test_the_evidence_and_the_chance_are_those_of_the_exact_probit_model():
    x, signs = np.array([0.0, 0.3, 0.5, 0.9, 0.7]), np.array([1.0, 1, -1, -1, 1])
    kernel = 1 + 4 * np.exp(-((x[:, None] - x) ** 2) / 0.2)

    def exact(count):
        covariance = (np.outer(signs, signs) * kernel + np.eye(5))[:count, :count]
        return stats.multivariate_normal(cov=covariance, seed=0).cdf(np.zeros(count))

    fit, k = _propagate(kernel[:4, :4], signs[:4]), kernel[4, :4]
    assert fit.log_evidence == pytest.approx(np.log(exact(4)), abs=0.02)
    chance = stats.norm.cdf(k @ fit.weights / np.sqrt(1 + kernel[4, 4] - k @ fit.precision @ k))
    assert chance == pytest.approx(exact(5) / exact(4), abs=0.01)


def test_a_blank_result_is_under_way_and_a_row_with_no_settings_is_nothing():
    sheet = pd.DataFrame({"no": [1, 2, 3], "Heat": ["50", "80", ""], "Y": ["50", "", ""]})
    found = suggest(HOTTER, {"heat": [70, 75, 80]}, trials=sheet)
    assert found["heat"].item() == 75 and "failure_probability" not in found


@pytest.mark.parametrize(("noise", "is_repeated"), [(0.01, False), (1.0, True)])
def test_a_finished_trial_is_repeated_only_if_it_is_noisy(noise, is_repeated):
    doubt = [lambda coats, _: noise * (coats == 3)]
    model = model_of(COATS, lambda coats, _: -abs(coats - 3), doubt, noise=noise)
    sheet = COATS[1:].assign(heat=45, y=[-1, -1, 0])
    found = suggest(model, {"coats": [1, 2, 3, 4], "heat": 45}, trials=sheet)
    assert found["coats"].item() == (3 if is_repeated else 1)


def test_with_no_sheet_results_that_are_as_good_as_known_come_last():
    doubt = [lambda coats, _: np.where(coats > 2, 0.008, 0.1)]
    model = model_of(COATS, lambda coats, _: coats, doubt, noise=0.01, best=4)
    assert sorted(suggest(model, {"coats": [1, 2, 3, 4], "heat": 45}, 2)["coats"]) == [1, 2]


def test_results_that_the_model_has_not_seen_are_warned_of(recwarn):
    model, sheet = model_of(HEATS, lambda heat: heat), HEATS.assign(y=HEATS["heat"])
    prints = Fingerprints.of(HEATS[:8].to_numpy(), sheet[["y"]][:8].to_numpy())
    model.fitted_ = replace(model.fitted_, fingerprints=prints)
    suggest(model, {"heat": [30, 80]}, trials=sheet[:8])
    assert not recwarn
    with pytest.warns(UserWarning, match="not fitted on"):
        suggest(model, {"heat": [30, 80]}, trials=sheet)


def test_an_input_may_have_the_name_that_an_unnamed_target_gets():
    model = model_of(HEATS.rename(columns={"heat": "y"}), lambda y: y)
    assert suggest(model, {"y": [30, 80]})["y"].item() == 80


def test_whole_numbers_stay_whole_unless_the_ends_or_the_column_have_fractions():
    model = model_of(COATS, lambda coats, heat: -((coats - 2.666) ** 2) - (heat / 10 - 4.44) ** 2)
    found = suggest(model, {"coats": (1, 4), "heat": (20, 80)})
    assert found["coats"].dtype.kind == "i" and found["coats"].item() == 3
    assert found["heat"].item() == pytest.approx(44.4, abs=0.2)
    free = suggest(model, {"coats": (1.0, 4.0), "heat": 44})
    assert free["coats"].item() == pytest.approx(2.666, abs=0.01)


@pytest.mark.parametrize("low", [0, 1e-3])
def test_a_dose_is_searched_over_its_decades(low):
    doses = pd.DataFrame({"dose": np.geomspace(1e-3, 1e3, 10)})
    model = model_of(doses, lambda dose: np.exp(-(np.log10(dose / 0.00314 + 1e-9) ** 2)))
    assert suggest(model, {"dose": (low, 1e3)})["dose"].item() == pytest.approx(0.00314, rel=0.02)


@pytest.mark.parametrize(
    ("constraints", "recipe"),
    [
        ([], [1, 0, 0]),
        (["a <= 2*b"], [2 / 3, 1 / 3, 0]),
        (["0.2 <= C <= 0.5", "a + 2b + 3c <= 2.9", "a = b/3"], [0.2, 0.6, 0.2]),
        (["a + b + c = 1.5"], [1, 0.5, 0]),
    ],
)
def test_a_constant_sum_is_kept_unasked_and_the_best_recipe_is_the_linear_programs(
    constraints, recipe
):
    found = suggest(BLEND, PARTS, constraints=constraints)[list("abc")].iloc[0]
    assert found.tolist() == pytest.approx(recipe, abs=0.003)
    assert found.sum() == pytest.approx(sum(recipe), abs=1e-9)


def test_constraints_sift_lists_and_tables():
    tenths = np.linspace(0, 1, 11).round(1).tolist()
    found = suggest(BLEND, dict.fromkeys("abc", tenths), constraints="a < 0.7")
    assert found.loc[0, list("abc")].tolist() == [0.6, 0.4, 0]
    table = RECIPES.astype("float32").assign(price=range(8))
    rules = ["a + b + c = 1", "price >= 7"]
    assert suggest(BLEND, table, constraints=rules).index.tolist() == [7]


@pytest.mark.parametrize(
    ("text", "factors", "bound"),
    [
        ("2 (flow-rate + Oil  (%)) / 4 ≤ 3 - oil", [0.5, 0.5, 1, 0], 3),
        ("-OIL >= -1e-2*e + .5", [0, 0, 1, -0.01], -0.5),
        ("3e == 007", [0, 0, 0, 3], 7),
    ],
)
def test_constraints_are_read_as_people_write_them(text, factors, bound):
    [found] = read_constraints([text], ["flow-rate", "oil (%)", "oil", "e"])
    assert (found.factors.tolist(), found.bound) == (factors, bound)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"constraints": ["a >= 0.7", "c <= 0.9", "b >= 0.6"]}, "'a >= 0.7' and 'b >= 0.6' and 'a"),
        ({"constraints": ["a <= 1", "b >= 2"]}, "within the ranges satisfies 'b >= 2'$"),
        ({"candidates": dict.fromkeys("abc", (0.4, 1))}, "= 1', as in every trial so far"),
        ({"candidates": {name: [0.1, 0.6] for name in "abc"}}, "no combination of the values"),
        ({"candidates": RECIPES, "constraints": ["a > 1"]}, "no candidate satisfies 'a > 1'"),
        ({"constraints": ["a * b <= 1"]}, "not linear"),
        ({"constraints": ["a / 0 <= 1"]}, "not finite"),
        ({"constraints": ["a <= a"]}, "depends on no setting"),
        ({"constraints": ["a + d = 1"]}, "no column 'd'"),
        ({"constraints": ["print(a) = 1"]}, "no column 'print'"),
        ({"constraints": ["a(b) = 1"]}, "must be like"),
        ({"constraints": ["a ** 2 = 1"]}, "must be like"),
        ({"constraints": ["a + b"]}, "must be like"),
        ({"constraints": ["a <= 0,5"]}, "must be like"),
        ({"constraints": ["(" * 900 + "a" + ")" * 900 + "=1"]}, "must be like"),
        ({"constraints": ["a <= 1"] * 101}, "100 constraints at most"),
        ({"constraints": [3]}, "a list of texts"),
        ({"candidates": PARTS | {"a": [0.5, None]}}, "values for 'a' include a gap"),
        ({"candidates": PARTS | {"a": ["0.5", "None"]}}, "values for 'a' include a gap"),
        ({"candidates": PARTS | {"a": [0.5, 1.7e308]}}, "values for 'a' must lie within"),
        ({"candidates": PARTS | {"a": ["0.5", "1.7e308"]}}, "values for 'a' must lie within"),
        ({"candidates": PARTS | {"a": (-1.7e308, 1.7e308)}}, "range of 'a' must be two numbers"),
        ({"candidates": PARTS | {"a": (0, 10**400)}}, "range of 'a' must be two numbers"),
        ({"trials": RECIPES}, "table of trials has no column 'y'"),
        ({"trials": RECIPES.assign(y="burnt")}, "a number, blank or 'failed'.*'burnt'"),
        ({"trials": RECIPES.assign(y=None, b=None)}, "row 0 of the trials table has no value"),
    ],
)
def test_what_cannot_be_done_is_named(changes, message):
    with pytest.raises(TercetError, match=message):
        suggest(BLEND, **{"candidates": PARTS} | changes)


def test_a_prior_mean_is_computed_afresh_or_refused():
    training = HEATS.assign(theory=HEATS["heat"] ** 2)
    model = model_of(training, lambda heat, theory: theory)
    model.fitted_ = replace(
        model.fitted_, encoder=TableEncoder.fit(training, None, {1: PRIOR_MEAN})
    )
    informed = with_formula(model, lambda rows: 900 - (rows["heat"] - 50) ** 2)
    found = suggest(informed, {"heat": (20, 80)}).iloc[0]
    assert [found["heat"], found["mean"]] == pytest.approx([50, 900], abs=0.1)
    with pytest.raises(TercetError, match="prior mean, 'theory', would stand still"):
        suggest(model, {"heat": (20, 80), "theory": 900})


def test_a_first_design_is_spread_in_every_column_and_is_a_sheet_to_fill_in():
    ranges = {"share": (0, 1), "dose": (1e-3, 1e3), "coats": (1, 4), "salt": ["a", "b"], "ph": 7}
    first = suggest(None, ranges, 12, goal={"y": "max"})
    assert list(first) == [*ranges, "y"] and first["y"].isna().all()
    for shares in (first["share"], np.log10(first["dose"]) / 6 + 0.5):
        assert np.diff(np.r_[0, np.sort(shares), 1]).max() < 0.17
    assert first["coats"].value_counts().between(2, 4).all() and first["coats"].nunique() == 4
    assert first["salt"].value_counts().between(5, 7).all()
    more = suggest(None, ranges, 12, goal={"y": "max"}, trials=first)
    assert np.diff(np.sort(np.r_[first["share"], more["share"]])).max() < 0.1
    assert not suggest(None, ranges, 12, seed=1).equals(first[list(ranges)])


def test_every_level_of_a_large_grid_is_designed_and_learnt():
    grid = {"heat": range(2100), "coats": [1, 2]}
    assert suggest(None, grid, 8)["coats"].value_counts().tolist() == [4, 4]
    doubts = [lambda coats, _: coats == 1, lambda coats, _: 3 * (coats == 2)]
    found = suggest(model_of(COATS, lambda *_: 0, doubts), grid, goal="learn").iloc[0]
    assert found["coats"] == 2 and found["doubt_removed"] == pytest.approx(0.9, abs=0.02)


def test_a_first_design_of_whole_numbers_over_decades_repeats_none():
    assert suggest(None, {"cycles": (1, 3000)}, 384)["cycles"].is_unique


def test_a_first_design_among_rows_takes_each_once():
    table = HEATS.set_axis(list("abcdefghijkl"))
    found = suggest(None, table, 10, trials=HEATS[:2])
    assert sorted(found.index) == list("cdefghijkl")
    with pytest.raises(TercetError, match="there are 10 besides"):
        suggest(None, table, 11, trials=HEATS[:2])


@settings(max_examples=6, phases=[Phase.generate])
@given(st.integers(0, 1000), st.integers(3, 8), st.sampled_from([1.0, 100]))
def test_a_first_design_meets_any_constraints_that_some_recipe_meets(seed, parts, total):
    generator, names = np.random.default_rng(seed), [f"p{at}" for at in range(parts)]
    inside = total * generator.dirichlet(np.full(parts, 5))
    factors = generator.integers(1, 9, (3, parts)) * generator.choice([-1, 1], (3, parts))
    bounds = factors @ inside + total * generator.uniform(0.1, 0.5, 3)
    rules = [
        " + ".join(map("{}*{}".format, own, names)) + f" <= {bound}"
        for own, bound in zip(factors, bounds, strict=True)
    ]
    ranges = dict.fromkeys(names, (0, total))
    found = suggest(None, ranges, 3, constraints=[*rules, " + ".join(names) + f" = {total}"])
    assert found.sum(axis=1).tolist() == pytest.approx([total] * 3, abs=1e-8)
    assert (found.to_numpy() @ factors.T <= bounds + 1e-6).all() and (found >= 0).all(axis=None)
    assert not found.duplicated().any() and found.to_numpy().dtype == np.array(total).dtype

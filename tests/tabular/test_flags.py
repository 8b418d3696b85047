"""`extrapolating` is rare on rows like the training rows, and a rare level keeps its doubt."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from plans import plan_of

from tercet import StagedRegressor
from tercet.tabular.fitting.rare_levels import rare_level_sds

rng = np.random.default_rng(0)
DESIGN = np.array(list(product([250, 300, 350], [8, 9, 10], [40, 45, 50])), float)


def test_the_cube_of_a_full_design_is_not_flagged_and_its_doubt_is_smooth(fits):
    model = StagedRegressor().fit(DESIGN, DESIGN @ [0.1, -3, -1] + rng.normal(0, 0.1, 27))
    assert not model.extrapolating(rng.uniform(DESIGN[0], DESIGN[-1], (500, 3))).any()
    table = model.predict_table([[length, 9, 45] for length in (250, 275, 300, 500)])
    assert table["sd"][1] < 1.05 * table["sd"][0]
    assert table["extrapolating"][3]


def test_a_hole_between_two_clusters_is_still_flagged(fits):
    x = np.r_[rng.uniform(0, 1, 50), rng.uniform(4, 5, 50)]
    model = StagedRegressor().fit(x[:, None], x + rng.normal(0, 0.05, 100))
    assert model.extrapolating([[0.5], [2.5], [4.5]]).tolist() == [False, True, False]


def runs_and_tests(tests, runs, test_noise, run_noise):
    source = ["test"] * tests + ["simulator"] * runs
    X = pd.DataFrame(rng.uniform(0, 1, (tests + runs, 2)), columns=["a", "b"]).assign(source=source)
    noise = np.r_[rng.normal(0.5, test_noise, tests), rng.normal(0, run_noise, runs)]
    return X, 3 * X["a"] - X["b"] + noise


def test_ten_tests_among_a_hundred_exact_runs_keep_their_own_doubt(fits):
    covered = []
    for _ in range(10):
        model = StagedRegressor().fit(*runs_and_tests(10, 100, 0.2, 0.001))
        X, y = runs_and_tests(100, 1, 0.2, 0.001)
        table = model.predict_table(X)
        covered.append(y.between(table["lower"], table["upper"])[:100].mean())
        assert table["sd"][100] < table["sd"][0] / 3
        assert table["extrapolating"].mean() < 0.1
    assert np.mean(covered) == pytest.approx(0.9, abs=0.05)


def test_a_rare_level_that_the_members_describe_well_gets_no_more_doubt():
    def is_doubted():
        X, y = runs_and_tests(10, 100, 0.2, 0.2)
        plan = plan_of(y, X)
        rows = replace(plan.rows, y=y.to_numpy())

        def truth(rows):
            return rows.inputs @ [3, -1, 0.5], np.full(len(rows.inputs), 0.2**2)

        return rare_level_sds(rows, plan.layout.encoder, plan.views[0], truth)[1].any()

    assert np.mean([is_doubted() for _ in range(40)]) <= 0.1


def test_a_rare_level_is_judged_only_at_values_that_its_skewed_rows_could_have():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"days": generator.lognormal(4, 2, 120), "is_late": np.arange(120) < 14})
    y = np.where(X["is_late"], np.log(X["days"]), 3) + generator.normal(0, 0.3, 120)
    plan = plan_of(y, X)

    def truth(rows):
        days, is_late = rows.inputs.T
        return np.where(is_late, np.log(days.clip(1e-9)), 3), np.full(len(days), 0.4**2)

    rows = replace(plan.rows, y=y)
    assert not rare_level_sds(rows, plan.layout.encoder, plan.views[-1], truth)[1].any()


@pytest.mark.parametrize(("lone", "is_flagged"), [(0, True), (60, False)])
def test_a_new_label_of_found_groups_is_as_usual_as_it_was_in_training(fits, lone, is_flagged):
    player = np.r_[np.arange(20).repeat(6), 20 : 20 + lone]
    X = pd.DataFrame({"name": [f"p{i}" for i in player], "height": rng.normal(size=80)[player]})
    model = StagedRegressor().fit(X, rng.normal(size=len(X)))
    assert model.fitted_.groups.column == "name"
    assert model.extrapolating(pd.DataFrame({"name": ["new"], "height": 0.0})) == [is_flagged]

import numpy as np
import pandas as pd
import polars as pl
import pytest
from known_draws import KnownDraws, known_model
from known_model import KINDS
from scipy import stats

from tercet import StagedRegressor, TercetError
from tercet.decisions import suggest

TRAINING = pd.DataFrame({"x": [0.1, 0.9, 0.5, 0.3]})
GRID = pd.DataFrame({"x": np.linspace(0, 1, 101)}, index=[f"r{i}" for i in range(101)])
MIXED = pd.DataFrame({"x": [0.1, 0.9, 0.5, 0.3], "z": [2.5, 1, 7, 3], "salt": list("abab")})


def bump(centre, height=1.0):
    return lambda x: height * np.exp(-(((x - centre) / 0.1) ** 2))


def model_of(*formulas, best=0.0, **settings):
    return known_model(TRAINING, [[best]], y=KnownDraws(*formulas, **settings))


LINE = model_of(lambda x: x, best=0.2)
TWO_DOUBTS = model_of(lambda x: 0, [bump(0.2), bump(0.8, 0.7)])
WITH_COST = known_model(
    TRAINING,
    [[0.1, 1.0], [0.9, 9.0]],
    y=KnownDraws(lambda x: x),
    cost=KnownDraws(lambda x: 10 * x, [lambda x: 0], noise=0.1),
)


@pytest.mark.parametrize(("goal", "x"), [("max", 1), ("min", 0), (0.63, 0.63)])
def test_each_goal_finds_its_row_under_the_candidates_index(goal, x):
    found = suggest(LINE, GRID, goal=goal)
    assert found.index.tolist() == [f"r{round(100 * x)}"]
    assert found["mean"].item() == pytest.approx(x)


def test_the_figures_are_those_of_the_closed_form():
    found = suggest(model_of(lambda x: x, [lambda x: 0.5], best=1.2), GRID).iloc[0]
    z = (1 - 1.2) / 0.5
    improvement = 0.5 * (z * stats.norm.cdf(z) + stats.norm.pdf(z))
    assert found["expected_improvement"] == pytest.approx(improvement, rel=0.01)
    assert found["improvement_probability"] == pytest.approx(stats.norm.cdf(z), abs=0.003)
    assert (found["requirement_probability"], found["extrapolating"]) == (1, False)


def test_long_shots_are_ranked_when_no_draw_beats_the_best():
    model = model_of(lambda x: bump(0.2)(x) + bump(0.8, 0.9)(x), [bump(0.2, 0.3)], best=50)
    assert suggest(model, GRID, 2)["x"].tolist() == pytest.approx([0.2, 0.8])
    assert suggest(LINE, GRID, 3)["x"].tolist() == pytest.approx([1, 0.99, 0.98])


def test_a_near_hit_in_the_past_does_not_leave_the_choice_to_a_lucky_draw():
    model = model_of(lambda x: x, [lambda x: 0.1], best=0.6301)
    assert suggest(model, GRID, goal=0.63)["x"].item() == pytest.approx(0.63)


@pytest.mark.parametrize("goal", ["max", "min", "learn"])
def test_it_chases_doubt_and_not_noise(goal):
    model = model_of(lambda x: 0, [bump(0.2, 0.3)], noise=lambda x: 0.1 + bump(0.8, 5)(x))
    assert suggest(model, GRID, goal=goal)["x"].item() == pytest.approx(0.2)


@pytest.mark.parametrize("goal", ["max", "learn"])
def test_a_batch_spreads_over_separate_doubts_and_allows_for_pending_rows(goal):
    batch = suggest(TWO_DOUBTS, GRID, 2, goal=goal)
    assert batch["x"].tolist() == pytest.approx([0.2, 0.8])
    later = suggest(TWO_DOUBTS, GRID, goal=goal, pending=batch[:1])
    pd.testing.assert_frame_equal(later, batch[1:])


def test_the_doubt_removed_is_that_of_the_conjugate_model():
    model = model_of(lambda x: 0, [lambda x: 1], noise=2.0)
    removed = suggest(model, GRID, 4, goal="learn")["doubt_removed"].cumsum()
    assert removed.tolist() == pytest.approx([n / (n + 4) for n in (1, 2, 3, 4)], rel=0.01)


def test_learning_prefers_the_doubt_that_a_result_can_remove():
    model = model_of(lambda x: 0, [bump(0.2), bump(0.8, 0.7)], noise=lambda x: 5 * (x < 0.5) + 0.1)
    assert suggest(model, GRID, goal="learn")["x"].item() == pytest.approx(0.8)


def test_a_requirement_weighs_in_by_its_chance_and_sets_the_best_so_far():
    found = suggest(WITH_COST, GRID, require={"Cost": (None, 5)}).iloc[0]
    chances = stats.norm.cdf(5, 10 * GRID["x"], 0.1)
    best = np.argmax(chances * (GRID["x"] - 0.1))
    assert found["x"] == GRID["x"].iloc[best]
    assert found["requirement_probability"] == pytest.approx(chances[best])
    assert found["improvement_probability"] == pytest.approx(chances[best])


def test_a_batch_does_not_repeat_a_trial_in_the_hope_of_a_lucky_reading():
    twice = pd.DataFrame({"x": [0.5, 0.5]})
    found = suggest(WITH_COST, twice, 2, require={"cost": (None, 5)})
    assert found["expected_improvement"].tolist() == pytest.approx([0.5 * 0.4, 0])


def test_with_no_acceptable_row_so_far_any_acceptable_one_improves():
    found = suggest(WITH_COST, GRID, require={"cost": (4, 5)}).iloc[0]
    assert 4.5 < found["cost_mean"] < 5
    assert found["improvement_probability"] == pytest.approx(found["requirement_probability"])


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_target_has_its_own_chance_of_a_requirement(kind):
    likelihood, shape = KINDS[kind]
    model = model_of(lambda x: x, likelihood=likelihood, shape=shape, noise=0.5)
    found = suggest(model, GRID[::25], 2, require={"y": (0, 1)})
    ensemble, rows = model.fitted_.ensembles[0], next(model.fitted_.blocks(found))
    values = ensemble.distribution(ensemble.predict(rows).outputs).sample(0, (4000,))
    share = ((values >= 0) & (values <= 1)).mean(axis=0)
    assert found["requirement_probability"].to_numpy() == pytest.approx(share, abs=0.03)
    assert suggest(model, GRID[::25], goal="min")["x"].item() == 0


def test_ranges_lists_and_fixed_values():
    def mean(x, z, salt):
        return salt - (x - 0.3141) ** 2 - (z / 10 - 0.5432) ** 2

    model = known_model(MIXED, [[0]], y=KnownDraws(mean))
    found = suggest(model, {"x": (0, 1), "Z": (0, 10), "salt": ["a", "b"]}, 3)
    assert found.loc[0, ["x", "z"]].tolist() == pytest.approx([0.3141, 5.432], rel=0.02)
    assert found["salt"][0] == "b" and not found.duplicated(["x", "z", "salt"]).any()
    listed = suggest(model, {"x": [0, 0.25, 0.5], "z": range(10), "salt": "a"})
    assert listed.loc[0, ["x", "z", "salt"]].tolist() == [0.25, 5, "a"]


def test_the_best_of_many_candidates_is_found():
    many = pd.DataFrame({"x": np.r_[np.zeros(4101), 1, np.zeros(100)]})
    assert suggest(LINE, many).index.tolist() == [4101]


def test_a_pending_candidate_is_not_suggested_again():
    assert "r100" not in suggest(LINE, GRID[-3:], 2, goal="learn", pending=GRID[-1:]).index


def test_other_tables_and_a_column_named_like_a_result():
    for candidates in (GRID.to_numpy(), pl.DataFrame({"x": GRID["x"].tolist()})):
        assert suggest(LINE, candidates).index.tolist() == [100]
    found = suggest(LINE, GRID.assign(mean="kept"), pending=GRID[:0])
    assert (found["input_mean"].item(), found["mean"].item()) == ("kept", pytest.approx(1))


def test_a_model_that_kept_no_past_results_claims_no_chance_of_beating_them():
    found = suggest(known_model(TRAINING, None, y=KnownDraws(lambda x: x)), GRID).iloc[0]
    assert found["x"] == 1 and np.isnan(found["improvement_probability"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"require": {"cost": (None, -3)}}, "impossible.*'cost'.*predicted from 0 to 10"),
        ({"require": {"cost": (5, 1)}}, "both at least 5 and at most 1"),
        ({"require": {"cots": (0, 1)}}, "no column 'cots' .did you mean 'cost'"),
        ({"require": {"cost": 40}}, r"must be \(low, high\)"),
        ({"require": "cost<4"}, "require must be like"),
        ({"target": None}, "name the goal's target: one of 'y', 'cost'"),
        ({"goal": "maximum"}, "goal must be 'max'"),
        ({"goal": np.nan}, "goal must be 'max'"),
        ({"n": 0}, "n must be a whole number"),
        ({"n": 401}, "at most 400"),
        ({"n": 102}, "too few candidates: 102 are wanted, and there are 101"),
        ({"n": 101, "pending": GRID[:2]}, "there are 99 besides those that are pending"),
        ({"n": 3, "candidates": {"x": [1, 2, 2]}}, "too few candidates"),
        ({"candidates": GRID[:0]}, "too few candidates"),
        ({"candidates": GRID.rename(columns={"x": "w"})}, "no column 'x'"),
        ({"candidates": GRID.mask(GRID == 0.5)}, "row r50 of the candidates table has no value"),
        ({"candidates": [1, 2]}, "candidates must be a table of 'x'"),
        ({"candidates": {"x": (0, 1), "w": 2}}, "the model has no column 'w'"),
        ({"candidates": {}}, "no column 'x'"),
        ({"candidates": {"x": (1, 0)}}, "the lower first"),
        ({"candidates": {"x": (0, 1, 2)}}, "go in a list"),
        ({"candidates": {"x": []}}, "is empty"),
    ],
)
def test_a_bad_question_gets_a_message_that_names_the_cause(changes, message):
    with pytest.raises(TercetError, match=message):
        suggest(WITH_COST, **{"candidates": GRID, "target": "y"} | changes)


def test_a_range_needs_a_number_that_the_model_has_seen_vary():
    model = known_model(MIXED.assign(z=1), [[0]], y=KnownDraws(lambda x, salt: x))
    with pytest.raises(TercetError, match="'salt' is a category"):
        suggest(model, {"x": 1, "z": 1, "salt": (0, 1)})
    with pytest.raises(TercetError, match="learnt nothing of 'z'"):
        suggest(model, {"x": 1, "z": (0, 1), "salt": "a"})
    with pytest.raises(ValueError, match="not fitted"):
        suggest(StagedRegressor(), GRID)

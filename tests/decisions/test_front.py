import numpy as np
import pandas as pd
import pytest
from known_draws import NORMALS, KnownDraws, known_model
from matplotlib.figure import Figure

from tercet import TercetError
from tercet.decisions import suggest, trade_off

TRAINING = pd.DataFrame({"x": [0.1, 0.9, 0.5, 0.3], "waste": [0.5, 0.1, 0.3, 0.9]})
RANGES = {"x": (0.0, 1.0), "waste": (0.0, 1.0)}
GOAL = {"strength": "max", "cost": "min"}
ENDS = pd.DataFrame({"x": [0.0, 1], "waste": 0.0, "strength": [0.0, 1], "cost": [0.0, 1]})
LIMITS = {"strength": (-1, None), "cost": (None, 2)}


def model_of(doubt, **more):
    """Its front is cost = strength^2, where there is no waste."""
    strength = KnownDraws(lambda x, _: x, [lambda *_: doubt], noise=0.01)
    cost = KnownDraws(lambda x, waste: x**2 + waste, [lambda *_: 0], noise=0.01)
    return known_model(TRAINING, None, strength=strength, cost=cost, **more)


def test_a_batch_fills_the_widest_gaps_of_the_front_by_the_areas_that_geometry_gives():
    batch = suggest(model_of(1e-4), RANGES, 2, goal=GOAL, trials=ENDS, require=LIMITS)
    first = 3**-0.5  # it gives the greatest x (1 - x^2), and then comes (x - first) (1 - x^2)
    second = (first + (first**2 + 3) ** 0.5) / 3
    assert batch["x"].tolist() == pytest.approx([first, second], abs=0.02)
    assert batch["waste"].max() < 0.005 and (batch["improvement_probability"] == 1).all()
    areas = [first * (1 - first**2), (second - first) * (1 - second**2)]
    assert batch["expected_improvement"].tolist() == pytest.approx(areas, rel=0.02)
    under_way = pd.concat([ENDS, batch[:1][list(RANGES)]])
    later = suggest(model_of(1e-4), RANGES, goal=GOAL, trials=under_way, require=LIMITS)
    assert later["x"].item() == pytest.approx(second, abs=0.02)


def test_the_expected_volume_in_three_goals_is_the_average_of_each_draws_box():
    model = model_of(0.1, speed=KnownDraws(lambda *_: 7, [lambda *_: 0, lambda *_: 0.5]))
    goal, limits = GOAL | {"speed": 7}, LIMITS | {"speed": (4, 10)}
    sheet = ENDS[:1].assign(waste=5.0, speed=7)  # too costly to count
    found = suggest(model, {"x": 0.5, "waste": 0}, goal=goal, trials=sheet, require=limits)
    boxes = (1.5 + 0.1 * NORMALS[:, 0]) * 1.75 * (3 - 0.5 * abs(NORMALS[:, 1]))
    assert found["expected_improvement"].item() == pytest.approx(boxes.mean(), rel=0.02)


def test_with_no_sheet_and_no_limits_a_batch_still_spreads_along_the_front():
    batch = suggest(model_of(1e-3), RANGES, 4, goal=GOAL)
    assert batch["waste"].max() < 0.01 and np.diff(np.sort(batch["x"])).min() > 0.1


def test_long_shots_at_the_limits_are_not_all_the_same_shot():
    doubts = [lambda x, _, at=at: np.exp(-(((x - at) / 0.1) ** 2)) * (2 - at) for at in (0.2, 0.8)]
    strength, cost = KnownDraws(lambda *_: -2.5, doubts), KnownDraws(lambda *_: 1)
    model = known_model(TRAINING, None, strength=strength, cost=cost)
    grid = {"x": np.linspace(0, 1, 101).tolist(), "waste": 0}
    batch = suggest(model, grid, 2, goal=GOAL, require=LIMITS)
    assert batch["x"].tolist() == pytest.approx([0.2, 0.8])


def test_the_front_and_its_band_are_the_known_ones():
    sheet = pd.concat([ENDS, ENDS[:1].assign(waste=0.5, cost=0.5)], ignore_index=True)
    front = trade_off(model_of(0.05), RANGES, GOAL, trials=sheet, constraints=["x <= 0.8"])
    table = front.table
    assert table["cost_mean"].tolist() == pytest.approx(table["strength_mean"] ** 2, abs=0.01)
    assert table["x"].iloc[[0, -1]].tolist() == pytest.approx([0.8, 0], abs=0.01)
    assert front.trials["on_front"].tolist() == [True, True, False]
    ax = front.plot(table[:2], ax=Figure().subplots())
    strength, cost = ax.lines[0].get_data()
    assert cost == pytest.approx(strength**2, abs=0.02)
    corners = ax.collections[0].get_paths()[0].vertices
    at_half = corners[abs(corners[:, 0] - 0.5) < 0.003, 1]
    ends = (0.5 + 0.05 * np.array([-1.645, 1.645])) ** 2
    assert [at_half.min(), at_half.max()] == pytest.approx(ends, abs=0.015)
    assert front.plot(x="Cost", ax=Figure().subplots()).get_ylabel().startswith("strength (higher")


def test_the_front_leaves_out_what_misses_a_requirement():
    rows = pd.DataFrame({"x": [0.2, 0.5, 0.5, 0.9], "waste": [0, 0, 0.1, 0]}, index=list("abcd"))
    front = trade_off(model_of(0.01), rows, GOAL, require={"cost": (None, 0.5)})
    assert front.table.index.tolist() == ["b", "a"]


@pytest.mark.parametrize(
    ("model", "goal", "message"),
    [
        (model_of(1), {"strength": "max"}, "two goals or more"),
        (model_of(1), {"strength": "max", "cost": "learn"}, "the goal for 'cost' must be"),
        (model_of(1), {"cost": "max", "Cost": "min"}, "two goals, among"),
        (model_of(1), {}, "1 to 6 goals"),
        (None, GOAL, "enough finished trials"),
    ],
)
def test_bad_goals_are_named(model, goal, message):
    with pytest.raises(TercetError, match=message):
        trade_off(model, RANGES, goal)

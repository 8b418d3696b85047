"""Values and columns that can be read in two ways, and what the encoder saves of single rows."""

import json

import numpy as np
import pandas as pd
import pytest

from tercet.cli.inputs import read_training_rows
from tercet.cli.options import Reading
from tercet.errors import TercetError
from tercet.files.numbers import read_limits
from tercet.rows import NEW_GROUP
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.columns import key_by_value, loosen_level
from tercet.tabular.encoding.format_2 import migrate_encoder
from tercet.tabular.encoding.markers import find_target_markers
from tercet.tabular.model.reading import Groups, read_rows

RNG = np.random.default_rng(0)
OTHER, NOISE, UNIFORM = RNG.normal(size=100), RNG.normal(size=100), RNG.uniform(size=100)
ROWS = np.arange(1, 101)


def fit(x, y=None):
    """The encoder of `x` and one more input, as a model file gives it back."""
    encoder = TableEncoder.fit(pd.DataFrame({"x": x, "other": OTHER[: len(x)]}), y)
    assert TableEncoder.from_json(json.loads(json.dumps(encoder.to_json()))) == encoder
    return encoder


def encode(encoder, *cells):
    return encoder.columns[0].encode(pd.Series(cells, name="x"))


def with_far(far, low, high):
    return np.r_[[far] * 4, (low + (high - low) * UNIFORM[4:]).round()]


@pytest.mark.parametrize(
    ("x", "effect"),
    [
        (with_far(250, 5, 75), lambda x: 100 * x + 500 * OTHER + 100 * NOISE),
        (with_far(360, 12, 84), lambda x: 100 / x + OTHER + 0.1 * NOISE),
        (with_far(-40, 0, 60), lambda x: x + 100 * OTHER + 3 * NOISE),
        (with_far(-40, 0, 60), lambda x: np.exp(x / 15 + 0.1 * NOISE)),
        (with_far(999, 5, 75), lambda x: x + NOISE),
    ],
)
def test_a_far_value_that_the_target_bears_out_is_a_reading_with_a_flag(x, effect):
    block, unknown = encode(fit(x, effect(x)), x[0], 20)
    assert (block.tolist(), unknown.any()) == ([[x[0], 1], [20, 0]], False)


@pytest.mark.parametrize("marker", [-999, -200, -40, 9999])
@pytest.mark.parametrize("hidden", [30, 10])
def test_a_far_value_that_it_does_not_is_a_gap(marker, hidden):
    x = with_far(marker, 0, 60)
    encoder = fit(x, np.where(x == marker, hidden, x) + OTHER + NOISE)
    assert encode(encoder, marker)[0].tolist() == [[pytest.approx(x[4:].mean()), 1]]


def test_a_marker_stays_apart_from_blanks():
    x = np.r_[with_far(-999, 0, 60)[:90], [np.nan] * 10]
    assert encode(fit(x), -999, np.nan, 5)[0][:, 1:].tolist() == [[1, 1], [1, 0], [0, 0]]


def test_keep_takes_numbers_as_they_are(tmp_path):
    table = pd.DataFrame({"no": ROWS, "x": with_far(-999, 0, 60) + 0.0, "y": np.sort(NOISE)})
    table.to_csv(tmp_path / "t", index=False)
    for keep, first_row in [(None, [table["x"][4:].mean(), 1]), (["No", "x"], [1, -999])]:
        rows = read_training_rows(tmp_path / "t", ["y"], reading=Reading(keep=keep))
        values = TableEncoder.fit(rows.X, rows.y).transform(rows.X).values
        assert values[0].tolist() == pytest.approx(first_row)


@pytest.mark.parametrize(
    ("others", "far", "is_marker"),
    [
        (360 + 50 * UNIFORM, [-99.99], True),
        (10 * NOISE, [-999] * 30, True),
        (UNIFORM, [9999] * 3, True),
        (UNIFORM, [9999], False),
        (20 * UNIFORM, [-500] * 3, False),
        (1000 * UNIFORM, [250_000] * 3, False),
        (10 * (ROWS % 7) + 9, [999] * 3, False),
        (30 * NOISE, [-99] * 3, False),
        (0 * UNIFORM, [-99] * 3, False),
    ],
)
def test_markers_in_a_target_are_nines_that_no_reading_comes_near(others, far, is_marker):
    found = find_target_markers(np.r_[others, np.nan, far])
    assert found.tolist() == [False] * 101 + [is_marker] * len(far)


def test_stars_on_many_targets_may_mean_censoring():
    assert read_limits(pd.Series(["4*", *"123456789"]))[0][0] == 4
    with pytest.raises(TercetError, match=r"'4\*' in row 0.* may say that it is censored"):
        read_limits(pd.Series(["4*", "9*", *"1234567"]))


def uses_x(x, y):
    return fit(x, y).columns[0].name == "x"


@pytest.mark.parametrize(
    "y",
    [
        *(ROWS + noise * NOISE for noise in (0.1, 5)),
        *(np.sqrt(ROWS), np.log(ROWS + 20).round(2), np.sin(ROWS / 5), NOISE, None),
    ],
)
def test_an_input_that_runs_1_to_n_is_kept(y):
    assert uses_x(ROWS, y)


@pytest.mark.parametrize(
    "y",
    [
        np.sort(NOISE),
        -np.sort(np.exp(NOISE)),
        np.sort((3 * NOISE).round()),
        np.sort(NOISE.reshape(4, 25)).ravel(),
        np.column_stack([NOISE, np.r_[np.nan, np.sort(NOISE)[1:]]]),
    ],
)
def test_the_numbers_of_rows_sorted_by_the_target_are_left_out(y):
    some = np.random.default_rng(1).permutation(100)[:70]
    assert not uses_x(ROWS, y)
    assert not uses_x((ROWS + 1000).astype(str), y)
    assert not uses_x(ROWS[some], y[some])
    assert uses_x(ROWS.astype(float), y)
    assert uses_x(ROWS + 1900, y)


def test_labels_are_text(tmp_path):
    plots = [f"1.{i % 12 + 1}" for i in range(48)]
    (tmp_path / "t").write_text("x,y\n" + "".join(f"{plot},1\n" for plot in plots))
    encoder = TableEncoder.fit(read_training_rows(tmp_path / "t", ["y"]).X)
    assert set(encoder.columns[0].levels) == set(plots)
    assert encode(encoder, "1.1", "1.10", "1,10", "1.20")[1].tolist() == [False] * 3 + [True]
    assert len(set(map(loosen_level, ["1.1", "1.10", "1e3", "1000", "1_000"]))) == 5
    assert len(set(map(loosen_level, ["7", "007", "7.0", "7,00"]))) == 1


def test_measurements_that_are_typed_with_and_without_a_zero_stay_numbers():
    assert fit(["1.1", "1.10", "1.25", "2.5", "2.75", "3.40"] * 3).columns[0].kind == "number"


def test_a_typed_number_finds_its_level_however_that_was_spelt():
    encoder = fit(pd.Categorical(["0.50", "1.25", "2.50"] * 3))
    assert encode(encoder, 0.5, 2.5)[0].tolist() == [[1, 0, 0], [0, 0, 1]]


def test_models_of_format_2_match_labels_by_value():
    saved = fit(pd.Categorical(["1.1", "2.5", "a"] * 3)).to_json()
    encoder = TableEncoder.from_json(migrate_encoder(saved))
    assert encode(encoder, "1.10")[0].tolist() == [[1, 0, 0]]
    assert encoder.labels_by_value
    for text in ("1.10", "-03", "1e3", "7,0", "1.2340"):
        assert key_by_value(loosen_level(text)) == f"{float(text.replace(',', '.')):.17g}"


def test_groups_are_told_apart_as_their_model_was_trained():
    encoder = fit(UNIFORM)
    old = TableEncoder.from_json(migrate_encoder(encoder.to_json()))
    table = pd.DataFrame({"x": 0.0, "other": 0.0, "plot": ["1.1", "1.10", "1.5"]})
    for trained, labels, found in [
        (encoder, ("1.1", "1.10", "1.50"), [0, 1, NEW_GROUP]),
        (old, ("1.1000000000000001", "1.5", "2"), [0, 0, 1]),
    ]:
        groups = Groups("plot", 2, labels, expects_new=True)
        assert read_rows(table, trained, groups).group.tolist() == found


def test_a_new_name_is_as_usual_as_it_was_in_training():
    names = fit([f"common {i % 10}" for i in range(50)] + [f"rare {i}" for i in range(50)])
    block, unknown = encode(names, "rare 1", "never seen", "")
    assert (block[0].tolist(), unknown.tolist()) == (block[1].tolist(), [False, False, True])
    fuels = fit(["gas", "oil", "wood"] * 8 + ["coal", "peat"])
    assert encode(fuels, "gas", "never seen")[1].tolist() == [False, True]


def test_a_column_that_names_a_few_events_marks_their_rows():
    encoder = fit([""] * 50 + ["fair", "strike", "flood"])
    assert encode(encoder, "", "fair", "storm")[0].tolist() == [[1], [0], [0]]


def test_no_cell_or_label_of_one_row_is_saved():
    def once(cell, usual):
        return [*usual * 5, cell][-21:]

    columns = {
        "town": once("secret", ["Bath"] * 4),
        "doors": once("secret", ["2", "4"] * 2),
        "bonus": once(7654.0, [np.nan] * 4),
        "mass": once("7654 ± 1", ["1.5", "2.5", "3.5", "4.5"]),
        "refs": once("7654,5", ["1", "2", "3", "4"]),
    }
    table = pd.DataFrame(columns, [f"secret {i}" for i in range(21)])
    encoder = TableEncoder.fit(table)
    saved = json.dumps(encoder.to_json())
    assert len(encoder.columns) == 5
    assert "secret" not in saved
    assert "7654" not in saved
    values = encoder.transform(table).values
    assert all((values[-1] != values[0])[encoder.source == i].any() for i in range(5))


def test_a_word_that_training_did_not_save_is_a_gap_but_unknown():
    encoder = fit(["4", "6"] * 15 + ["electric", "electric", "rotary"])
    block, unknown = encode(encoder, "electric", "rotary", "4")
    assert (block.round(9).tolist(), unknown.tolist()) == (
        [[5, 1], [5, 1], [4, 0]],
        [False, True, False],
    )


@pytest.mark.parametrize(
    ("labels", "is_used"),
    [
        (list("0101"), False),
        (["Ann", "Bob", "Cy", "Di"], False),
        ([f"2024-01-0{day}" for day in "1234"], True),
        (["0.5", "1.0", "1.5", "2.0"], True),
        (list("abab"), True),
    ],
)
def test_an_unnamed_first_column_is_left_out_only_if_it_just_labels_rows(tmp_path, labels, is_used):
    (tmp_path / "t").write_text(",x,y\n" + "".join(f"{label},1,2\n" for label in labels))
    assert ("column1" in read_training_rows(tmp_path / "t", ["y"]).X) == is_used

import numpy as np
import pandas as pd
import polars as pl
import pytest
from known_model import KnownModel

from tercet.errors import TercetError
from tercet.report.features import coverage_by_group, inputs_of, sweep, values_of

TABLE = pd.DataFrame(
    {
        "size": ["1 kg", "2 kg", "3 kg", "4 kg", "9 kg", ""],
        "town": ["Bath", "Bath", "York", "York", "Bath", ""],
        "day": ["31/01/2024", "01/02/2024", "02/02/2024", "03/02/2024", "04/02/2024", ""],
        "sold": ["yes", "no", "no", "yes", "no", ""],
    }
)
OUTLINE = KnownModel().fit(TABLE, np.zeros(6)).outline()


def groups(values, hits=None, weights=None):
    hits = np.ones(len(values)) if hits is None else hits
    weights = np.ones(len(values)) if weights is None else weights
    return coverage_by_group(pd.Series(values), hits, weights, 0.9)


def test_columns_are_found_as_the_model_finds_them():
    read = TABLE.assign(
        size=[1, 2, 3, 4, 9, np.nan],
        day=pd.to_datetime(TABLE["day"], dayfirst=True).dt.as_unit("s"),
    )
    shuffled = TABLE.iloc[:, ::-1].rename(columns=str.upper).assign(extra=1)
    for X in (shuffled, pl.from_pandas(shuffled), TABLE.to_numpy()):
        pd.testing.assert_frame_equal(inputs_of(OUTLINE, X), read, check_dtype=False)
    with pytest.raises(TercetError, match="no column 'town'"):
        inputs_of(OUTLINE, TABLE.drop(columns="town"))


def test_cells_are_read_as_the_model_reads_them():
    typed = TABLE[1:].assign(town=["bath", "YORK", "York", "Leeds", "NA"])
    assert values_of(OUTLINE, typed, "town").fillna("-").tolist() == [
        *("Bath", "York", "York", "Leeds", "-")
    ]
    assert values_of(OUTLINE, typed, "day")[0] == pd.Timestamp("2024-02-01")
    assert values_of(OUTLINE, typed, "size").sum() == 18


@pytest.mark.parametrize("name", TABLE.columns)
def test_a_sweep_changes_one_column_to_values_that_the_model_knows(name):
    x, rows = sweep(OUTLINE, TABLE, name)
    assert (rows.drop(columns=name).nunique() == 1).all()
    assert values_of(OUTLINE, rows, name).nunique() == len(x) > 1
    assert not OUTLINE.encoder.transform(rows).unknown.any()


def test_numbers_are_cut_into_equal_groups_with_gaps_apart():
    values = np.r_[np.arange(100.0)[::-1], np.nan]
    table = groups(values, hits=(values >= 10) * 1.0)
    assert list(table.index[[0, -2, -1]]) == ["0 to 19", "80 to 99", "(missing)"]
    assert table["coverage"].tolist() == [0.5, 1, 1, 1, 1, 0]


def test_labels_keep_the_digits_that_differ():
    assert groups(1e9 + np.arange(40) / 100).index[0] == "1,000,000,000 to 1,000,000,000.19"
    assert groups(np.r_[np.zeros(90), np.arange(1, 11)])["rows"].to_dict() == {
        "0": 90,
        "1 to 10": 10,
    }
    assert groups(pd.date_range("2024-01-01", periods=40)).index[1] == "2024-01-21 to 2024-02-09"


def test_one_far_value_does_not_blur_the_labels_of_the_other_groups():
    assert groups(np.r_[-999, np.arange(1, 100) / 100]).index[1] == "0.2 to 0.39"
    days = [pd.Timestamp("1970-01-01"), *pd.date_range("2024-01-02", periods=99)]
    assert groups(days).index[1] == "2024-01-21 to 2024-02-09"


def test_rare_categories_are_pooled_and_weights_count():
    table = groups([*"aaa", *"bcdefghijk"], np.arange(13) > 0, np.r_[8, np.ones(12)])
    assert table.loc["a", ["rows", "coverage"]].tolist() == [2, 0.2]
    assert table.loc["(others)", "rows"] == 3


def test_a_row_keeps_the_spelling_that_only_its_whole_column_settles():
    model = KnownModel().fit(TABLE.assign(day=pd.date_range("2024-01-01", periods=6)), np.zeros(6))
    new = TABLE[:2].assign(day=["01/02/2024", "31/01/2024"], size=["1,250", "2,000.5"])
    first = inputs_of(model.outline(), new)[:1]
    assert values_of(model.outline(), first, "day").item() == pd.Timestamp("2024-02-01")
    assert values_of(model.outline(), first, "size").item() == 1250


@pytest.mark.parametrize(("step", "unit"), [("D", "day_of_week"), ("h", "hour")])
def test_a_long_sweep_of_dates_shows_no_cycle_as_a_trend(step, unit):
    table = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=562, freq=step)})
    x, _ = sweep(KnownModel().fit(table, np.zeros(562)).outline(), table, "when")
    assert len(x) > 20 and getattr(pd.DatetimeIndex(x), unit).nunique() == 1

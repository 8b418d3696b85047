import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tercet.errors import FileFormatError, TercetError
from tercet.files.limits import MAX_CATEGORIES, MAX_COLUMNS
from tercet.tabular.encoding import TableEncoder


@pytest.fixture(scope="module")
def homes():
    return pd.DataFrame(
        {
            "id": list("abcdef"),
            "area": [10.0, 20, 30, 40, 50, 60],
            "age": [1.0, 2, None, 4, 5, 8],
            "town": ["Bath", "Bath", "Bath", "York", "York", "Hull"],
            "sold": [True, False, True, True, False, True],
            "day": pd.date_range("1970-01-01", periods=6),
            "floors": [2] * 6,
            "empty": [None] * 6,
        }
    )


@pytest.fixture(scope="module")
def encoder(homes):
    return TableEncoder.fit(homes)


def fit(**columns):
    return TableEncoder.fit(pd.DataFrame(columns))


def encode(encoder, **columns):
    return encoder.transform(pd.DataFrame(columns))


def test_each_kind_of_column(encoder, homes):
    kinds = [column.kind for column in encoder.columns]
    assert kinds == ["number", "number", "category", "boolean", "date", "constant"]
    assert encoder.source.tolist() == [0, 1, 1, 2, 2, 3, 4]
    assert encoder.continuous.tolist() == [True, True, False, False, False, False, True]
    values, unknown = encoder.transform(homes)
    np.testing.assert_allclose(values[2], [30, 4, 1, 1, 0, 1, 2])
    np.testing.assert_allclose(values[5], [60, 8, 0, 0.6, 0.4, 1, 5])
    assert np.argwhere(unknown).tolist() == [[5, 2]]  # one row is too few to learn Hull from
    assert "Hull" not in json.dumps(encoder.to_json())
    assert "'id' is left out" in encoder.notes[0]
    assert "'empty' is left out" in encoder.notes[1]


def test_text_polars_and_categoricals_agree(encoder, homes):
    tables = [homes.astype("str"), pl.from_pandas(homes), homes.astype({"town": "category"})]
    for table in [*tables, homes.convert_dtypes(), homes[::-1]]:
        np.testing.assert_allclose(
            TableEncoder.fit(table).transform(homes).values, encoder.transform(homes).values
        )
    for table in tables:
        np.testing.assert_array_equal(
            encoder.transform(table).values, encoder.transform(homes).values
        )


def test_a_row_alone_is_read_as_in_its_table(encoder, homes):
    text = homes.astype("str")
    alone = np.vstack([encoder.transform(text[i : i + 1]).values for i in range(len(text))])
    np.testing.assert_array_equal(alone, encoder.transform(homes).values)


@pytest.mark.parametrize(
    ("name", "cell"),
    [("area", None), ("town", "Leeds"), ("town", None), ("sold", ""), ("day", ""), ("floors", 3)],
)
def test_an_unknown_cell_is_flagged_and_gets_the_training_average(encoder, homes, name, cell):
    values, unknown = encoder.transform(homes[:1].assign(**{name: [cell]}))
    index = [column.name for column in encoder.columns].index(name)
    assert np.flatnonzero(unknown[0]).tolist() == [index]
    own = encoder.source == index
    np.testing.assert_allclose(values[0, own], encoder.transform(homes).values[:, own].mean(axis=0))


def test_columns_are_matched_by_name(encoder, homes):
    other = homes.drop(columns="id").iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()}")
    np.testing.assert_array_equal(
        encoder.transform(other.assign(extra=1)).values, encoder.transform(homes).values
    )
    with pytest.raises(TercetError, match="no columns 'area', 'town'"):
        encoder.transform(homes.drop(columns=["area", "town"]))


def test_locate_gives_the_cells_that_are_read(encoder, homes):
    used = homes.drop(columns=["id", "empty"])
    pd.testing.assert_frame_equal(
        encoder.locate(homes.iloc[:, ::-1].rename(columns=str.upper)), used
    )
    assert list(encoder.locate(homes.to_numpy()).columns) == list(used.columns)


def test_arrays_are_matched_by_position():
    X = np.array([[1.0, 7, np.nan], [3, 7, 5], [5, 7, 9]])
    encoder = TableEncoder.fit(X)
    for table in (X, pd.DataFrame(X, columns=list("abc"))):
        np.testing.assert_array_equal(encoder.transform(table).values[0], [1, 7, 1])
    with pytest.raises(TercetError, match="X has 2 features"):
        encoder.transform(X[:, :2])


def test_all_constant_columns_give_no_values():
    values, unknown = encode(fit(a=[0.1, 0.1], b=["x", "x"]), a=["0.10", "1"], b=["x", "y"])
    assert values.shape == (2, 0)
    assert unknown.tolist() == [[False, False], [True, True]]


def test_codes_match_as_text_or_as_numbers():
    encoder = fit(code=["007", "007", "010", "010", "100", "100"])
    assert encoder.columns[0].kind == "category"
    for cells in (["007", "010"], [7, 10], [7.0, 10.0]):
        np.testing.assert_array_equal(encode(encoder, code=cells).values, np.eye(2, 3))


def test_letter_case_tells_levels_apart_only_where_it_recurs():
    genes = fit(gene=["AA", "Aa", "AA", "Aa"])
    assert encode(genes, gene=["AA", "Aa", "aa"]).unknown[:, 0].tolist() == [False, False, True]
    towns = fit(town=["Bath", "BATH", "Bath", "York", "York"])
    assert towns == fit(town=["Bath", "Bath", "Bath", "York", "York"])


def test_a_gap_matches_whether_or_not_pandas_read_it_first():
    encoder = fit(airbags=["None", "None", "Driver", "Driver", "Both", "Both"])
    assert not encode(encoder, airbags=[None]).unknown.any()


def test_a_stray_word_among_measurements_is_refused_with_its_row(encoder, homes):
    table = homes.assign(area=["10", "20", "large", "40", "50", "60"])
    for use in (TableEncoder.fit, encoder.transform):
        with pytest.raises(TercetError, match="'area' has 'large' in row 2"):
            use(table)


def test_a_stray_word_among_a_few_counts_is_a_gap_with_a_note():
    encoder = fit(cylinders=["4", "6", "4", "rotary", "6", "4", "6"])
    assert encoder.columns[0].kind == "number"
    assert "counts as a gap; that is so in 1 of its cells" in encoder.notes[0]
    np.testing.assert_allclose(encode(encoder, cylinders=[4, "rotary"]).values, [[4, 0], [5, 1]])


def test_grades_with_a_frequent_word_are_categories():
    assert fit(doors=["2", "3", "4", "5more"] * 5).columns[0].kind == "category"


def test_another_unit_is_refused():
    encoder = fit(mass=["1 kg", "2.5 kg", "4 kg"])
    assert encode(encoder, mass=["3 kg", "3"]).values.tolist() == [[3], [3]]
    with pytest.raises(TercetError, match="'3 lb'"):
        encode(encoder, mass=["3 lb"])


def test_training_settles_the_order_of_day_and_month():
    encoder = fit(day=["31/01/1970", "05/03/1970"])
    assert encode(encoder, day=["01/02/1970"]).values[0, 0] == 31
    with pytest.raises(TercetError, match="not a date when read day first"):
        encode(encoder, day=["01/31/1970"])


@pytest.mark.parametrize(
    ("step", "count", "seasons"),
    [("YS", 9, ()), ("MS", 36, ("year",)), ("D", 60, ("week",)), ("h", 400, ("week", "day"))],
)
def test_seasons_need_the_span_and_the_spacing(step, count, seasons):
    encoder = fit(day=pd.date_range("2020-01-01", periods=count, freq=step))
    assert tuple(encoder.columns[0].seasons) == seasons


def test_a_week_later_only_the_trend_differs():
    days = pd.date_range("2020-01-01", periods=60)
    values = encode(fit(day=days), day=days).values
    np.testing.assert_allclose(values[7] - values[0], [7, 0, 0, 0, 0], atol=1e-6)
    assert len(np.unique(values[:7, 1:], axis=0)) == 7


def test_many_categories_stay_narrow_and_distinct():
    shops = [f"shop {i}" for i in range(3000)]
    values = encode(fit(shop=shops * 2), shop=shops).values
    assert values.shape[1] == 80
    assert len(np.unique(values, axis=0)) == 3000


def test_refusals():
    cases = {
        "not finite": pd.DataFrame({"x": [1, np.inf]}),
        "several columns named 'x'": pd.DataFrame([[1, 2]], columns=["x", "x"]),
        "one real number": pd.DataFrame({"x": [[1], [2]]}),
        "no rows": pd.DataFrame({"x": []}),
        f"limit is {MAX_COLUMNS:,}": np.zeros((1, MAX_COLUMNS + 1)),
        f"limit is {MAX_CATEGORIES:,}": pd.DataFrame(
            {"x": pd.Categorical(np.arange(MAX_CATEGORIES + 1).repeat(2))}
        ),
    }
    for message, table in cases.items():
        with pytest.raises(TercetError, match=message):
            TableEncoder.fit(table)


def test_json_and_pickle_give_the_same_encoder(encoder):
    assert TableEncoder.from_json(json.loads(json.dumps(encoder.to_json()))) == encoder
    assert pickle.loads(pickle.dumps(encoder)) == encoder


@pytest.mark.parametrize("junk", [-1, float("nan"), {"a": 1}, [[]], [1.0] * 9])
def test_every_damaged_field_is_refused(encoder, junk):
    data = encoder.to_json()
    for record in (data, *data["columns"]):
        for key, value in record.items():
            record[key] = junk
            with pytest.raises(FileFormatError):
                TableEncoder.from_json(data)
            record[key] = value

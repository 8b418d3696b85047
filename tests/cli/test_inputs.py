from types import SimpleNamespace

import openpyxl
import pytest

from tercet.cli.inputs import read_test_rows, read_training_rows
from tercet.errors import TercetError
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.columns import Number

TABLE = ",x,code,Price,w,cut\n0,1.5,007,10,1,no\n1,2.5,008,,,\n2,3.5,009,30,2.5,yes\n"


@pytest.fixture
def table(tmp_path):
    (tmp_path / "in.csv").write_text(TABLE)
    return tmp_path / "in.csv"


def test_columns_take_their_roles(table, capsys):
    rows = read_training_rows(table, ["price"], weight="W", censored="cut")
    assert rows.X.to_dict("list") == {"x": [1.5, 3.5], "code": ["007", "009"]}
    assert (rows.y.name, rows.y.tolist()) == ("Price", [10, 30])
    assert (rows.weight.tolist(), rows.censored.tolist()) == ([1, 2.5], [False, True])
    assert rows.roles == {"weight": "w", "censored": "cut"}
    assert "Skipped 1 row with a missing target (the first is row 3)" in capsys.readouterr().err


def test_several_targets_and_ignored_columns(table):
    rows = read_training_rows(table, ["Price", "x"], ignore=["w", "cut"])
    assert (list(rows.y.columns), list(rows.X.columns)) == (["Price", "x"], ["code"])


def test_limits_and_words_censor_from_either_side(table):
    table.write_text("x,y,z,side\n1,<0.5,1,\n2,3,>9,Below\n3,4,2,yes\n4,5,3,no\n")
    rows = read_training_rows(table, ["y"])
    assert (rows.y.tolist(), rows.censored.tolist()) == ([0.45, 3, 4, 5], [-1, 0, 0, 0])
    both = read_training_rows(table, ["y", "z"], censored="side")
    assert both.censored.tolist() == [[-1, 0], [-1, 1], [1, 1], [0, 0]]
    assert read_training_rows(table, ["x"]).censored is None


@pytest.mark.parametrize(("format_1", "share"), [(True, 0.322), (False, 32.2)])
def test_a_workbooks_percent_target_is_scored_as_the_model_learnt_it(table, format_1, share):
    book = openpyxl.Workbook()
    book.active.append(["x", "share"])
    book.active.append([1.5, 0.322])
    book.active["B2"].number_format = "0.0%"
    book.save(table)
    encoder = TableEncoder([Number("x", (0.0,), 0.0, None, format_1=format_1)], ["x"], True, [])
    fitted = SimpleNamespace(encoder=encoder, groups=None)
    model = SimpleNamespace(fitted_=fitted, encoder_=encoder, target_names_=["share"], metadata_={})
    assert read_test_rows(table, model).y.tolist() == [share]


@pytest.mark.parametrize(
    ("y", "cut", "role", "sides"),
    [
        (["<0.5", "2", ">= 100"], "0,0,0", "censored", [-1, 0, 1]),
        (["0.5", "2", "100"], "Below,,above", "censored", [-1, 0, 1]),
        (["0.5", "2", "100"], "<,=,>", "censored", [-1, 0, 1]),
        (["0.5", "2", ">100"], "yes,no,no", "censored_below", [-1, 0, 1]),
        (["<0.5", "2", "100"], ",,", "censored", [-1, 0, 0]),
    ],
)
def test_censoring_from_either_side(table, y, cut, role, sides):
    table.write_text("x,y,cut\n" + "".join(map("1,{},{}\n".format, y, cut.split(","))))
    rows = read_training_rows(table, ["y"], **{role: "cut"})
    # A strict limit moves inward by half of the last digit.
    expected = [0.45 if y[0] == "<0.5" else 0.5, 2, 100.05 if y[2] == ">100" else 100]
    assert (rows.y.tolist(), rows.censored.tolist()) == (expected, sides)


def test_a_strict_limit_is_told_from_one_that_includes_its_number(table):
    table.write_text("x,y\n1,<5\n2,<=5\n3,failed\n4,5\n5,> 9\n6,≥9\n", encoding="utf-8")
    assert read_training_rows(table, ["y"]).y.tolist() == [4.5, 5, 5, 9.5, 9]


def test_a_gap_in_one_target_leaves_the_row_to_the_others(table):
    table.write_text("x,a,b\n1,1,\n2,,\n3,Failed,3\n")
    y = read_training_rows(table, ["a", "b"]).y
    assert y.fillna(-1).to_dict("split")["data"] == [[1, -1], [-1, 3]]


def test_a_yes_that_could_mean_either_side_is_refused(table):
    table.write_text("y,cut,low\n<1,yes,no\n3,no,no\n")
    assert read_training_rows(table, ["y"], censored="cut").censored.tolist() == [-1, 0]
    table.write_text("y,cut,low\n<1,yes,no\n3,no,no\n1,yes,no\n")
    with pytest.raises(TercetError, match="row 2, but that row is censored the other way"):
        read_training_rows(table, ["y"], censored="cut")
    table.write_text("y,cut,low\n3,no,no\n1,yes,yes\n")
    with pytest.raises(TercetError, match="row 3, but that row is censored the other way"):
        read_training_rows(table, ["y"], censored="cut", censored_below="low")


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"targets": ["prise"]}, r"did you mean 'Price'\?"),
        ({"targets": ["cut"]}, "target must be numeric, but column 'cut' has 'no' in row 2"),
        ({"targets": ["x"], "ignore": ["X"]}, "'x' is given more than once"),
        ({"targets": ["x"], "weight": "w"}, "'' in row 3, but a weight must be a number"),
        ({"targets": ["x"], "censored": "cut"}, "row 3, but each row must say"),
    ],
)
def test_bad_roles(table, roles, message):
    with pytest.raises(TercetError, match=message):
        read_training_rows(table, **roles)

import pytest

from tercet.cli.inputs import read_training_rows
from tercet.errors import TercetError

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

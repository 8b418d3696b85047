import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from typer.testing import CliRunner

from tercet.cli import app
from tercet.cli.inputs import read_training_rows
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.model.reading import Groups

FIXTURES = Path(__file__).parents[1] / "fixtures"
TABLE = "no,fee,zip,day,y\n" + "".join(
    f"{i + 1},${i}.5,{1010 + i % 2},{i + 1}/01/2024,{i + i % 2 * 0.75 or '<0.5'}\n"
    for i in range(24)
)


def run(*arguments, table=TABLE):
    return CliRunner().invoke(
        app, ["inspect", "-", *arguments], input=table, catch_exceptions=False
    )


def columns(*arguments, **options):
    result = json.loads(run("--json", *arguments, **options).stdout)
    return {column.pop("name"): column for column in result["columns"]}


@pytest.fixture
def as_model(monkeypatch):
    def as_model(encoder, groups=None):
        model = SimpleNamespace(
            fitted=SimpleNamespace(encoder=encoder, targets=["y"], groups=groups)
        )
        monkeypatch.setattr("tercet.tabular.model.file.read_model", lambda path: model)
        return "--model", "m.tercet"

    return as_model


def test_each_column_is_shown_in_the_files_order():
    found = columns("-t", "y", "--category", "zip")
    assert [(name, column["kind"]) for name, column in found.items()] == [
        *[("no", "left out"), ("fee", "number"), ("zip", "category")],
        *[("day", "date"), ("y", "target")],
    ]
    assert [found["fee"][key] for key in ("min", "max", "gaps")] == [0.5, 23.5, 0]
    assert (found["zip"]["categories"], found["day"]["max"]) == (["1010", "1011"], "2024-01-24")
    shown = run("-t", "y").stdout
    assert "'no' runs one by one, and is used" in run("--ignore", "y").stdout
    assert "0.5 to 23.5, in '$'" in shown
    assert "'no' is left out: it only numbers rows that are sorted" in shown


@pytest.mark.parametrize("name", ["no", ""])
def test_row_labels_can_be_kept(name):
    table, name = TABLE.replace("no", name, 1), name or "column1"
    assert columns("-t", "y", table=table)[name]["kind"] == "left out"
    assert columns("-t", "y", "--keep", name, table=table)[name]["max"] == 24


def test_a_targets_markers_and_failures_show_as_gaps():
    table = "x,y\n" + "".join(f"1,{y}\n" for y in [*range(360, 380), -99.99, "failed"])
    y = columns("-t", "y", table=table)["y"]
    assert (y["min"], y["gaps"], y["details"]) == (360, 2, ["-99.99 as a gap"])


def test_codes_with_leading_zeros_can_be_kept_as_numbers():
    table = "bearing,y\n045,1\n270,2\nNA,3\n005,4\n"
    assert "leading zeros in column 'bearing'" in run(table=table).stdout
    assert columns("--keep", "bearing", table=table)["bearing"]["min"] == 5


def test_an_option_given_twice_counts_twice_or_is_refused():
    found = columns("-t", "y", "--category", "zip", "--category", "fee")
    assert (found["zip"]["kind"], "min" in found["fee"]) == ("category", False)
    result = run("--encoding", "utf-8", "--encoding=cp1250")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "--encoding is given 2 times" in result.stderr


def test_every_column_at_fault_is_named():
    result = run(table=TABLE.replace("$3.5", "ask"))
    assert (result.exit_code, result.stdout) == (2, "")
    assert "'fee' has 'ask' in row 5" in result.stderr
    assert "'y' has '<0.5' in row 2" in result.stderr


def test_a_refusal_follows_the_notes_that_may_explain_it():
    assert "Skipped the text above row 3" in run(table="Fees\n\n" + TABLE).stderr


@pytest.mark.parametrize(
    ("new", "weight"),
    [("weight\n2.400\n", 2400), ("weight;n\n2.400;1\n", 2400), ("weight,n\n2.400,1.5\n", 2.4)],
)
def test_the_decimal_mark_of_the_training_file_holds(tmp_path, as_model, new, weight):
    (tmp_path / "train.csv").write_text("weight;y\n3.220;18,5\n950;16,5\n")
    encoder = TableEncoder.fit(read_training_rows(tmp_path / "train.csv", ["y"]).X)
    assert columns(*as_model(encoder), table=new)["weight"]["min"] == weight


@pytest.mark.parametrize(
    "train",
    [
        'mass,refs,y\n0.5,"4,6",1\n2.25,3,2\n',
        "mass;refs;y\n0.5;4,6;1\n2.25;3;2\n",
        pd.DataFrame({"mass": [0.5, 2.25], "refs": ["4,6", "3"]}),
    ],
)
@pytest.mark.parametrize(("refs", "value"), [("3", 3), ("1.5", 1.5), ('"4,6"', 4.6)])
def test_commas_in_one_column_never_regroup_another(tmp_path, as_model, train, refs, value):
    if isinstance(train, str):
        (tmp_path / "train.csv").write_text(train)
        train = read_training_rows(tmp_path / "train.csv", ["y"]).X
    model = as_model(TableEncoder.fit(train))
    found = columns(*model, table=f"mass,refs,z\n2.125,{refs},0.5\n")
    assert (found["mass"]["min"], found["refs"]["min"]) == (2.125, value)
    assert columns(*model, table="mass,refs\n2.125,3\n")["mass"]["min"] == 2.125
    assert columns(*model, table="mass,refs\n0.5,2.125\n")["refs"]["min"] == 2.125


def test_a_models_groups_are_shown_as_such(as_model):
    encoder = TableEncoder.fit(pd.DataFrame({"x": [1.5, 2.5]}))
    model = as_model(encoder, Groups("batch", 1, ("1", "2", "3"), expects_new=True))
    batch = columns(*model, "--category", "batch", table="x,Batch\n1,7\n2,\n")["Batch"]
    assert (batch["kind"], batch["gaps"], batch["categories"]) == ("group", 1, ["7"])


def test_a_model_reads_by_what_it_was_trained_on():
    model = ["--model", str(FIXTURES / "model-format-1-text.tercet")]
    table = "Day,share,mass,sealed,remark\n03/02/2021,12.5%,,yes,none\n"
    found = columns(*model, table=table)
    assert (found["Day"]["min"], found["remark"]["kind"]) == ("2021-02-03", "left out")
    assert "'mass' has '' in row 2, unlike any in training" in run(*model, table=table).stdout
    assert "fit it again with --category" in run(*model, "--category", "mass", table=table).stderr


def test_inspect_imports_only_what_a_text_file_needs():
    command = [sys.executable, "-X", "importtime", "-m", "tercet", "inspect", "-", "-t", "y"]
    result = subprocess.run(command, input=TABLE, capture_output=True, text=True, check=True)
    imported = {line.rsplit("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "pandas" in imported
    assert not imported & {"jax", "scipy", "sklearn", "openpyxl", "pyarrow.parquet"}

"""fit, predict, evaluate and demo, on one model that the whole file shares."""

import errno
import io
import json
import os
import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

import tercet
from tercet.cli import app
from tercet.cli.cache import keep_compiled_code
from tercet.files import check_output, read_chunks

RESULTS = ["mean", "sd", "aleatoric_sd", "epistemic_sd", "lower", "upper", "extrapolating"]
NOISE = 0.5


def run(*arguments, stdin=None):
    return CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def make_homes(rows, seed):
    rng = np.random.default_rng(seed)
    area, town = rng.uniform(1, 5, rows).round(2), rng.choice(["Köln", "Bath"], rows)
    price = 2 * area + 3 * (town == "Bath") + rng.normal(0, NOISE, rows)
    ids = [f"{i:04}" for i in range(rows)]
    return pd.DataFrame({"id": ids, "town": town, "area": area, "w": 1, "price": price.round(3)})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("homes")
    homes = make_homes(200, seed=0)
    homes.loc[40, "price"] *= 1000  # a slipped decimal point
    homes.to_csv(folder / "train.csv", index=False)
    make_homes(300, seed=1).to_csv(folder / "test.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def fitted(folder):
    options = ["--target", "Price", "--weight", "w", "--effort", "quick"]
    return run("fit", folder / "train.csv", "-o", folder / "m.tercet", *options)


@pytest.fixture(scope="module")
def model(folder, fitted):
    assert fitted.exit_code == 0, fitted.stderr
    return folder / "m.tercet"


@pytest.fixture
def start(tmp_path):
    """Start the command as a process of its own."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}

    def start(*arguments, stdout=subprocess.PIPE):
        command = [sys.executable, "-m", "tercet", *map(str, arguments)]
        # A test run in the background ignores Ctrl-C, and the command would inherit that.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return subprocess.Popen(command, env=environment, stdout=stdout, stderr=subprocess.PIPE)
        finally:
            signal.signal(signal.SIGINT, before)

    return start


def test_fit_reports_on_standard_error(fitted, model):
    assert fitted.stdout == ""
    assert "'id' is left out" in fitted.stderr
    assert "200 rows and 2 columns" in fitted.stderr
    assert "The target is taken to be a number" in fitted.stderr
    assert "the 90% intervals held" in fitted.stderr
    assert "row 42 (9410)" in fitted.stderr  # as a spreadsheet numbers it


def test_predict_adds_the_librarys_results_to_the_rows_as_they_came(folder, model):
    lines = run("predict", model, folder / "test.csv", "--level", 0.8).stdout.splitlines()
    given = (folder / "test.csv").read_text().splitlines()
    assert [line.rsplit(",", len(RESULTS))[0] for line in lines] == given
    expected = tercet.load(model).predict_table(make_homes(300, seed=1), level=0.8)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO("\n".join(lines)))[RESULTS], expected)


def test_one_row_saved_another_way_gives_the_same_results(model):
    clean = run("predict", model, "-", stdin="town,area\nKöln,2.5\nBath,1\n").stdout
    saved = run("predict", model, "-", stdin="New\r\n\r\nAREA;Town \r\n2,5;Köln".encode("cp1252"))
    clean, saved = (pd.read_csv(io.StringIO(text))[RESULTS] for text in (clean, saved.stdout))
    pd.testing.assert_frame_equal(saved, clean[:1])


def test_an_unseen_category_is_flagged_and_wider(model):
    result = run("predict", model, "-", stdin="town,area\nBath,3\nHull,3\n")
    table = pd.read_csv(io.StringIO(result.stdout))
    assert table["extrapolating"].tolist() == [False, True]
    assert table["sd"][1] > table["sd"][0]
    assert "1 of 2 rows" in result.stderr


def test_evaluate_finds_the_true_noise(folder, model):
    scores = json.loads(run("evaluate", model, folder / "test.csv", "--json").stdout)
    assert list(scores) == ["rows", "nll", "crps", "rmse", "coverage", "mean_width"]
    assert scores["rows"] == 300
    assert scores["nll"] == pytest.approx(0.5 * np.log(2 * np.pi * np.e * NOISE**2), abs=0.15)
    assert scores["coverage"] == pytest.approx(0.9, abs=0.06)
    assert "90% interval" in run("evaluate", model, folder / "test.csv").stdout


def test_evaluate_counts_weights_as_repeated_rows(model):
    weighted = "town,area,w,price\nBath,2,2,7.1\nKöln,4,1,9.5\n"
    repeated = "town,area,price\nBath,2,7.1\nBath,2,7.1\nKöln,4,9.5\n"
    first, second = (
        json.loads(run("evaluate", model, "-", "--json", stdin=table).stdout)
        for table in (weighted, repeated)
    )
    assert first == pytest.approx(second | {"rows": 2})


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit nowhere.csv -t price -o m.tercet", "cannot read nowhere.csv: No such file"),
        ("fit train.csv -t prise -o m.tercet", "did you mean 'price'"),
        ("fit train.csv -t town -o m.tercet", "the target must be numeric"),
        ("fit train.csv -t price -o nowhere/m.tercet", "there is no folder nowhere"),
        ("fit train.csv -t price -o test.csv", "-o names the model's file"),
        ("fit train.csv -t price -o m.tercet --temperature 0", "--temperature must be"),
        ("predict m.tercet test.csv -o test.csv", "also an input"),
        ("predict m.tercet test.csv -o out.xlsx", "written as CSV"),
        ("predict m.tercet test.csv --level 90", "--level must lie between 0 and 1"),
        ("predict m.tercet - -o out.csv", "no column 'area'"),
        ("predict test.csv m.tercet", "test.csv"),
        ("evaluate nowhere.tercet test.csv", "nowhere.tercet"),
        ("evaluate m.tercet -", "no column 'price'"),
        ("fit train.csv -t price -o m --weight w --weight id", "--weight is given 2 times"),
        ("demo -o train.csv", "cannot make the folder"),
    ],
)
def test_bad_input_gives_one_message_and_touches_no_file(
    folder, model, monkeypatch, command, message
):
    monkeypatch.chdir(folder)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = run(*command.split(), stdin="town,w\nBath,1\n")
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.count("\n") == 1
    assert message in result.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_scheduler_without_dask_names_the_extra(folder, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    options = ["-t", "price", "-o", tmp_path / "m.tercet", "--scheduler", "unused"]
    result = run("fit", folder / "train.csv", *options)
    assert result.exit_code == 2
    assert "dask extra" in result.stderr


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "tercet", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in result.stdout
    imported = {line.rsplit("|")[-1].strip() for line in result.stderr.splitlines()}
    assert not imported & {"jax", "numpy", "pandas", "sklearn", "matplotlib"}


WITHOUT_JAX = """
import sys
from tercet.cli import app

model, table, page = sys.argv[1:]
for line in [
    ["predict", model, table],
    ["predict", model, table, "--total"],
    ["decide", model, table, "--under-cost", "3", "--over-cost", "1"],
    ["evaluate", model, table],
    ["report", model, table, "-o", page],
]:
    assert not app(line, standalone_mode=False)
    heavy = {"jax", "sklearn", "matplotlib", "scipy.stats"} & set(sys.modules)
    print("imported:", line[0], *sorted(heavy))
"""


def test_using_a_model_imports_no_jax_and_predicting_nothing_heavy(model, tmp_path):
    make_homes(10, seed=1).to_csv(table := tmp_path / "few.csv", index=False)
    command = [sys.executable, "-c", WITHOUT_JAX, model, table, tmp_path / "report.html"]
    lines = subprocess.check_output(command, text=True, errors="replace").splitlines()
    imported = [line.split()[1:] for line in lines if line.startswith("imported:")]
    assert imported[:3] == [["predict"], ["predict"], ["decide"]]
    assert imported[-1][0] == "report" and "jax" not in imported[-1]


def test_version():
    assert run("--version").stdout.startswith("tercet 0.")


def test_results_follow_their_rows_across_chunks(model, tmp_path, monkeypatch):
    homes, output = make_homes(30, seed=2).assign(mean=range(30)), tmp_path / "out.tsv"
    monkeypatch.setattr("tercet.cli.outputs.read_chunks", partial(read_chunks, cells=10))
    result = run("predict", model, "-", "-o", output, stdin=homes.to_csv(index=False))
    assert "Wrote 30 rows" in result.stderr
    written = pd.read_csv(output, sep="\t")
    assert written["input_mean"].tolist() == list(range(30))
    np.testing.assert_allclose(written["mean"], tercet.load(model).predict(homes), rtol=1e-5)


def test_predict_appends_to_a_stream_that_the_shell_opened(model, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("old\n")
    with log.open("ab") as stream:
        (tmp_path / "stdout").symlink_to(f"/dev/fd/{stream.fileno()}")  # as /dev/stdout is
        run("predict", model, "-", "-o", tmp_path / "stdout", stdin="town,area\nBath,1\n")
    assert [line[:6] for line in log.read_text().splitlines()] == ["old", "town,a", "Bath,1"]


def test_a_model_is_saved_through_a_pipe(model, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    check_output(pipe)
    reader = threading.Thread(
        target=lambda: (tmp_path / "copy").write_bytes(pipe.read_bytes()), daemon=True
    )
    reader.start()
    tercet.load(model).save(pipe)
    reader.join(60)
    assert pipe.is_fifo()
    assert tercet.load(tmp_path / "copy").target_names_ == ["price"]


def test_a_closed_pipe_ends_quietly(start):
    reader, writer = os.pipe()
    os.close(reader)  # before the command starts, so that its first write must fail
    fixture = Path(__file__).parents[1] / "fixtures" / "model-format-1-none"
    files = [fixture.with_suffix(suffix) for suffix in (".tercet", ".csv")]
    with start("decide", *files, "--under-cost", 1, "--over-cost", 1, stdout=writer) as process:
        os.close(writer)
        assert (b"Error" in process.stderr.read(), process.wait()) == (False, 141)


def test_a_closed_pipe_ends_quietly_on_windows(monkeypatch):
    def write(*arguments, **options):
        monkeypatch.setattr(sys, "platform", "win32")
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr("tercet.cli.outputs.open_model", write)
    result = run("predict", "m.tercet", "new.csv")
    monkeypatch.undo()
    assert (result.exit_code, result.stderr) == (141, "")


def test_ctrl_c_leaves_the_old_model(tmp_path, start):
    table, old = tmp_path / "train.csv", tmp_path / "m.tercet"
    os.mkfifo(table)
    old.write_text("old")
    # Opening the pipe returns once the command has opened it, to wait there for rows.
    with start("fit", table, "-t", "price", "-o", old) as process:
        with table.open("wb"):
            process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"Interrupted.\n", 130)
    assert old.read_text() == "old"


def test_the_cache_goes_to_the_users_folder_or_nowhere(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    cases = [
        ({"XDG_CACHE_HOME": tmp_path}, str(tmp_path / "tercet")),
        ({"JAX_COMPILATION_CACHE_DIR": tmp_path / "own"}, str(tmp_path / "own")),
        ({"JAX_COMPILATION_CACHE_DIR": tmp_path / "file" / "unwritable"}, None),
    ]
    for environment, expected in cases:
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", {key: str(path) for key, path in environment.items()})
            keep_compiled_code()
            assert os.environ.get("JAX_COMPILATION_CACHE_DIR") == expected


def test_demo(tmp_path, fits):
    result = run("demo", "-o", tmp_path, "--effort", "quick")
    scores = dict(line.split()[:2] for line in result.stdout.splitlines())
    assert 0.8 < float(scores["coverage"]) < 0.98
    assert imread(tmp_path / "xsin.png").std() > 0.05
    assert (
        run("predict", tmp_path / "diabetes.tercet", tmp_path / "diabetes-test.csv").exit_code == 0
    )

import csv
import errno
import io
import signal
import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tercet.errors import TercetError
from tercet.files import check_output, open_output, to_csv


def round_trip(table):
    return list(csv.reader(io.StringIO(to_csv(table).decode(), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\t=A1", "-1\n=A1"])
def test_formulas_stay_text_in_cells_and_names(text):
    assert round_trip(pd.DataFrame({text: [text]})) == [[f"'{text}"], [f"'{text}"]]


@pytest.mark.parametrize("text", ["-1.5", "+3", "-1e-9", "-1.234,5", "-5%", "-", "a=b"])
def test_signed_numbers_are_not_formulas(text):
    assert round_trip(pd.DataFrame({"x": [text]}))[1] == [text]


def test_each_cell_of_a_mixed_table_is_escaped_on_its_own():
    cells = {"a": ["-1", None, "=B1"], "x": [-0.5, None, 2], "b": ["@,", "-2", "c"]}
    table = pd.DataFrame(cells | {"far": [True, False, False]})
    assert to_csv(table, header=False) == b"-1,-0.5,\"'@,\",True\n,,-2,False\n'=B1,2,c,False\n"


@given(st.text('a0 ,;"\r\n\té'), st.floats(allow_nan=False))
def test_text_and_numbers_survive(text, number):
    (_, (text_back, number_back)) = round_trip(pd.DataFrame({"text": [text], "x": [number]}))
    assert (text_back, float(number_back)) == (text, number)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), open_output(path) as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_failed_write_names_the_path(tmp_path):
    with (
        pytest.raises(OSError, match=r"No space left.*out\.csv"),
        open_output(tmp_path / "out.csv"),
    ):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert not list(tmp_path.iterdir())


def test_sigterm_leaves_no_partial_file(tmp_path):
    program = (
        "import pathlib, signal, sys; from tercet.storage.atomic import replacing\n"
        "with replacing(pathlib.Path(sys.argv[1])): signal.raise_signal(signal.SIGTERM)"
    )
    ended = subprocess.run([sys.executable, "-c", program, tmp_path / "out.csv"])
    assert (ended.returncode, list(tmp_path.iterdir())) == (-signal.SIGTERM, [])


def test_replacing_keeps_links_and_permissions(tmp_path):
    path, link = tmp_path / "out.csv", tmp_path / "link.csv"
    path.touch(0o600)
    link.symlink_to(path)
    with open_output(link) as stream:
        stream.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_bad_output_paths(tmp_path):
    source, link = tmp_path / "in.csv", tmp_path / "link.csv"
    source.touch()
    link.symlink_to(source)
    cases = {tmp_path: "is a folder", link: "also an input", tmp_path / "a" / "b": "no folder"}
    for path, message in cases.items():
        with pytest.raises(TercetError, match=message):
            check_output(path, source)


def test_a_column_may_mix_numbers_and_text():
    table = pd.DataFrame({"grade": [1, "A", None, -2.5], "n": range(4)})
    assert to_csv(table) == b"grade,n\n1,0\nA,1\n,2\n-2.5,3\n"

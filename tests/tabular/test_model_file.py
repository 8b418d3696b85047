import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import tercet
from tercet.storage.archive import read_archive, write_archive

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODEL = FIXTURES / "model-format-1.tercet"
NEW = pd.read_csv(FIXTURES / "model-format-1.csv")


@pytest.mark.parametrize(
    "name", ["model-format-1", "model-format-1-laplace", "model-format-1-dropout"]
)
def test_a_file_of_format_1_predicts_what_it_did_when_it_was_written(name):
    expected = pd.read_csv(FIXTURES / f"{name}.csv")
    model = tercet.load(FIXTURES / f"{name}.tercet")
    found = model.predict_table(expected)
    assert_frame_equal(found, expected[found.columns], rtol=1e-9)
    assert model.metadata_ == {"source": "simulated"}
    assert "members are in use" in str(model.diagnostics_)


def test_a_saved_model_predicts_identically_in_a_new_process(tmp_path):
    model = tercet.load(MODEL)
    model.save(tmp_path / "again")
    code = (
        "import sys, pandas, tercet; "
        "print(tercet.load(sys.argv[1]).predict(pandas.read_csv(sys.argv[2])).tolist())"
    )
    command = [sys.executable, "-c", code, tmp_path / "again", MODEL.with_suffix(".csv")]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    assert json.loads(printed) == model.predict(NEW).tolist()
    assert tercet.load(tmp_path / "again").get_params() == model.get_params()


def first_member(content):
    return content["fitted"]["ensembles"][0]["members"][0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: first_member(c)["shape"].update(widths=[10**9]), "1,000,000,000 units"),
        (lambda c: first_member(c)["shape"].update(inputs=10**9), "limit is 1,024"),
        (lambda c: first_member(c)["shape"].update(widths=[5, 5]), "disagree on the weights"),
        (lambda c: first_member(c).update(view="os.system"), "expected int"),
        (lambda c: c["fitted"]["ensembles"].extend(c["fitted"]["ensembles"] * 9), "not a sound"),
        (lambda c: c.pop("fitted"), "not a sound"),
    ],
)
def test_a_file_with_a_right_checksum_but_wrong_content_is_refused(change, message, tmp_path):
    archive = read_archive(MODEL, "model")
    change(archive.metadata)
    write_archive(tmp_path / "model", "model", archive)
    with pytest.raises(tercet.FileFormatError, match=message):
        tercet.load(tmp_path / "model")


def test_a_save_that_fails_leaves_the_old_file(tmp_path):
    model = tercet.load(MODEL)
    model.save(path := tmp_path / "model")
    before = path.read_bytes()
    model.metadata_["weights"] = np.ones(3)
    with pytest.raises(tercet.TercetError, match="metadata_"):
        model.save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]

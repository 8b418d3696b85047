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
    "path", sorted(FIXTURES.glob("model-*.tercet")), ids=lambda path: path.stem
)
def test_an_old_file_predicts_what_it_did_also_after_it_is_saved_again(path, tmp_path):
    expected, model = pd.read_csv(path.with_suffix(".csv")), tercet.load(path)
    model.save(tmp_path / "again")
    for each in (model, tercet.load(tmp_path / "again")):
        found = each.predict_table(expected)
        assert_frame_equal(found, expected[found.columns], rtol=1e-8, atol=0)
        assert each.metadata_ == {"source": "simulated"}
        assert "Predictions come from" in str(each.diagnostics_)


def test_a_saved_model_predicts_identically_in_a_new_process_that_imports_no_jax(tmp_path):
    model = tercet.load(MODEL)
    model.save(tmp_path / "again")
    code = (
        "import sys, pandas, tercet; "
        "print(tercet.load(sys.argv[1]).predict(pandas.read_csv(sys.argv[2])).tolist()); "
        "assert 'jax' not in sys.modules"
    )
    command = [sys.executable, "-c", code, tmp_path / "again", MODEL.with_suffix(".csv")]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    assert json.loads(printed) == model.predict(NEW).tolist()
    assert tercet.load(tmp_path / "again").get_params() == model.get_params()


def first_member(content):
    return content["fitted"]["targets"][0]["members"][0]


def widen_a_layer(content, arrays):
    name = first_member(content)["weights"]["layers"][0]["kernel"]
    arrays[name] = np.zeros((len(arrays[name]), 1025, arrays[name].shape[2]), np.float32)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (widen_a_layer, "1,025 units in a layer, and the limit is 1,024"),
        (lambda c, _: c["fitted"]["targets"][0]["views"][0].update(width=10**9), "limit is 1,024"),
        (lambda c, _: first_member(c)["weights"]["layers"].reverse(), "disagree on the shape"),
        (lambda c, _: first_member(c).update(view="os.system"), "view is a str"),
        (lambda c, _: first_member(c).update(kind="os.system"), "which this tercet does not know"),
        (lambda c, _: c["fitted"]["targets"].extend(c["fitted"]["targets"] * 9), "is missing"),
        (lambda c, _: c.pop("fitted"), "has no fitted"),
    ],
)
def test_a_file_with_a_right_checksum_but_wrong_content_is_refused(change, message, tmp_path):
    tercet.load(MODEL).save(tmp_path / "model")
    archive = read_archive(tmp_path / "model", "model")
    change(archive.metadata, archive.arrays)
    write_archive(tmp_path / "model", "model", archive)
    with pytest.raises(tercet.FileFormatError, match=f"not a sound model file.*{message}"):
        tercet.load(tmp_path / "model")


@pytest.mark.parametrize(
    "change",
    [
        lambda ensembles: ensembles[0]["members"][0].update(view="os.system"),
        lambda ensembles: ensembles[0]["members"][0]["weights"].popitem(),
        lambda ensembles: ensembles.extend(ensembles * 9),
    ],
)
def test_an_old_file_with_wrong_content_is_refused(change, tmp_path, monkeypatch):
    archive = read_archive(MODEL, "model")
    change(archive.metadata["fitted"]["ensembles"])
    with monkeypatch.context() as patch:
        patch.setattr("tercet.storage.archive.FORMAT_VERSION", 1)
        write_archive(tmp_path / "model", "model", archive)
    with pytest.raises(tercet.FileFormatError, match="not a sound"):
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

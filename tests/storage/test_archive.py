import os

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_equal

import tercet
from tercet.storage import archive
from tercet.storage.archive import Archive, read_archive, write_archive

GRID = np.arange(24.0).reshape(2, 3, 4)
CONTENT = Archive({"name": "Größe", "zeros": "0" * 64, "values": [1.5, None]}, {"a/b": GRID})


@pytest.fixture
def path(tmp_path):
    write_archive(tmp_path / "file", "model", CONTENT)
    return tmp_path / "file"


def test_arrays_of_any_layout_and_type_come_back(path):
    arrays = {"transposed": GRID.T, "fortran": np.asfortranarray(GRID), "strided": GRID[:, ::-2]}
    arrays |= {"repeated": np.broadcast_to(GRID[0, 0], (3, 4)), "empty": GRID[:0]}
    arrays |= {"scalar": np.array(3, np.int32), "flags": GRID > 4, "swapped": GRID.astype(">f4")}
    write_archive(path, "model", Archive(CONTENT.metadata, arrays))
    found = read_archive(path, "model")
    assert found.metadata == CONTENT.metadata
    assert_equal(found.arrays, arrays)
    assert found.arrays["scalar"].shape == ()


def test_every_truncation_and_every_altered_byte_is_refused(path):
    whole = path.read_bytes()
    for index in range(len(whole)):
        for damaged in (
            whole[:index],
            whole[:index] + bytes([whole[index] ^ 1]) + whole[index + 1 :],
        ):
            path.write_bytes(damaged)
            with pytest.raises(tercet.FileFormatError):
                read_archive(path, "model")


def test_a_newer_format_asks_for_an_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT_VERSION", 99)
        write_archive(path, "model", CONTENT)
    with pytest.raises(tercet.FileFormatError, match=r"format 99.*Upgrade"):
        read_archive(path, "model")


def test_other_files_are_named_for_what_they_are(path):
    with pytest.raises(tercet.FileFormatError, match="holds a model, not a checkpoint"):
        read_archive(path, "checkpoint")
    safetensors.numpy.save_file({"a": GRID}, path)
    with pytest.raises(tercet.FileFormatError, match="not a tercet model file"):
        read_archive(path, "model")
    with pytest.raises(tercet.TercetError, match="no model file"):
        read_archive(path.parent, "model")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_archive(path, "model", Archive({}, {}))
    assert list(path.parent.iterdir()) == [path]
    assert read_archive(path, "model").metadata == CONTENT.metadata


def test_a_file_has_ordinary_permissions_and_keeps_chosen_ones(path):
    (plain := path.with_name("plain")).touch()
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o600)
    write_archive(path, "model", CONTENT)
    assert path.stat().st_mode & 0o777 == 0o600

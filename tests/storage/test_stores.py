import numpy as np
import pytest

import tercet


@pytest.fixture(params=["memory", "directory"])
def store(request, tmp_path):
    if request.param == "memory":
        return tercet.InMemoryCheckpointStore()
    return tercet.DirectoryCheckpointStore(str(tmp_path / "new" / "folder"))


def test_a_store_keeps_its_own_copy(store):
    checkpoint = tercet.Checkpoint({"history": [1.0]}, {"weights": np.ones(2)})
    assert not store.exists("mean/best")
    store.save("mean/best", checkpoint)
    for held in (checkpoint, store.load("mean/best")):
        held.metadata["history"].append(2.0)
        held.arrays["weights"] *= 2
    found = store.load("mean/best")
    assert store.exists("mean/best")
    assert (found.metadata, found.arrays["weights"].tolist()) == ({"history": [1.0]}, [1.0, 1.0])


def test_a_missing_key_is_named(store):
    with pytest.raises(tercet.TercetError, match=r"no checkpoint.*mean.best"):
        store.load("mean/best")


@pytest.mark.parametrize("key", ["../outside", "/absolute", "mean//best", ""])
def test_a_key_stays_inside_the_directory(tmp_path, key):
    with pytest.raises(tercet.TercetError, match="a key is"):
        tercet.DirectoryCheckpointStore(tmp_path / "store").exists(key)

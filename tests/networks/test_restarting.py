import numpy as np
from flax import nnx
from numpy.testing import assert_allclose, assert_array_equal

from tercet.networks.restarting import restart


class Weights(nnx.Module):
    def __init__(self, **arrays):
        for name, array in arrays.items():
            setattr(self, name, nnx.Param(array.astype(np.float32)))


def test_a_new_start_is_unrelated_to_the_old_and_as_likely_under_its_initialiser():
    rng = np.random.default_rng(0)
    start = {"normal": rng.normal(size=(16, 32)), "bias": np.arange(32.0)}
    start["orthogonal"] = np.linalg.qr(rng.normal(size=(16, 16)))[0]
    restart(module := Weights(**start), rng)
    assert abs(np.corrcoef(np.ravel(module.normal[...]), start["normal"].ravel())[0, 1]) < 0.2
    assert_allclose(np.sort(module.normal[...], None), np.sort(start["normal"], None), atol=1e-6)
    assert_allclose(module.orthogonal[...].T @ module.orthogonal[...], np.eye(16), atol=1e-5)
    assert_array_equal(module.bias[...], start["bias"])


def test_a_module_with_a_trained_layer_is_kept_whole():
    rng = np.random.default_rng(0)
    trained = rng.normal(size=(32, 32)) + np.outer(rng.normal(size=32), rng.normal(size=32))
    restart(module := Weights(body=trained, head=(head := rng.normal(size=(32, 1)))), rng)
    assert_allclose(np.c_[module.body[...], module.head[...]], np.c_[trained, head], atol=1e-6)

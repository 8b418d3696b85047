import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tercet.networks.activations import ACTIVATIONS, SLOPES


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_written_slope_is_the_derivative(name):
    z = np.linspace(-20, 20, 401, dtype=np.float32)
    assert_allclose(SLOPES[name](z), jax.jit(jax.vmap(jax.grad(ACTIVATIONS[name])))(z), atol=1e-5)

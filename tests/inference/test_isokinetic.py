import jax
import jax.numpy as jnp
import numpy as np
import pytest
from blackjax.mcmc.integrators import IntegratorState, isokinetic_velocity_verlet
from numpy.testing import assert_allclose

from tercet.inference.isokinetic import Dynamics, velocity_verlet

SCALES = np.geomspace(0.1, 10, 6, dtype=np.float32)


def log_density(x):
    return -jnp.sum((x / SCALES) ** 2) / 2 - jnp.sum(x[:2]) ** 4


@jax.jit
def both(position, momentum, step_size, strides):
    start = position, momentum, *jax.value_and_grad(log_density)(position)
    theirs = isokinetic_velocity_verlet(log_density, strides**2)(IntegratorState(*start), step_size)
    return velocity_verlet(log_density, Dynamics(*start), step_size, strides), theirs


@pytest.mark.parametrize("step_size", [1e-3, 0.1, 3.0])
@pytest.mark.parametrize("strides", [np.ones(6, np.float32), SCALES**0.5])
@pytest.mark.parametrize("distance", [0.0, 1.0])
def test_a_step_equals_blackjaxs_on_unequal_scales_and_from_a_mode(step_size, strides, distance):
    position, direction = np.random.default_rng(0).standard_normal((2, 6), np.float32)
    momentum = direction / np.linalg.norm(direction)
    (ours, gain), (theirs, expected) = both(distance * position, momentum, step_size, strides)
    for found, wanted in zip(ours, theirs, strict=True):
        assert_allclose(found, wanted, rtol=1e-3, atol=1e-5)
    assert_allclose(gain, expected, rtol=1e-3, atol=1e-5)

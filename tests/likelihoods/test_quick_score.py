"""The score that samplers take, in float32, against the distributions' own in float64."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tercet.likelihoods import Hurdle, Normal, NormalMixture, Outputs
from tercet.predictive.observation import Observation

ROWS, STEP = 400, 1e-5


def case(noise, has_stretches):
    """Rows up to 30 sds out: points, cells of 1e-4 to 30 sds, and half lines on either side."""
    rng = np.random.default_rng(0)
    sd = np.exp(rng.normal(0, 1.5, ROWS))
    shape = rng.normal(size=(noise.shape_size, ROWS)) if noise.shape_size else None
    outputs = Outputs(sd * rng.normal(size=ROWS), sd**2, shape)
    seen = Observation(outputs.mean + sd * rng.normal(size=ROWS) * rng.choice([1, 10], ROWS))
    if has_stretches:
        side = rng.choice([-1, 0, 0, 0, 1], ROWS).astype(np.int8)
        width = sd * 10 ** rng.uniform(-4, 1.5, ROWS) * (side == 0) * (rng.random(ROWS) < 0.8)
        seen = seen._replace(side=side, width=width)
    return jax.tree.map(lambda a: a.astype(np.float32).astype(a.dtype), (outputs, seen))


@pytest.mark.parametrize(
    ("noise", "has_stretches"),
    [
        (Normal(), True),
        (NormalMixture(), False),
        (Hurdle(NormalMixture(limit=2.0, reach=0.25), at_low=True, at_high=False), True),
    ],
)
def test_the_score_and_its_slopes_are_those_of_the_distribution(noise, has_stretches):
    outputs, seen = case(noise, has_stretches)

    def exact(outputs):
        return seen.log_score(noise.distribution(*outputs))

    @jax.jit
    def quick(outputs, seen):
        score, pull_back = jax.vjp(lambda at: noise.log_score(at, seen), outputs)
        return score, pull_back(np.ones(ROWS, np.float32))[0]

    score, slopes = quick(outputs, seen)
    assert score.dtype == np.float32
    assert_allclose(score, exact(outputs), rtol=1e-4, atol=2e-4)
    moves = [("mean", outputs.variance**0.5), ("variance", outputs.variance)]
    moves += [("shape", one[:, None]) for one in np.eye(noise.shape_size)]
    for name, move in moves:
        at = getattr(outputs, name)
        above, below = (exact(outputs._replace(**{name: at + k * move})) for k in (STEP, -STEP))
        found = np.atleast_2d(np.asarray(getattr(slopes, name)) * move).sum(axis=0)
        assert_allclose(found, (above - below) / (2 * STEP), rtol=2e-3, atol=2e-3)

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_array_equal
from scipy import stats

from tercet.training.keys import as_key, derive_seed


def test_typed_and_legacy_keys_give_the_same_seed_and_purposes_differ():
    seed = derive_seed(jax.random.key(7), "mean")
    assert_array_equal(derive_seed(jax.random.PRNGKey(7), "mean"), seed)
    assert (derive_seed(jax.random.key(8), "mean") != seed).all()
    assert (derive_seed(jax.random.key(7), "variance") != seed).all()


def test_training_keys_give_independent_normals():
    key = as_key(derive_seed(0, "test"))
    steps = jax.vmap(lambda step: jax.random.normal(jax.random.fold_in(key, step), (400,)))
    noise = np.asarray(steps(jnp.arange(400)), float)
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.001
    for matrix in (noise, noise.T):
        correlations = np.corrcoef(matrix)[np.triu_indices(400, 1)] * 20
        assert abs(correlations.std() - 1) < 0.02
        assert abs(correlations).max() < 5.5

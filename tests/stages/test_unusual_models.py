import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from linear_gaussian import exact_posterior
from numpy.testing import assert_allclose, assert_array_equal
from small_runs import (
    LOADER,
    X,
    Y,
    draws,
    linear,
    mean_stage,
    posterior_stage,
    through,
    variance_stage,
)

import tercet


class Windows(nnx.Module):
    """Inputs of rank 3, two outputs, a plain array and list, a lambda and a list of layers."""

    def __init__(self, head):
        rngs, self.centre = nnx.Rngs(0), np.ones((1, 2), np.float32)
        self.layers = nnx.Sequential(lambda x: x[:, 0], nnx.Dropout(0.01, rngs=rngs))
        self.head, self.widths = head(2, 2, rngs=rngs), [2, 2]

    def __call__(self, x):
        return self.head(self.layers(x) - self.centre)


class Known(nnx.Module):
    def __call__(self, x):
        return tercet.Gamma(0.5, jnp.full((len(x), 1), 2.0))


def test_two_outputs_of_different_scale_pass_through_training_and_checkpoints(tmp_path):
    x, y = np.stack([X] * 3, axis=1), np.c_[Y, X[:, :1] + (Y - Y[::-1]) * 20]
    store = tercet.DirectoryCheckpointStore(tmp_path)
    shared = {"loader": tercet.ArrayLoader(x, y, 32), "checkpoint_store": store}

    def stages():
        mean, variance = Windows(nnx.Linear), Windows(tercet.GammaHead)
        last = posterior_stage(tercet.Laplace(), epochs=1, settings={"noise": "averaged"}, **shared)
        return mean_stage(mean, **shared), variance_stage(variance, **shared), last

    trained, restored = through(*(first := stages())), tercet.TrainingState()
    dist = first[1].predict(x).to_numpy()
    assert_allclose(((y - dist.mean()) ** 2 / dist.variance()).mean(axis=0), 1, rtol=0.1)
    for stage in stages():
        stage.restore(restored, store.load(f"{stage.name}/best"))
    assert draws(trained, x).shape == (16, 128, 2)
    assert_array_equal(draws(restored, x), draws(trained, x))


def test_known_noise_an_optimiser_with_a_key_and_double_precision():
    with jax.enable_x64():
        model = linear()
        optimizer = nnx.Optimizer(model, optax.noisy_sgd(0.05, 1e-4, key=0), wrt=nnx.Param)
        options = tercet.SupervisedStageOptions(
            40, checkpoint_store=tercet.InMemoryCheckpointStore()
        )
        first = tercet.MeanStage(model, optimizer, LOADER, options)
        state = through(first, variance_stage(Known(), epochs=1), posterior_stage(epochs=300))
    posterior, (mean, matrix) = state.model_components["posterior"], exact_posterior(X, Y)
    assert posterior.loc.dtype == np.float64
    assert_allclose(posterior.loc, mean, atol=0.02)
    assert_allclose(posterior.scale, np.diag(matrix) ** -0.5, rtol=0.12)

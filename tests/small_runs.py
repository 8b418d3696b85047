"""Small runs of the stage API. They share shapes and optimisers, so that little is compiled."""

from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from linear_gaussian import make_rows, run

import tercet
from tercet.networks.functional import named_leaves, weights_of

X, Y = (array.astype(np.float32) for array in make_rows())
LOADER = tercet.ArrayLoader(X, Y, 32)
_ADAM = optax.scale_by_adam()


class Network(nnx.Module):
    def __init__(self, width=4, activation=jnp.tanh, rate=0.2, seed=0):
        rngs = nnx.Rngs(seed)
        self.hidden = nnx.Linear(2, width, rngs=rngs)
        self.dropout = nnx.Dropout(rate, rngs=rngs)
        self.out = nnx.Linear(width, 1, rngs=rngs)
        self.activation = activation

    def __call__(self, x):
        return self.out(self.dropout(self.activation(self.hidden(x))))


@dataclass(frozen=True)
class Langevin:
    """A method written outside the package, with public names alone."""

    step_size: float

    def init(self, problem, key):
        return problem.start, tercet.Chain.start(problem)

    def step(self, problem, state, batch, key):
        position, chain = state
        log_density, gradient = jax.value_and_grad(problem.log_density)(position, batch)
        noise = jax.random.normal(key, position.shape)
        position += self.step_size / 2 * gradient + self.step_size**0.5 * noise
        return (position, chain.record(position)), problem.loss(log_density)

    def posterior(self, problem, state):
        return state[1].posterior(problem)


class Recorder(list):
    def on_event(self, event):
        self.append(event)


def adam(rate):
    """With the rate in its state, so that all rates share their compiled code."""
    return optax.GradientTransformation(lambda at: (np.float32(rate), _ADAM.init(at)), _descend)


def _descend(gradient, state, parameters):
    directions, moments = _ADAM.update(gradient, state[1])
    return jax.tree.map(lambda each: -state[0] * each, directions), (state[0], moments)


def numpy_start(seed):
    """Flax's own initialisers compile for each shape, which takes longer than most tests."""
    rng = np.random.default_rng(seed)
    return lambda key, shape, dtype: (rng.normal(size=shape) / shape[0] ** 0.5).astype(dtype)


def linear(seed=0):
    return nnx.Linear(2, 1, rngs=nnx.Rngs(seed))


def head():
    return tercet.GammaHead(2, 1, rngs=nnx.Rngs(0))


def serving(train, validation=()):
    return lambda split, epoch: train if split == "train" else validation


def batches(*arrays, size=32):
    starts = range(0, len(arrays[0]), size)
    return [tercet.Batch(*(array[i : i + size] for array in arrays)) for i in starts]


def long_epochs(loader, passes=100):
    """Each epoch is so many of the loader's. They are JAX arrays, which a stage reads only once."""
    served = [batch for epoch in range(passes) for batch in loader(split="train", epoch=epoch)]
    longer = serving(jax.device_put(served))
    longer.subsamples, longer.dataset_size = True, loader.dataset_size
    return longer


LONG = long_epochs(LOADER)
VALIDATION = serving([], batches(*(array.astype(np.float32) for array in make_rows(64, seed=1))))


def mean_stage(model=None, loader=LOADER, epochs=40, rate=0.05, **options):
    model = linear() if model is None else model
    optimizer = tercet.create_optimizer(model, adam(rate))
    return tercet.MeanStage(
        model, optimizer, loader, tercet.SupervisedStageOptions(epochs, **options)
    )


def variance_stage(model=None, loader=LOADER, epochs=20, rate=0.01, **options):
    model = head() if model is None else model
    optimizer = tercet.create_optimizer(model, adam(rate))
    options = tercet.SupervisedStageOptions(epochs, **options)
    return tercet.GammaVarianceStage(model, optimizer, loader, options, splits=("train",))


def posterior_stage(method=None, loader=LOADER, epochs=20, rows=128, settings=None, **options):
    options = tercet.PosteriorStageOptions(epochs, **options)
    method = tercet.BayesByBackprop() if method is None else method
    return tercet.PosteriorStage(method, loader, rows, options, **(settings or {}))


def through(*stages, state=None):
    state = tercet.TrainingState(rng_state=jax.random.key(0)) if state is None else state
    for stage in stages:
        run(stage, state)
    return state


@cache
def _warm(build):
    return through(mean_stage(build()), variance_stage())


def warm(build=linear):
    """A state after the variance stage."""
    return _warm(build).branch()


def weights(model):
    return named_leaves(weights_of(model))


def draws(state, inputs=X):
    posterior = state.model_components["posterior"]
    count = None if posterior.num_draws else 16
    return np.asarray(posterior.sample_means(inputs, jax.random.key(1), count))


@contextmanager
def compilations():
    """A list that gains an entry whenever XLA compiles."""
    seen = []

    def listen(event, duration, **details):
        if event == "/jax/core/compile/backend_compile_duration":
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


class Constant(nnx.Module):
    def __init__(self):
        self.head = tercet.GammaHead(2, 1, rngs=nnx.Rngs(0))

    def __call__(self, x):
        return self.head(0 * x)

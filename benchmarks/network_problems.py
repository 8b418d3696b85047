"""Networks that can overfit, and problems for them. All but the digits have a known truth."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from sklearn.datasets import load_digits

STEPS, CURVE_POINTS, TEST_ROWS = 8, 20, 2000


class Perceptron(nnx.Module):
    def __init__(self, inputs, outputs, width, rngs, head=nnx.Linear):
        self.first = nnx.Linear(inputs, width, rngs=rngs)
        self.second = nnx.Linear(width, width, rngs=rngs)
        self.dropout = nnx.Dropout(0.0, rngs=rngs)
        self.head = head(width, outputs, rngs=rngs)

    def __call__(self, x):
        return self.head(self.dropout(jnp.tanh(self.second(jnp.tanh(self.first(x))))))


class Recurrent(nnx.Module):
    def __init__(self, inputs, outputs, width, rngs, head=nnx.Linear):
        self.cell = nnx.GRUCell(inputs, width, rngs=rngs)
        self.norm = nnx.LayerNorm(width, rngs=rngs)
        self.dropout = nnx.Dropout(0.1, rngs=rngs)
        self.head = head(width, outputs, rngs=rngs)

    def __call__(self, x):
        start = jnp.zeros((len(x), self.cell.hidden_features))
        last, _ = jax.lax.scan(self.cell, start, x.swapaxes(0, 1))
        return self.head(self.dropout(self.norm(last)))


class Attention(nnx.Module):
    def __init__(self, inputs, outputs, width, rngs, head=nnx.Linear):
        self.embed = nnx.Linear(inputs, width, rngs=rngs)
        self.attend = nnx.MultiHeadAttention(2, width, decode=False, rngs=rngs)
        self.norm = nnx.LayerNorm(width, rngs=rngs)
        self.hidden = nnx.Linear(width, width, rngs=rngs)
        self.dropout = nnx.Dropout(0.0, rngs=rngs)
        self.head = head(width, outputs, rngs=rngs)

    def __call__(self, x):
        tokens = self.embed(x)
        tokens = nnx.gelu(self.hidden(self.norm(tokens + self.attend(tokens))))
        return self.head(self.dropout(tokens.mean(axis=1)))


class Convolutional(nnx.Module):
    def __init__(self, inputs, outputs, width, rngs, head=nnx.Linear):
        self.convolve = nnx.Conv(inputs, 8, (3, 3), strides=2, rngs=rngs)
        self.hidden = nnx.Linear(4 * 4 * 8, width, rngs=rngs)
        self.dropout = nnx.Dropout(0.0, rngs=rngs)
        self.head = head(width, outputs, rngs=rngs)

    def __call__(self, x):
        maps = nnx.relu(self.convolve(x)).reshape(len(x), -1)
        return self.head(self.dropout(nnx.relu(self.hidden(maps))))


@dataclass(frozen=True)
class Sample:
    """Inputs and targets. Where they are known, each target's true mean and noise sd."""

    inputs: np.ndarray
    targets: np.ndarray
    mean: np.ndarray | None = None
    sd: np.ndarray | None = None


def noisy(rng, inputs, mean, sd):
    return Sample(inputs, rng.normal(mean, sd), mean, np.broadcast_to(sd, mean.shape))


def table(rng, count, columns=10):
    x = rng.uniform(-2, 2, (count, columns))
    return noisy(rng, x, np.sin(2 * x[:, :1]) + x[:, 1:2] / 2, 0.3)


def sequences(rng, count):
    x = rng.normal(size=(count, STEPS, 3))
    mean = np.c_[np.tanh(x[:, :, 0].sum(axis=1) / 2), x[:, -1, 1] * x[:, -2, 1] / 2]
    return noisy(rng, x, mean, [0.2, 0.4])


def sets(rng, count):
    """The value of the tokens with the highest keys, under noise that grows with a third input."""
    x = rng.normal(size=(count, STEPS, 3))
    mean = np.average(x[:, :, 1], axis=1, weights=np.exp(2 * x[:, :, 0]))
    return noisy(rng, x, 1.5 * mean[:, None], 0.3 * np.exp(x[:, :, 2:].mean(axis=1)))


def xsin(rng, count, outside=False):
    """Trained from 0 to 10. Outside is from one to five units past either end."""
    x = rng.uniform(0, 10, (count, 1))
    if outside:
        x = 5 + rng.choice([-1, 1], (count, 1)) * rng.uniform(6, 10, (count, 1))
    return noisy(rng, (x - 5) / 2.5, x * np.sin(x), 0.3 * np.sqrt(x**2 + 1))


def strain_paths(rng, count, outside=False):
    """The last stress of an elastic and plastic bar that hardens. Outside, strains are doubled."""
    strain = (1 + outside) * rng.uniform(-1, 1, (count, STEPS)).cumsum(axis=1)
    plastic = np.zeros(count)
    for now in strain.T:
        trial = now - 1.25 * plastic
        plastic += np.sign(trial) * np.maximum(abs(trial) - 0.8, 0) / 1.25
    return noisy(rng, strain[..., None], (strain[:, -1] - plastic)[:, None], 0.05)


def curves(rng, count, own_scale=0.0):
    """A peak on a slope, at 20 points. Each curve may be scaled by a factor of its own."""
    x, t = rng.uniform(-1, 1, (count, 3)), np.linspace(0, 1, CURVE_POINTS)
    peak = np.exp(-(((t - 0.5 - 0.25 * x[:, :1]) / 0.2) ** 2))
    mean = 2 + (1 + 0.5 * x[:, 1:2]) * peak + 0.5 * x[:, 2:] * t
    targets = rng.normal(mean * rng.normal(1, own_scale, (count, 1)), 0.03)
    return Sample(x, targets, mean, np.hypot(0.03, own_scale * mean))


def few_rows(rng, count):
    x = rng.uniform(-2, 2, (count, 2))
    return noisy(rng, x, np.sin(2 * x[:, :1]) * np.cos(x[:, 1:]) + x[:, 1:] / 2, 0.05)


def simulated(draw, rows, has_outside=False, **settings):
    def samples(rng):
        train, test = draw(rng, rows, **settings), draw(rng, TEST_ROWS, **settings)
        return train, test, draw(rng, TEST_ROWS, outside=True) if has_outside else None

    return samples


def digits(rng):
    """800 of scikit-learn's digits, whose value is the target. Outside, they have added noise."""
    found = load_digits()
    order = rng.permutation(len(found.target))
    images, y = found.images[order, ..., None] / 16, found.target[order, None].astype(float)
    blurred = rng.normal(images[800:], 0.3)
    return Sample(images[:800], y[:800]), Sample(images[800:], y[800:]), Sample(blurred, y[800:])


@dataclass(frozen=True)
class Problem:
    """`samples(rng)` gives the training rows, test rows like them, and any from outside."""

    samples: Callable
    kind: type
    sizes: tuple[int, int, int]

    def network(self, seed, head=nnx.Linear):
        return self.kind(*self.sizes, nnx.Rngs(seed), head)


PROBLEMS = {
    "MLP": Problem(simulated(table, 640), Perceptron, (10, 1, 64)),
    "CNN": Problem(digits, Convolutional, (1, 1, 32)),
    "GRU": Problem(simulated(sequences, 640), Recurrent, (3, 2, 16)),
    "attention": Problem(simulated(sets, 640), Attention, (3, 1, 16)),
    "XSin": Problem(simulated(xsin, 500, True), Perceptron, (1, 1, 32)),
    "strain": Problem(simulated(strain_paths, 640, True), Recurrent, (1, 1, 16)),
    "curves": Problem(simulated(curves, 400), Perceptron, (3, CURVE_POINTS, 32)),
    "scaled curves": Problem(
        simulated(curves, 400, own_scale=0.03), Perceptron, (3, CURVE_POINTS, 32)
    ),
    "40 rows": Problem(simulated(few_rows, 40), Perceptron, (2, 1, 32)),
}

"""The covariance S of a group's effects b, and the two ways in which it is fitted.

An intercept alone is the latent itself, z ~ N(0, group_variance), with the variance fitted as a
log. With slopes, b = L z for z ~ N(0, I) and a lower triangular `root` L whose entries are free.
A singular S = L L' is common, and is then an ordinary top of the likelihood, not one at infinity.
"""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from tercet.predictive.numerics import HALF_LOG_TWO_PI, Array

Params = dict[str, Array]


def entries(size: int) -> list[tuple[int, int]]:
    """The distinct entries of a symmetric matrix: the diagonal, then those below it."""
    return [(a, a) for a in range(size)] + [(a, b) for a in range(size) for b in range(a)]


def indicators(size: int) -> Array:
    """For each of `entries`, a matrix with a one there: `(size, size, entries)`."""
    identity = np.eye(size)
    return np.stack([np.outer(identity[a], identity[b]) for a, b in entries(size)], axis=-1)


def log_normal(deviation: Array, variance: Array) -> Array:
    return -0.5 * deviation**2 / variance - 0.5 * jnp.log(variance) - HALF_LOG_TWO_PI


@dataclass(frozen=True)
class LogLatent:
    """The log density of a group's latents: the `log_joint` that its rows are added to."""

    def __call__(self, params: Params, z: Array, group: None) -> Array:
        return log_normal(z, params.get("group_variance", 1.0)).sum()

    def expectation(self, params: Params, mean: Array, root: Array, group: None) -> Array:
        return self(params, mean, group) - jnp.sum(root**2) / 2 / params.get("group_variance", 1.0)


def draw_latents(rng: np.random.Generator, params: Params, shape: tuple[int, int]) -> Array:
    return rng.normal(0.0, np.sqrt(params.get("group_variance", 1.0)), shape)


def group_effect(params: Params, z: Array) -> Array:
    """b, for latents along the last axis of `z`."""
    return z @ (indicators(z.shape[-1]) @ params["root"]).T if "root" in params else z


@dataclass(frozen=True)
class Intercepts:
    """S = exp(theta), and b = z."""

    size = 1

    def start(self, variance: float) -> Params:
        return {"group_variance": variance}

    def loading(self, theta: Array) -> tuple[Array, Array]:
        """d b / d z, `(size, size)`, and its derivatives in `theta` along a last axis."""
        return np.eye(1), np.zeros((1, 1, 1))

    def matrix(self, theta: Array) -> tuple[Array, Array]:
        """S, and its derivatives in `theta` along a last axis."""
        return np.exp(theta).reshape(1, 1), np.exp(theta).reshape(1, 1, 1)


@dataclass(frozen=True)
class Slopes:
    """S = L L' and b = L z, where `theta` holds the `entries` of L."""

    size: int

    def start(self, variance: float) -> Params:
        """Independent effects, which share `variance` equally."""
        on_diagonal = np.arange(len(entries(self.size))) < self.size
        return {"root": on_diagonal * np.sqrt(variance / self.size)}

    def loading(self, theta: Array) -> tuple[Array, Array]:
        return indicators(self.size) @ theta, indicators(self.size)

    def matrix(self, theta: Array) -> tuple[Array, Array]:
        root, derivatives = self.loading(theta)
        half = np.einsum("ack,bc->abk", derivatives, root)
        return root @ root.T, half + half.swapaxes(0, 1)

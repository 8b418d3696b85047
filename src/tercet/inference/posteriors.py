"""Posteriors over functions. A draw is one whole function, the same at every input."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tercet.errors import TercetError, require_count
from tercet.inference.family import ModelFamily
from tercet.likelihoods import Likelihood, Normal, Outputs
from tercet.likelihoods.base import linearised
from tercet.networks.compiling import compiled, in_chunks, is_tracing
from tercet.networks.inputs import take_rows
from tercet.predictive import PosteriorPredictive, Predictive
from tercet.predictive.numerics import Array, Key, namespaces, numpy_generator
from tercet.training.keys import as_key

# Draws are evaluated in groups of a fixed size, so that a growing chain compiles nothing new.
_DRAWS_PER_CALL = 8


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(ABC):
    """A distribution over a family of functions. Its other fields are arrays, which are saved."""

    family: ModelFamily

    @property
    def num_draws(self) -> int | None:
        """How many draws a finite posterior has; None for an unlimited one."""
        return None

    @abstractmethod
    def _draw(self, generator: np.random.Generator, count: int) -> "FinitePosterior": ...

    def arrays(self) -> dict[str, np.ndarray]:
        values = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return {name: np.asarray(value) for name, value in values.items() if value is not None}

    def draws(self, key: Key | None = None, num_samples: int | None = None) -> "FinitePosterior":
        """Fix `num_samples` draws. A finite posterior refuses the count, and gives all it has."""
        if num_samples is None or key is None:
            raise TercetError(
                "an unlimited posterior needs a key and num_samples, a count of draws"
            )
        require_count("num_samples", num_samples)
        if isinstance(key, jax.core.Tracer):
            raise TercetError(
                "draws are chosen outside compiled code: call posterior.draws(key, num_samples) "
                "first, and use its result under jax.jit"
            )
        with jax.ensure_compile_time_eval():
            generator = numpy_generator(key)
        return self._draw(generator, num_samples)

    def predictive(
        self, inputs: Any, key: Key | None = None, num_samples: int | None = None
    ) -> Predictive:
        """The posterior predictive at `inputs`: for Gaussian noise, a `PosteriorPredictive`."""
        outputs, likelihood = self.draws(key, num_samples).outputs(inputs), self.family.likelihood
        if likelihood.value == Normal():
            return PosteriorPredictive(*jax.device_put(outputs[:2]))
        return pooled_predictive(likelihood.value, outputs)

    def sample_means(
        self, inputs: Any, key: Key | None = None, num_samples: int | None = None
    ) -> Array:
        """Each draw's mean at `inputs`, shaped `[S, *batch]`."""
        return jax.device_put(self.draws(key, num_samples).moments(inputs)[0])

    def __repr__(self) -> str:
        return f"{type(self).__name__}(draws={self.num_draws or 'unlimited'})"


@dataclass(frozen=True, eq=False, repr=False)
class FinitePosterior(Posterior):
    """A fixed set of equally likely draws.

    Attributes:
        positions: Shape (S, d).
        anchor: Shape (d,). If given, each draw is the network linearised at this position.
        dropout_seeds: Shape (S, 2). If given, each draw applies the dropout mask of its seed.
    """

    positions: Array
    anchor: Array | None = None
    dropout_seeds: Array | None = None

    @property
    def num_draws(self) -> int:
        return len(self.positions)

    def draws(self, key: Key | None = None, num_samples: int | None = None) -> "FinitePosterior":
        if num_samples is not None:
            raise TercetError(
                f"a finite posterior always uses all its {self.num_draws} draws; "
                f"leave out num_samples (got {num_samples})"
            )
        return self

    def _draw(self, generator: np.random.Generator, count: int) -> "FinitePosterior":
        return self

    def select(self, indices: Any) -> "FinitePosterior":
        """Only the draws at `indices`."""
        seeds = None if self.dropout_seeds is None else self.dropout_seeds[indices]
        return replace(self, positions=self.positions[indices], dropout_seeds=seeds)

    def thinned(self, count: int) -> "FinitePosterior":
        """At most `count` draws, evenly spaced."""
        count = min(count, self.num_draws)
        return self.select(np.linspace(0, self.num_draws - 1, count).astype(int))

    def last_family(self) -> ModelFamily:
        """The family, starting at the last draw or at the position where all are linearised."""
        return self.family.starting_at(self.positions[-1] if self.anchor is None else self.anchor)

    def moments(self, inputs: Any) -> tuple[Array, Array]:
        """Each draw's mean, and the aleatoric variance: per draw too if it was inferred."""
        return self.outputs(inputs)[:2]

    def by_row(self, inputs: Any) -> Outputs:
        """`outputs` with the draws, and before them any shape, on the last axes."""
        means, variance, shape = self.outputs(inputs)
        means, variance = (np.moveaxis(a, 0, -1) for a in np.broadcast_arrays(means, variance))
        shape = None if shape is None else np.moveaxis(shape, (0, 1), (-2, -1))
        return Outputs(means, variance, shape)

    def outputs(self, inputs: Any) -> Outputs:
        """The moments and any shape, `(shape_size, S, ...)`, on the networks' scale."""
        xp: Any = jnp if is_tracing() else np
        count = self.num_draws
        indices = np.arange(-(-count // _DRAWS_PER_CALL) * _DRAWS_PER_CALL) % count
        groups = [self.select(group) for group in indices.reshape(-1, _DRAWS_PER_CALL)]
        # Sent to the device once, and not again with each chunk of rows.
        family, anchor, drawn = jax.device_put(
            (self.family, self.anchor, [(each.positions, each.dropout_seeds) for each in groups])
        )

        def of_rows(rows: Array) -> Outputs:
            rows = jax.device_put(rows)
            parts = [_outputs(family, positions, anchor, seeds, rows) for positions, seeds in drawn]
            return jax.tree.map(lambda *arrays: xp.concatenate(arrays)[:count], *parts)

        means, variances, shapes = in_chunks(of_rows, inputs, axis=1)
        return Outputs(
            means,
            family.fixed_variance(inputs) if variances is None else variances,
            None if shapes is None else xp.moveaxis(shapes, -1, 0),
        )


@dataclass(frozen=True, eq=False, repr=False)
class GaussianPosterior(Posterior):
    """position = loc + scale z, for standard normal z; `scale` is a vector or a matrix."""

    loc: Array
    scale: Array
    anchor: Array | None = None

    def _draw(self, generator: np.random.Generator, count: int) -> FinitePosterior:
        noise = generator.standard_normal((count, len(self.loc))).astype(self.loc.dtype)
        offsets = noise * self.scale if self.scale.ndim == 1 else noise @ self.scale.T
        return FinitePosterior(self.family, self.loc + offsets, self.anchor)


@dataclass(frozen=True, eq=False, repr=False)
class LowRankPosterior(Posterior):
    """A Gaussian whose precision is a diagonal plus a matrix of low rank.

        position = loc + scale (z - axes (shrinkage axes' z)),  for standard normal z

    Attributes:
        axes: Shape (d, rank), orthonormal: the directions that the data have narrowed.
    """

    loc: Array
    scale: Array
    axes: Array
    shrinkage: Array
    anchor: Array | None = None

    def _draw(self, generator: np.random.Generator, count: int) -> FinitePosterior:
        noise = generator.standard_normal((count, len(self.loc))).astype(self.loc.dtype)
        noise -= (noise @ self.axes * self.shrinkage) @ self.axes.T
        return FinitePosterior(self.family, self.loc + self.scale * noise, self.anchor)


@dataclass(frozen=True, eq=False, repr=False)
class DropoutPosterior(Posterior):
    """One position, under a fresh dropout mask for each draw."""

    position: Array

    def _draw(self, generator: np.random.Generator, count: int) -> FinitePosterior:
        seeds = generator.integers(2**32, size=(count, 2), dtype=np.uint32)
        positions = np.broadcast_to(self.position, (count, len(self.position)))
        return FinitePosterior(self.family, positions, dropout_seeds=seeds)


def warm_start(family: ModelFamily) -> FinitePosterior:
    """The trained networks, as a single draw."""
    return FinitePosterior(family, family.start[None])


def by_draw(rows: Outputs) -> Outputs:
    """Undo the order of `FinitePosterior.by_row`."""
    shape = None if rows.shape is None else np.moveaxis(rows.shape, (-2, -1), (0, 1))
    return Outputs(np.moveaxis(rows.mean, -1, 0), np.moveaxis(rows.variance, -1, 0), shape)


def pooled_predictive(likelihood: Likelihood, draws: Outputs, effects: Any = None) -> Predictive:
    """The mixture of these draws. Outside compiled code it is in float64, as a warp may need."""
    if not is_tracing():
        draws = jax.tree.map(lambda array: np.asarray(array, float), draws)
    if likelihood == Normal():  # which keeps one variance for each target, if the draws share it
        return PosteriorPredictive(draws.mean, draws.variance, effects)
    variance = namespaces(draws.mean)[0].broadcast_to(draws.variance, draws.mean.shape)
    return likelihood.distribution(draws.mean, variance, draws.shape).pooled(effects)


@compiled
def _outputs(
    family: ModelFamily, positions: Array, anchor: Array | None, seeds: Array | None, inputs: Array
) -> Outputs:
    """Draws, then rows, come first in every array, so the shape has its own axis last."""

    def outputs(position: Array, rows: Array, key: Key | None = None) -> Outputs:
        found = family.outputs(position, rows, key)
        return (
            found if found.shape is None else found._replace(shape=jnp.moveaxis(found.shape, 0, -1))
        )

    def of_draw(draw: tuple[Array, Array | None]) -> Outputs:
        position, seed = draw
        if seed is not None:
            # Row by row under one key, so that every row meets the same mask.
            rows = jax.vmap(lambda row: outputs(position, take_rows(row, None), as_key(seed)))(
                inputs
            )
            return jax.tree.map(lambda output: output[:, 0], rows)
        if anchor is None:
            return outputs(position, inputs)
        return linearised(*jax.jvp(lambda at: outputs(at, inputs), (anchor,), (position - anchor,)))

    return jax.lax.map(of_draw, (positions, seeds))

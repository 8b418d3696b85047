"""What is to be inferred, and the interface of the methods that infer it."""

from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp

from tercet.inference.family import ModelFamily
from tercet.inference.posteriors import Posterior
from tercet.inference.priors import Prior
from tercet.networks.compiling import compiled
from tercet.networks.static import Static
from tercet.predictive import Gaussian
from tercet.predictive.numerics import Array, Key
from tercet.training.batch import Batch
from tercet.training.loop import Metrics

_CURVATURE_PROBES = 128


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BatchWithVariance(Batch):
    """A batch that carries its aleatoric variance, if that is fixed."""

    variance: Array | None = None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PosteriorProblem:
    """log p(position) = log prior + temperature * log likelihood of all rows, up to a constant.

    A position is one flat vector of the inferred parameters. The numbers here are plain in `init`
    and `posterior` and traced in `step`, so changing one compiles nothing.

    Attributes:
        batch_scale: How many average batches make the data set.
        steps: How many steps the run will take.
        num_draws: How many draws the user asked for.
        sample: Up to 1,024 training rows.
        sample_scale: How many such samples make the data set.
    """

    family: ModelFamily
    prior: Static[Prior]
    temperature: float
    batch_scale: float
    dataset_size: float
    steps: int
    num_draws: int
    sample: Batch
    sample_scale: float

    @property
    def start(self) -> Array:
        """The position of the trained networks, from which every method starts."""
        return self.family.start

    def log_prior(self, position: Array) -> Array:
        return self.prior.value.log_prob(self.family.parameters(position))

    def with_variance(self, batch: Batch) -> Any:
        """The batch with its fixed aleatoric variance attached, so that it is computed once."""
        if isinstance(batch, BatchWithVariance):
            return batch
        return BatchWithVariance(**vars(batch), variance=self.family.fixed_variance(batch.inputs))

    def moments(
        self, position: Array, batch: Batch, dropout_key: Key | None = None
    ) -> tuple[Array, Array]:
        """The mean and the aleatoric variance of each target."""
        mean, variance = self.family.moments(position, batch.inputs, dropout_key)
        return mean, self.with_variance(batch).variance if variance is None else variance

    def log_likelihood(
        self, position: Array, batch: Batch, dropout_key: Key | None = None
    ) -> Array:
        """The batch's estimate of the tempered log likelihood of the whole data set.

        Every batch is scaled alike, so a row of a short batch weighs the same as any other.
        """
        each = log_likelihoods(*self.moments(position, batch, dropout_key), batch)
        return self.temperature * self.batch_scale * each.sum()

    def log_density(self, position: Array, batch: Batch) -> Array:
        """The batch's estimate of the log posterior."""
        return self.log_prior(position) + self.log_likelihood(position, batch)

    def loss(self, log_density: Array) -> Metrics:
        """The usual metrics of a step: a negative log density per row."""
        return {"loss": -log_density / self.dataset_size}

    def prior_curvature(self, position: Array) -> Array:
        """The prior's precision of each parameter; exact if it treats them independently."""
        _, rows = jax.jvp(jax.grad(self.log_prior), (position,), (jnp.ones_like(position),))
        return jnp.maximum(-rows, 1e-6)

    @compiled
    def curvature(self, position: Array, key: Key) -> Array:
        """The diagonal of the Fisher information plus the prior's, by random probes on `sample`."""
        batch = self.with_variance(self.sample)
        (mean, variance), pull_back = jax.vjp(lambda at: self.moments(at, batch), position)
        weight = batch.sample_weight * self.temperature * self.sample_scale

        def add_probe(index: Array, total: Array) -> Array:
            signs = jax.random.rademacher(jax.random.fold_in(key, index), (2, *variance.shape))
            probe = (
                (signs[0] * jnp.sqrt(weight / variance)).astype(mean.dtype),
                (signs[1] * jnp.sqrt(weight / 2) / variance).astype(variance.dtype),
            )
            return total + pull_back(probe)[0] ** 2

        total = jax.lax.fori_loop(0, _CURVATURE_PROBES, add_probe, jnp.zeros_like(position))
        return total / _CURVATURE_PROBES + self.prior_curvature(position)


def log_likelihoods(mean: Array, variance: Array, batch: Batch) -> Array:
    """Each target's weighted log likelihood. A censored one counts as being above its bound."""
    dist = Gaussian(mean, jnp.sqrt(variance))
    each = dist.log_prob(jnp.asarray(batch.targets))
    if batch.censored is not None:
        each = jnp.where(batch.censored, dist.log_survival(jnp.asarray(batch.targets)), each)
    return batch.sample_weight * each


class InferenceMethod(Protocol):
    """Turns a posterior problem into a posterior. Make it a frozen dataclass of settings.

    A state is any pytree of arrays. `step` is compiled and must be pure; the other two are plain
    Python. Three optional attributes change how the stage runs a method:

    - `early_stopping = True` allows an early stopper;
    - `full_batch_steps = n` makes an epoch n steps, each on all the rows;
    - `advice` is the sentence shown if the run diverges.
    """

    def init(self, problem: PosteriorProblem, key: Key) -> Any: ...

    def step(
        self, problem: PosteriorProblem, state: Any, batch: Batch, key: Key
    ) -> tuple[Any, Metrics]: ...

    def posterior(self, problem: PosteriorProblem, state: Any) -> Posterior: ...

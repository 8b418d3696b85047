"""What is to be inferred, and the interface of the methods that infer it."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import jax
import jax.numpy as jnp

from tercet.inference.family import ModelFamily
from tercet.inference.information import fisher_information
from tercet.inference.posteriors import Posterior
from tercet.inference.priors import Prior
from tercet.likelihoods import Outputs
from tercet.networks.compiling import compiled
from tercet.networks.static import Static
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
        safeguard: The stage's option of that name.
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
    safeguard: bool = field(default=True, metadata={"static": True})

    @property
    def start(self) -> Array:
        """The position of the trained networks, from which every method starts."""
        return self.family.start

    def log_prior(self, position: Array) -> Array:
        """The prior's log density, up to a constant."""
        return self.family.log_prior(self.prior.value, position)

    def with_variance(self, batch: Batch) -> Any:
        """The batch with its fixed aleatoric variance attached, so that it is computed once."""
        if isinstance(batch, tuple):
            return tuple(map(self.with_variance, batch))
        if isinstance(batch, BatchWithVariance):
            return batch
        return BatchWithVariance(**vars(batch), variance=self.family.fixed_variance(batch.inputs))

    def outputs(self, position: Array, batch: Batch, dropout_key: Key | None = None) -> Outputs:
        """Each target's mean, aleatoric variance and, if the likelihood has one, shape."""
        outputs = self.family.outputs(position, batch.inputs, dropout_key)
        if outputs.variance is None:
            fixed = self.with_variance(batch).variance
            return outputs._replace(variance=self.family.at_level(position, fixed))
        return outputs

    def moments(
        self, position: Array, batch: Batch, dropout_key: Key | None = None
    ) -> tuple[Array, Array]:
        """The first two of `outputs`."""
        return self.outputs(position, batch, dropout_key)[:2]

    def information(self, outputs: Outputs, batch: Batch) -> Outputs:
        """The Fisher information that each target holds about each of its outputs."""
        return fisher_information(self.family.likelihood.value.noise, outputs, batch)

    def log_likelihood(
        self, position: Array, batch: Batch, dropout_key: Key | None = None
    ) -> Array:
        """The batch's estimate of the tempered log likelihood of the whole data set.

        Every batch is scaled alike, so a row of a short batch weighs the same as any other. A
        full batch of rows that differ in shape is a tuple, with one batch for each shape.
        """
        if isinstance(batch, tuple):
            return sum(self.log_likelihood(position, part, dropout_key) for part in batch)
        noise = self.family.likelihood.value.noise
        outputs = self.outputs(position, batch, dropout_key)
        each = batch.sample_weight * noise.log_score(outputs, batch.observation)
        return self.temperature * self.batch_scale * each.sum()

    def log_density(self, position: Array, batch: Batch) -> Array:
        """The batch's estimate of the log posterior."""
        return self.log_prior(position) + self.log_likelihood(position, batch)

    def loss(self, log_density: Array) -> Metrics:
        """The usual metrics of a step: a negative log density per row."""
        return {"loss": -log_density / self.dataset_size}

    def prior_curvature(self, position: Array) -> Array:
        """The prior's precision of each parameter; exact if it treats them independently."""
        if self.family.adapts(self.prior.value):
            return self.family.adaptive_precision(position)
        _, rows = jax.jvp(jax.grad(self.log_prior), (position,), (jnp.ones_like(position),))
        return jnp.maximum(-rows, 1e-6)

    @compiled
    def curvature(self, position: Array, key: Key) -> Array:
        """The diagonal of the Fisher information plus the prior's, by random probes on `sample`."""
        batch = self.with_variance(self.sample)
        outputs, pull_back = jax.vjp(lambda at: self.outputs(at, batch), position)
        information, layout = jax.tree.flatten(self.information(outputs, batch))
        roots = [
            jnp.sqrt(each * self.temperature * self.sample_scale).astype(output.dtype)
            for each, output in zip(information, jax.tree.leaves(outputs), strict=True)
        ]

        def add_probe(index: Array, total: Array) -> Array:
            keys = jax.random.split(jax.random.fold_in(key, index), len(roots))
            probe = [
                root * jax.random.rademacher(each, root.shape, root.dtype)
                for each, root in zip(keys, roots, strict=True)
            ]
            return total + pull_back(jax.tree.unflatten(layout, probe))[0] ** 2

        total = jax.lax.fori_loop(0, _CURVATURE_PROBES, add_probe, jnp.zeros_like(position))
        return total / _CURVATURE_PROBES + self.prior_curvature(position)


class InferenceMethod(Protocol):
    """Turns a posterior problem into a posterior. Make it a frozen dataclass of settings.

    A state is any pytree of arrays. `step` is compiled and must be pure; the other two are plain
    Python. Four optional attributes change how the stage runs a method:

    - `early_stopping = True` allows an early stopper;
    - `full_batch_steps = n` makes an epoch n steps, each on all the rows;
    - `samples = True` says that the posterior is a chain's draws, so the noise's level can be too;
    - `advice` is the sentence shown if the run diverges.
    """

    def init(self, problem: PosteriorProblem, key: Key) -> Any: ...

    def step(
        self, problem: PosteriorProblem, state: Any, batch: Batch, key: Key
    ) -> tuple[Any, Metrics]: ...

    def posterior(self, problem: PosteriorProblem, state: Any) -> Posterior: ...

"""What the mean and variance stages minimise, as tasks for the compiled loop."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from tercet.networks.compiling import compiled
from tercet.networks.functional import ModelPair, Network, Tree, buffers_of
from tercet.networks.static import Static
from tercet.predictive import Gaussian, Predictive, require_same_shape
from tercet.predictive.numerics import Array, Key
from tercet.training.batch import Batch
from tercet.training.loop import Metrics

_NOISE_RATE = 0.05


class Weights(NamedTuple):
    """The loop's state. `noise`, each output's residual variance, serves censored rows alone."""

    parameters: Tree
    buffers: Tree
    optimizer: Any
    noise: Array


@dataclass(frozen=True)
class Objective(ABC):
    """Gradient descent on a loss per target.

    Attributes:
        update: The Optax transformation's update function.
        batch_weight: The total weight of an average batch. Dividing every batch by this, and not
            by its own weight, gives a row of a short batch the same say as any other.
    """

    network: Network
    update: Static[Any]
    batch_weight: float

    @abstractmethod
    def set_training(self, pair: ModelPair) -> None: ...

    @abstractmethod
    def losses(self, pair: ModelPair, noise: Array, batch: Batch) -> tuple[Array, Any]:
        """Each target's loss, and the prediction: an array of means or a predictive."""

    def next_noise(self, noise: Array, prediction: Any, batch: Batch) -> Array:
        return noise

    def prepare(self, batch: Batch) -> Batch:
        return batch

    def step(self, state: Weights, batch: Batch, key: Key) -> tuple[Weights, Metrics]:
        def objective(parameters: Tree) -> tuple[Array, tuple[Tree, Any]]:
            pair = self.network.with_arrays(parameters, state.buffers).build(key=key)
            self.set_training(pair)
            each, prediction = self.losses(pair, state.noise, batch)
            loss = (batch.sample_weight * each).sum() / self.batch_weight
            return loss, (buffers_of(pair), prediction)

        (loss, (buffers, prediction)), gradient = jax.value_and_grad(objective, has_aux=True)(
            state.parameters
        )
        updates, optimizer = self.update.value(gradient, state.optimizer, state.parameters)
        parameters = optax.apply_updates(state.parameters, updates)
        noise = self.next_noise(state.noise, prediction, batch)
        return Weights(parameters, buffers, optimizer, noise), {"loss": loss}

    @compiled
    def score(self, state: Weights, batch: Batch) -> tuple[Array, Any]:
        """`losses` in evaluation mode."""
        pair = self.network.with_arrays(state.parameters, state.buffers).build()
        return self.losses(pair, state.noise, batch)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SquaredError(Objective):
    """Squared error or, for a model that returns a distribution, its negative log likelihood.

    A censored row's loss is the Tobit likelihood's, in the same units. The noise level that this
    needs is a running average of the expected squared residual, as in online EM.
    """

    def set_training(self, pair: ModelPair) -> None:
        pair.train()

    def losses(self, pair: ModelPair, noise: Array, batch: Batch) -> tuple[Array, Any]:
        output, targets = pair.mean_model(batch.inputs), batch.targets
        require_same_shape(targets.shape, output.shape, "the mean model")
        if isinstance(output, Predictive):
            each, dist, unit = -output.log_prob(targets), output, 1.0
        else:
            noise = jnp.broadcast_to(noise, output.shape)
            each, dist, unit = (output - targets) ** 2, Gaussian(output, noise**0.5), 2 * noise
        if batch.censored is not None:
            each = jnp.where(batch.censored, -unit * batch.observation.log_score(dist), each)
        return each, output

    def next_noise(self, noise: Array, prediction: Any, batch: Batch) -> Array:
        if batch.censored is None or isinstance(prediction, Predictive):
            return noise
        variance = jnp.broadcast_to(noise, prediction.shape)
        excess = batch.sample_weight * (squared_residuals(prediction, variance, batch) - variance)
        share = jnp.minimum(_NOISE_RATE * noise.size / self.batch_weight, 1 / excess.shape[0])
        return jnp.maximum(noise + share * excess.sum(axis=0), noise / 2)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GammaLikelihood(Objective):
    """The Gamma negative log likelihood of the frozen mean's squared residuals.

    Attributes:
        floor: Added to each squared residual, since a Gamma has no density at exactly zero.
    """

    floor: Array

    def set_training(self, pair: ModelPair) -> None:
        pair.train()
        pair.mean_model.eval()

    def losses(self, pair: ModelPair, noise: Array, batch: Batch) -> tuple[Array, Any]:
        mean, gamma = pair.mean(batch.inputs), pair.squared_residual(batch.inputs)
        require_same_shape(batch.targets.shape, mean.shape, "the mean model")
        require_same_shape(batch.targets.shape, gamma.shape, "the variance model")
        squared = jax.lax.stop_gradient(squared_residuals(mean, gamma.mean(), batch))
        each = -gamma.log_prob(squared + jnp.broadcast_to(self.floor, squared.shape))
        return each, Gaussian(mean, jnp.sqrt(gamma.mean()))


def squared_residuals(mean: Array, variance: Array, batch: Batch) -> Array:
    """(y - mean)^2 or, for a censored target, its expectation given the side that y is on."""
    squared = (batch.targets - mean) ** 2
    if batch.censored is None:
        return squared
    bound = batch.censored * (batch.targets - mean) / jnp.sqrt(variance)
    near = jnp.clip(bound, -8, 8)
    hazard = jax.scipy.stats.norm.pdf(near) / jax.scipy.special.ndtr(-near)
    expected = jnp.where(bound > 8, squared + 2 * variance, variance * (1 + near * hazard))
    return jnp.where(batch.censored, expected, squared)

"""What the mean and variance stages minimise, as tasks for the compiled loop."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from tercet.inference.posteriors import FinitePosterior
from tercet.networks.compiling import compiled
from tercet.networks.functional import ModelPair, Network, Tree, buffers_of
from tercet.networks.rescaling import Rescaling, to_own_units
from tercet.networks.static import Static
from tercet.predictive import Gaussian, Predictive, require_same_shape
from tercet.predictive.numerics import Array, Key
from tercet.training.batch import Batch
from tercet.training.loop import Metrics

_NOISE_RATE = 0.05


class DescentState(NamedTuple):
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
        rescaling: From the parameters that the optimiser moves to the network's own.
        loss_unit: With a rescaling, each output's variance, in units of which its loss is lowered.
    """

    network: Network
    update: Static[Any]
    batch_weight: float
    rescaling: Rescaling = field(default_factory=dict, kw_only=True)
    loss_unit: Array | None = field(default=None, kw_only=True)

    @abstractmethod
    def set_training(self, pair: ModelPair) -> None: ...

    @abstractmethod
    def losses(self, pair: ModelPair, noise: Array, batch: Batch) -> tuple[Array, Any]:
        """Each target's loss, and the prediction: an array of means or a predictive."""

    def next_noise(self, noise: Array, prediction: Any, batch: Batch) -> Array:
        return noise

    def prepare(self, batch: Batch) -> Batch:
        return batch

    def network_at(self, parameters: Tree, buffers: Tree) -> Network:
        return self.network.with_arrays(to_own_units(self.rescaling, parameters), buffers)

    def step(self, state: DescentState, batch: Batch, key: Key) -> tuple[DescentState, Metrics]:
        def objective(parameters: Tree) -> tuple[Array, tuple[Array, Tree, Any]]:
            pair = self.network_at(parameters, state.buffers).build(key=key)
            self.set_training(pair)
            each, prediction = self.losses(pair, state.noise, batch)
            each = batch.sample_weight * each
            loss = lowered = each.sum() / self.batch_weight
            if self.loss_unit is not None:
                unit = jnp.broadcast_to(self.loss_unit, each.shape)
                lowered = (each / unit).sum() / self.batch_weight
            return lowered, (loss, buffers_of(pair), prediction)

        gradient, (loss, buffers, prediction) = jax.grad(objective, has_aux=True)(state.parameters)
        updates, optimizer = self.update.value(gradient, state.optimizer, state.parameters)
        parameters = optax.apply_updates(state.parameters, updates)
        noise = self.next_noise(state.noise, prediction, batch)
        return DescentState(parameters, buffers, optimizer, noise), {"loss": loss}

    @compiled
    def score(self, state: DescentState, batch: Batch) -> tuple[Array, Any]:
        """`losses` in evaluation mode."""
        pair = self.network_at(state.parameters, state.buffers).build()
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
        excess = excess.reshape(-1, *noise.shape)
        share = jnp.minimum(_NOISE_RATE * noise.size / self.batch_weight, 1 / excess.shape[0])
        return jnp.maximum(noise + share * excess.sum(axis=0), noise / 2)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GammaLikelihood(Objective):
    """The Gamma negative log likelihood of the frozen mean's squared residuals.

    Attributes:
        floor: Added to each squared residual, since a Gamma has no density at exactly zero.
        draws: In a later round, the fields of a `FinitePosterior`, whose residuals are learnt in
            place of the mean's. On training rows its average fits too well by the epistemic
            variance, and the draws' squared residuals exceed the average's by just that.
    """

    floor: Array
    draws: tuple[Any, ...] | None = None

    def set_training(self, pair: ModelPair) -> None:
        pair.train()
        pair.mean_model.eval()

    def losses(self, pair: ModelPair, noise: Array, batch: Batch) -> tuple[Array, Any]:
        mean, gamma = pair.mean_and_squared_residual(batch.inputs)
        require_same_shape(batch.targets.shape, mean.shape, "the mean model")
        require_same_shape(batch.targets.shape, gamma.shape, "the variance model")
        variance = gamma.mean()
        if self.draws is None:
            squared = squared_residuals(mean, variance, batch)
        else:
            means = FinitePosterior(*self.draws).outputs(batch.inputs).mean
            squared = jax.vmap(lambda one: squared_residuals(one, variance, batch))(means).mean(0)
            mean, variance = means.mean(axis=0), variance + means.var(axis=0)
        squared = jax.lax.stop_gradient(squared)
        each = -gamma.log_prob(squared + jnp.broadcast_to(self.floor, squared.shape))
        return each, Gaussian(mean, jnp.sqrt(variance))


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

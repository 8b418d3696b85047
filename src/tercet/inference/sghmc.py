"""Stochastic gradient Hamiltonian Monte Carlo (Chen, Fox and Guestrin, 2014)."""

import math
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tercet.errors import require_level, require_positive
from tercet.inference.chain import Chain, require_schedule
from tercet.inference.posteriors import Posterior
from tercet.inference.problem import PosteriorProblem
from tercet.networks.static import NOT_COMPILED
from tercet.predictive.numerics import Array, Key
from tercet.training.batch import Batch
from tercet.training.loop import Metrics

_WARM_UP_STEPS = 200  # over which the heat rises from zero
# In units of sqrt(H), a gradient of d parameters is cut to a length of 3 sqrt(B (d + 20)).
_LONGEST_GRADIENT, _SPARE_DIMENSIONS = 3, 20
# h shrinks, at this rate, while the cosine of successive gradients is this far below chance.
_BRAKE_RATE, _TOLERATED_REVERSAL = 0.05, 0.05
# From here a gradient is mostly noise, whose square measures the curvature even at a mode.
_MANY_BATCHES = 4


class SGHMCState(NamedTuple):
    position: Array
    momentum: Array
    curvature: Array
    direction: Array
    log_brake: Array
    next_noise: Array
    chain: Chain


@dataclass(frozen=True)
class SGHMC:
    """A minibatch sampler with momentum, which sets its own step for each parameter.

    Over the posterior, a parameter's mean squared minibatch gradient is its curvature H times the
    number of batches B in the data set. In units of 1 / sqrt(H), a step h therefore lets the
    gradient's noise add a share `heat` = h^2 B / (2 friction) to the noise that the dynamics
    need. That fixes h:

        momentum = (1 - friction) momentum + h g / sqrt(H) + sqrt(friction (2 - friction)) e
        position += h momentum / sqrt(H)

    The noise e has a variance of 1. Unlike the paper, we do not subtract the gradient's share from
    it. Shuffled epochs cancel most of that, and the posterior would then be too narrow.

    Parameters that act together can be stiffer than any one of them. A step too long for that
    shows as gradients that reverse from batch to batch, and is shortened until they stop. A
    gradient over three times the usual length, as one wild row can cause, is cut to that.

    Args:
        burn_in: Batches to drop; by default the first half.
        thinning: Batches between draws; by default as many as leave `num_draws`.
        heat: Larger values take longer steps, at the price of a wider posterior.
        burn_in_heat: The heat at which the burn-in starts, to travel far; it falls to `heat`.
        friction: The share of momentum lost in a step.
    """

    burn_in: int | None = field(default=None, metadata=NOT_COMPILED)
    thinning: int | None = field(default=None, metadata=NOT_COMPILED)
    heat: float = 0.05
    burn_in_heat: float = 0.5
    friction: float = 0.02

    samples: ClassVar[bool] = True
    advice: ClassVar[str] = "Lower heat and burn_in_heat, or use larger batches"

    def __post_init__(self) -> None:
        require_positive("heat", self.heat)
        require_positive("burn_in_heat", self.burn_in_heat)
        require_level("friction", self.friction)
        require_schedule(self.burn_in, self.thinning)

    def init(self, problem: PosteriorProblem, key: Key) -> SGHMCState:
        start, chain = problem.start, Chain.start(problem, self.burn_in, self.thinning)
        zeros = np.zeros_like(start)
        has_many = _batches(problem) >= _MANY_BATCHES
        curvature = np.ones_like(start) if has_many else problem.curvature(start, key)
        return SGHMCState(start, zeros, curvature, zeros, start.dtype.type(0), zeros, chain)

    def step(
        self, problem: PosteriorProblem, state: SGHMCState, batch: Batch, key: Key
    ) -> tuple[SGHMCState, Metrics]:
        log_density, gradient = jax.value_and_grad(problem.log_density)(state.position, batch)
        batches, progress = _batches(problem), state.chain.burn_in_progress
        # With many batches, the curvature starts as the plain average of what the steps have seen.
        average_rate = (batches >= _MANY_BATCHES) / (state.chain.steps + 1)
        rate = jnp.maximum(jnp.where(progress < 1, 1e-2, 1e-3), average_rate)

        direction = gradient / _root(state.curvature)
        length = jnp.linalg.norm(direction) + 1e-20
        usual = jnp.sqrt(batches * (len(gradient) + _SPARE_DIMENSIONS))
        gradient *= jnp.where(rate < 1, jnp.minimum(_LONGEST_GRADIENT * usual / length, 1), 1)
        direction /= length

        observed = gradient**2 / batches + problem.prior_curvature(state.position)
        curvature = (1 - rate) * state.curvature + rate * observed

        # The noise of an epoch's B batches adds up to zero, which alone makes a reversal of 1 / B.
        by_chance = (problem.batch_scale > 1) / problem.batch_scale
        agreement = direction @ state.direction + by_chance + _TOLERATED_REVERSAL
        log_brake = jnp.minimum(state.log_brake + _BRAKE_RATE * agreement, 0)

        heat = self.heat + (self.burn_in_heat - self.heat) * (1 + jnp.cos(jnp.pi * progress)) / 2
        heat *= jnp.minimum((state.chain.steps + 1) / _WARM_UP_STEPS, 1)
        step_size = jnp.sqrt(2 * self.friction * heat / batches) * jnp.exp(log_brake)
        stride = step_size / _root(curvature)
        momentum = (1 - self.friction) * state.momentum + stride * gradient
        momentum += math.sqrt(self.friction * (2 - self.friction)) * state.next_noise
        position = state.position + stride * momentum
        # The momentum sums many of these, so only their variance matters, and a normal number
        # takes ten times as long. They are drawn a step ahead, as in pSGLD.
        noise = jax.random.uniform(key, gradient.shape, gradient.dtype, -(3**0.5), 3**0.5)
        chain = state.chain.record(position)
        moved = SGHMCState(position, momentum, curvature, direction, log_brake, noise, chain)
        return moved, problem.loss(log_density) | {"step_size": step_size}

    def posterior(self, problem: PosteriorProblem, state: SGHMCState) -> Posterior:
        return state.chain.posterior(problem)


def _batches(problem: PosteriorProblem) -> Array:
    """B: a minibatch's mean squared gradient, over the curvature."""
    excess = problem.batch_scale - 1
    return 1 + problem.temperature * excess * (excess > 0)


def _root(curvature: Array) -> Array:
    # The addend keeps XLA from its reciprocal square root, which can take ten times as long.
    return jnp.sqrt(curvature) + 1e-30

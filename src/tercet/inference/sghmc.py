"""Stochastic gradient Hamiltonian Monte Carlo (Chen, Fox and Guestrin, 2014)."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tercet.errors import require_level, require_positive
from tercet.inference.chain import Chain, require_schedule
from tercet.inference.posteriors import Posterior
from tercet.inference.problem import PosteriorProblem
from tercet.predictive.numerics import Array, Key
from tercet.training.batch import Batch
from tercet.training.loop import Metrics

_WARM_UP_STEPS = 200
_LONGEST_GRADIENT, _SPARE_DIMENSIONS = 3, 20
_BRAKE_RATE = 0.05
_TOLERATED_REVERSAL = 0.05


class State(NamedTuple):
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

        momentum = (1 - friction) momentum + h g / sqrt(H) + N(0, friction (2 - friction))
        position += h momentum / sqrt(H)

    Unlike the paper, we do not subtract that share from the injected noise. Shuffled epochs
    cancel most of it, and the subtraction would then make the posterior too narrow.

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

    burn_in: int | None = None
    thinning: int | None = None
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

    def init(self, problem: PosteriorProblem, key: Key) -> State:
        start, chain = problem.start, Chain.start(problem, self.burn_in, self.thinning)
        zeros, curvature = np.zeros_like(start), problem.curvature(start, key)
        return State(start, zeros, curvature, zeros, start.dtype.type(0), zeros, chain)

    def step(
        self, problem: PosteriorProblem, state: State, batch: Batch, key: Key
    ) -> tuple[State, Metrics]:
        log_density, gradient = jax.value_and_grad(problem.log_density)(state.position, batch)
        batches = 1 + problem.temperature * jnp.maximum(problem.batch_scale - 1, 0)
        direction = gradient * jax.lax.rsqrt(state.curvature)
        length = jnp.linalg.norm(direction) + 1e-20
        usual = jnp.sqrt(batches * (len(gradient) + _SPARE_DIMENSIONS))
        gradient *= jnp.minimum(_LONGEST_GRADIENT * usual / length, 1)
        direction /= length

        progress = state.chain.burn_in_progress
        rate = jnp.where(progress < 1, 1e-2, 1e-3)
        observed = gradient**2 / batches + problem.prior_curvature(state.position)
        curvature = state.curvature + rate * (observed - state.curvature)
        # The noise of an epoch's B batches adds up to zero, which alone makes a reversal of 1 / B.
        by_chance = (problem.batch_scale > 1) / problem.batch_scale
        agreement = direction @ state.direction + by_chance + _TOLERATED_REVERSAL
        log_brake = jnp.minimum(state.log_brake + _BRAKE_RATE * agreement, 0)

        heat = self.heat + (self.burn_in_heat - self.heat) * (1 + jnp.cos(jnp.pi * progress)) / 2
        heat *= jnp.minimum((state.chain.steps + 1) / _WARM_UP_STEPS, 1)
        step_size = jnp.sqrt(2 * self.friction * heat / batches) * jnp.exp(log_brake)
        stride = step_size * jax.lax.rsqrt(curvature)
        momentum = (1 - self.friction) * state.momentum + stride * gradient
        momentum += math.sqrt(self.friction * (2 - self.friction)) * state.next_noise
        position = state.position + stride * momentum
        # Drawn a step ahead, as in pSGLD and for the same reason.
        noise = jax.random.normal(key, gradient.shape, gradient.dtype)
        chain = state.chain.record(position)
        moved = State(position, momentum, curvature, direction, log_brake, noise, chain)
        return moved, problem.loss(log_density) | {"step_size": step_size}

    def posterior(self, problem: PosteriorProblem, state: State) -> Posterior:
        return state.chain.posterior(problem)

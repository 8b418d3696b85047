"""Microcanonical Langevin Monte Carlo (Robnik, De Luca, Silverstein and Seljak, 2023)."""

import math
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tercet.errors import TercetError, require_count, require_positive
from tercet.inference.chain import Chain, require_schedule
from tercet.inference.isokinetic import Dynamics, velocity_verlet
from tercet.inference.posteriors import Posterior
from tercet.inference.problem import PosteriorProblem
from tercet.networks.static import NOT_COMPILED
from tercet.predictive.numerics import Array, Key, numpy_generator
from tercet.training.batch import Batch
from tercet.training.loop import Metrics

_FIRST_STEP = 1e-2
_ADAPTATION_RATE = 0.02
# At that rate the step would take 250 steps to reach its length. So at a chain's start it grows
# faster while its squared energy error is under this share of the goal, as at half that length.
_STARTING_STEPS, _STARTING_RATE, _FAR_TOO_SHORT = 60, 0.15, 0.01
_STARTING_CURVATURE_STEPS = 10  # the first curvature, of 1, counts for so many steps' own
# A step whose squared energy error is this many times the goal has left the integrator's range.
_DIVERGENT = 1e3


class MCLMCState(NamedTuple):
    dynamics: Dynamics
    log_step: Array
    curvature: Array
    next_noise: Array
    chain: Chain


@dataclass(frozen=True)
class MCLMC:
    """A full-batch sampler that moves at constant speed and bends toward high density.

    The usual tuner starts from a step far too long for a warm-started network. Here the step starts
    short and is steered all along so that the energy error keeps the variance `energy_error` per
    dimension. A divergent step is undone, and counted in the `rejected` metric.

    A parameter's stride is its mean squared gradient to the power -1/4. On networks, whose weights
    act together, that predicts better than either equal strides or the usual power of -1/2.

    Args:
        full_batch_steps: Steps in an epoch, each on all the rows.
        burn_in: Steps to drop; by default the first half.
        thinning: Steps between draws; by default as many as leave `num_draws`.
        energy_error: Larger values take longer steps, at the price of a wider posterior.
    """

    full_batch_steps: int = 100
    burn_in: int | None = field(default=None, metadata=NOT_COMPILED)
    thinning: int | None = field(default=None, metadata=NOT_COMPILED)
    energy_error: float = 5e-4

    samples: ClassVar[bool] = True
    advice: ClassVar[str] = "Lower energy_error, and standardise the inputs and the targets"

    def __post_init__(self) -> None:
        require_count("full_batch_steps", self.full_batch_steps)
        require_positive("energy_error", self.energy_error)
        require_schedule(self.burn_in, self.thinning)

    def init(self, problem: PosteriorProblem, key: Key) -> MCLMCState:
        start = problem.start
        if len(start) < 2:
            raise TercetError("MCLMC needs at least two inferred parameters; use SGHMC for one")
        direction = numpy_generator(key).standard_normal(len(start)).astype(start.dtype)
        # The first step fills in the density and its gradient, which spares a compilation here.
        dynamics = Dynamics(
            start, direction / np.linalg.norm(direction), start.dtype.type(0), np.zeros_like(start)
        )
        chain = Chain.start(problem, self.burn_in, self.thinning)
        return MCLMCState(
            dynamics,
            start.dtype.type(math.log(_FIRST_STEP)),
            np.ones_like(start),
            np.zeros_like(start),
            chain,
        )

    def step(
        self, problem: PosteriorProblem, state: MCLMCState, batch: Batch, key: Key
    ) -> tuple[MCLMCState, Metrics]:
        before, size = state.dynamics, len(state.dynamics.position)
        step_size = jnp.exp(state.log_step)
        strides = 1 / jnp.sqrt(jnp.sqrt(1 + state.curvature))
        after, kinetic_change = velocity_verlet(
            lambda at: problem.log_density(at, batch), before, step_size, strides
        )
        energy_change = kinetic_change - after.logdensity + before.logdensity
        # Rounding alone makes this much error; chasing less would shrink the step to nothing.
        goal = size * self.energy_error + (8 * jnp.spacing(before.logdensity)) ** 2
        excess = jnp.where(state.chain.steps == 0, 0, energy_change**2 / goal)
        accepted = excess < _DIVERGENT
        undone = before._replace(momentum=-before.momentum)
        after = jax.tree.map(lambda new, old: jnp.where(accepted, new, old), after, undone)

        # The direction is forgotten over the width of a unit prior, or sooner if steps are short.
        memory = jnp.minimum(math.sqrt(size), 2 * size * step_size)
        spread = jnp.sqrt(jnp.expm1(2 * jnp.minimum(step_size / memory, 0.25)) / size)
        momentum = after.momentum + spread * state.next_noise
        after = after._replace(momentum=momentum / jnp.linalg.norm(momentum))

        # Adapting must die away, or the chain would hurry through its wider regions.
        rate = _ADAPTATION_RATE / (1 + jnp.maximum(state.chain.steps - state.chain.burn_in, 0) / 50)
        is_starting = state.chain.steps < _STARTING_STEPS
        share = jnp.where(
            is_starting, 1 / (state.chain.steps + _STARTING_CURVATURE_STEPS), rate / 10
        )
        curvature = state.curvature + share * (after.logdensity_grad**2 - state.curvature)
        log_step = state.log_step + rate * (1 - jnp.where(excess < 20, excess, 20))
        log_step += jnp.where(is_starting & (excess < _FAR_TOO_SHORT), _STARTING_RATE, 0)
        metrics = {"step_size": step_size, "rejected": 1.0 - accepted}
        # Drawn a step ahead, as in pSGLD and for the same reason.
        noise = jax.random.normal(key, (size,), step_size.dtype)
        chain = state.chain.record(after.position)
        return MCLMCState(after, log_step, curvature, noise, chain), problem.loss(
            after.logdensity
        ) | metrics

    def posterior(self, problem: PosteriorProblem, state: MCLMCState) -> Posterior:
        return state.chain.posterior(problem)

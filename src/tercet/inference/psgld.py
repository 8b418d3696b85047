"""Preconditioned stochastic gradient Langevin dynamics (Li, Chen, Carlson and Carin, 2016)."""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tercet.errors import TercetError, require_positive
from tercet.inference.chain import Chain, require_schedule
from tercet.inference.posteriors import Posterior
from tercet.inference.problem import PosteriorProblem
from tercet.networks.static import NOT_COMPILED
from tercet.predictive.numerics import Array, Key, numpy_generator
from tercet.training.batch import Batch
from tercet.training.loop import Metrics


class LangevinState(NamedTuple):
    position: Array
    squared_gradient: Array
    next_noise: Array
    chain: Chain


@dataclass(frozen=True)
class PreconditionedSGLD:
    """Langevin steps scaled as RMSprop scales them. With g the gradient of -log p:

        V = decay V + (1 - decay) g^2,   G = 1 / (stability + sqrt V)
        position += -(step_size / 2) G g + N(0, step_size G)

    As is usual, the paper's small correction for G's dependence on the position is left out. That
    widens the posterior when the chain takes about 1 / (1 - decay) steps or more to cross it.

    Args:
        burn_in: Batches to drop; by default the first half.
        thinning: Batches between draws; by default 1 if `burn_in` is given, and otherwise as many
            as leave `num_draws`.
    """

    step_size: float
    burn_in: int | None = field(default=None, metadata=NOT_COMPILED)
    thinning: int | None = field(default=None, metadata=NOT_COMPILED)
    decay: float = 0.99
    stability: float = 1e-5

    samples: ClassVar[bool] = True
    advice: ClassVar[str] = "Lower step_size"

    def __post_init__(self) -> None:
        require_positive("step_size", self.step_size)
        require_positive("stability", self.stability)
        require_schedule(self.burn_in, self.thinning)
        if not 0 <= self.decay < 1:
            raise TercetError(f"decay must be at least 0 and below 1; got {self.decay!r}")
        if self.thinning is None and self.burn_in is not None:
            object.__setattr__(self, "thinning", 1)

    def init(self, problem: PosteriorProblem, key: Key) -> LangevinState:
        start, chain = problem.start, Chain.start(problem, self.burn_in, self.thinning)
        noise = numpy_generator(key).standard_normal(len(start)).astype(start.dtype)
        return LangevinState(start, np.zeros_like(start), noise, chain)

    def step(
        self, problem: PosteriorProblem, state: LangevinState, batch: Batch, key: Key
    ) -> tuple[LangevinState, Metrics]:
        log_density, gradient = jax.value_and_grad(problem.log_density)(state.position, batch)
        squared = self.decay * state.squared_gradient + (1 - self.decay) * gradient**2
        size = self.step_size / (self.stability + jnp.sqrt(squared))
        position = state.position + size / 2 * gradient + jnp.sqrt(size) * state.next_noise
        # Drawn a step ahead: fused into the move, it is not vectorised and triples a CPU's step.
        noise = jax.random.normal(key, position.shape, position.dtype)
        chain = state.chain.record(position)
        return LangevinState(position, squared, noise, chain), problem.loss(log_density)

    def posterior(self, problem: PosteriorProblem, state: LangevinState) -> Posterior:
        return state.chain.posterior(problem)

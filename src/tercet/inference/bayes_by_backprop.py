"""Mean-field variational inference (Blundell, Cornebise, Kavukcuoglu and Wierstra, 2015)."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from tercet.errors import require_positive
from tercet.inference.posteriors import GaussianPosterior, Posterior
from tercet.inference.problem import PosteriorProblem
from tercet.predictive.numerics import Array, Key
from tercet.training.batch import Batch
from tercet.training.loop import Metrics

# The rate falls so that the optimiser's own jitter ends up well below the posterior's spread.
SETTLING_ADAM = optax.adam(lambda step: 1e-2 / (1 + step / 100) + 1e-4)


class MeanFieldState(NamedTuple):
    loc: Array
    log_scale: Array
    optimizer: Any


@dataclass(frozen=True)
class BayesByBackprop:
    """Fits an independent Gaussian q to each parameter, by maximising

        E_q[log prior + temperature * log likelihood] + entropy(q).

    Args:
        optimizer: An Optax transformation. The default is Adam, from a rate of 0.01 downwards.
        initial_std: The starting sd of every parameter. By default each starts at the inverse
            square root of its curvature, which for a linear model is already the optimum.
    """

    optimizer: optax.GradientTransformation = field(default=SETTLING_ADAM, repr=False)
    initial_std: float | None = None

    early_stopping: ClassVar[bool] = True
    advice: ClassVar[str] = "Lower the optimizer's learning rate or initial_std"

    def __post_init__(self) -> None:
        if self.initial_std is not None:
            require_positive("initial_std", self.initial_std)

    def init(self, problem: PosteriorProblem, key: Key) -> MeanFieldState:
        loc = problem.start
        if self.initial_std is None:
            # A parameter with no curvature yet may gain some as the others move, so start small.
            log_scale = np.minimum(-np.log(problem.curvature(loc, key)) / 2, 0)
        else:
            log_scale = np.full_like(loc, np.log(self.initial_std))
        return MeanFieldState(loc, log_scale, self.optimizer.init((loc, log_scale)))

    def step(
        self, problem: PosteriorProblem, state: MeanFieldState, batch: Batch, key: Key
    ) -> tuple[MeanFieldState, Metrics]:
        offset = jnp.exp(state.log_scale) * jax.random.normal(key, state.loc.shape, state.loc.dtype)
        log_density, gradient = jax.value_and_grad(problem.log_density)(state.loc + offset, batch)
        # The chain rule through loc + offset; the entropy adds 1 to each log scale's gradient.
        descent = (-gradient, -gradient * offset - 1)
        updates, optimizer = self.optimizer.update(descent, state.optimizer, state[:2])
        loc, log_scale = optax.apply_updates(state[:2], updates)
        bound = log_density + state.log_scale.sum()
        return MeanFieldState(loc, log_scale, optimizer), problem.loss(bound)

    def posterior(self, problem: PosteriorProblem, state: MeanFieldState) -> Posterior:
        scale = np.exp(np.asarray(state.log_scale))
        return GaussianPosterior(problem.family, np.array(state.loc), scale)

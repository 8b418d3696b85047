"""Monte Carlo dropout (Gal and Ghahramani, 2016)."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
import optax

from tercet.errors import TercetError
from tercet.inference.posteriors import DropoutPosterior, Posterior
from tercet.inference.problem import PosteriorProblem
from tercet.predictive.numerics import Array, Key
from tercet.training.batch import Batch
from tercet.training.loop import Metrics

_ADAM = optax.adam(1e-3)


class DropoutState(NamedTuple):
    position: Array
    optimizer: Any


@dataclass(frozen=True)
class MCDropout:
    """Maximises the posterior density with dropout on. A draw is one dropout mask.

    The spread comes from the dropout rate, so more data does not shrink it as it should.
    """

    optimizer: optax.GradientTransformation = field(default=_ADAM, repr=False)

    early_stopping: ClassVar[bool] = True
    advice: ClassVar[str] = "Lower the optimizer's learning rate"

    def init(self, problem: PosteriorProblem, key: Key) -> DropoutState:
        if not any(problem.family.dropout_rates):
            raise TercetError(
                "MCDropout needs an nnx.Dropout layer with a rate above zero, or every draw is the "
                "same; add one to the mean model, or pass such a copy of it as model="
            )
        return DropoutState(problem.start, self.optimizer.init(problem.start))

    def step(
        self, problem: PosteriorProblem, state: DropoutState, batch: Batch, key: Key
    ) -> tuple[DropoutState, Metrics]:
        def objective(position: Array) -> Array:
            return -problem.log_prior(position) - problem.log_likelihood(position, batch, key)

        loss, gradient = jax.value_and_grad(objective)(state.position)
        updates, optimizer = self.optimizer.update(gradient, state.optimizer, state.position)
        position = optax.apply_updates(state.position, updates)
        return DropoutState(position, optimizer), problem.loss(-loss)

    def posterior(self, problem: PosteriorProblem, state: DropoutState) -> Posterior:
        return DropoutPosterior(problem.family, np.array(state.position))

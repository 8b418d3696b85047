"""The linearised Laplace approximation (MacKay, 1992; Immer, Korzepa and Bauer, 2021)."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tercet.errors import TercetError, require_choice
from tercet.inference.posteriors import GaussianPosterior, Posterior
from tercet.inference.priors import IsotropicGaussianPrior
from tercet.inference.problem import PosteriorProblem
from tercet.networks.compiling import compiled
from tercet.predictive.numerics import Array, Key
from tercet.training.batch import Batch
from tercet.training.loop import Metrics

MAX_FULL_PARAMETERS = 8192
_AUTO_FULL_PARAMETERS = 3000
_PRECISIONS = np.logspace(-8, 6, 281)


class State(NamedTuple):
    anchor: Array
    gradient: Array
    information: Array
    steps: Array


@dataclass(frozen=True)
class Laplace:
    """The Gaussian posterior of the network linearised at the warm start.

    With J the Jacobian of the outputs and W their Fisher information, the precision is J'WJ plus
    the prior's. One epoch gathers it; further epochs only repeat the work. With the full structure
    the centre takes the linearised model's Newton step, so the warm start need not be a mode.

    Args:
        structure: `"full"` keeps a d-by-d matrix, `"diagonal"` a vector; `"auto"` is full up to
            3,000 parameters.
        tune_prior: Replace an `IsotropicGaussianPrior`'s precision by the one that maximises the
            marginal likelihood. Any other prior is used as given.
    """

    structure: str = "auto"
    tune_prior: bool = True

    advice: ClassVar[str] = "Train the mean for longer, or infer a subnetwork"

    def __post_init__(self) -> None:
        require_choice("structure", self.structure, ("auto", "full", "diagonal"))

    def init(self, problem: PosteriorProblem, key: Key) -> State:
        anchor = problem.start
        size = len(anchor)
        full = self.structure == "full" or (
            self.structure == "auto" and size <= _AUTO_FULL_PARAMETERS
        )
        if full and size > MAX_FULL_PARAMETERS:
            raise TercetError(
                f"a full Laplace covariance takes up to {MAX_FULL_PARAMETERS:,} parameters; got "
                f"{size:,}. Use structure='diagonal' or inferred_subnetwork"
            )
        information = np.zeros((size, size) if full else size, anchor.dtype)
        return State(anchor, np.zeros_like(anchor), information, np.int32(0))

    def step(
        self, problem: PosteriorProblem, state: State, batch: Batch, key: Key
    ) -> tuple[State, Metrics]:
        def whitened_jacobian(row: Batch) -> Array:
            row = jax.tree.map(lambda array: array[None], row)
            information = problem.information(problem.outputs(state.anchor, row), row)

            def outputs(position: Array) -> Array:
                # A fixed variance is None here, and so has no row in the Jacobian.
                moved = problem.family.outputs(position, row.inputs)
                pairs: Any = zip(information, moved, strict=True)
                return jnp.concatenate(
                    [
                        (jnp.sqrt(each) * output).ravel()
                        for each, output in pairs
                        if output is not None
                    ]
                )

            return jax.jacrev(outputs)(state.anchor)

        jacobian = jax.vmap(whitened_jacobian)(batch).reshape(-1, len(state.anchor))
        if state.information.ndim == 2:
            information = jnp.matmul(jacobian.T, jacobian, precision="highest")
        else:
            information = (jacobian**2).sum(axis=0)
        information *= problem.temperature * problem.batch_scale
        value, gradient = jax.value_and_grad(problem.log_likelihood)(state.anchor, batch)
        totals = (state.gradient + gradient, state.information + information, state.steps + 1)
        return State(state.anchor, *totals), problem.loss(value)

    def posterior(self, problem: PosteriorProblem, state: State) -> Posterior:
        anchor, steps = np.array(state.anchor), max(1, int(state.steps))
        gradient = np.asarray(state.gradient, np.float64) / steps
        information = np.asarray(state.information, np.float64) / steps
        full = information.ndim == 2
        if self.tune_prior and isinstance(problem.prior.value, IsotropicGaussianPrior):
            values, axes = np.linalg.eigh(information) if full else (information, None)
            values = np.maximum(values, 0)
            pull = values * anchor if axes is None else axes.T @ (gradient + information @ anchor)
            precision = _most_evident_precision(values, pull)
            values, gradient = values + precision, gradient - precision * anchor
        else:
            expansion = _expand_prior(problem, anchor, full)
            prior_gradient, prior_information = (np.asarray(part, float) for part in expansion)
            gradient, information = gradient + prior_gradient, information + prior_information
            values, axes = np.linalg.eigh(information) if full else (information, None)
            # Rounding can push an eigenvalue below the prior's own; an improper prior has none.
            least = np.diagonal(prior_information).min() if full else 0
            values = np.maximum(values, max(least * 1e-2, 1e-8))
        if axes is None:
            loc, scale = anchor, values**-0.5
        else:
            loc, scale = anchor + axes @ (axes.T @ gradient / values), axes / np.sqrt(values)
        return GaussianPosterior(
            problem.family, loc.astype(anchor.dtype), scale.astype(anchor.dtype), anchor
        )


def _most_evident_precision(values: np.ndarray, pull: np.ndarray) -> float:
    """Maximise the linearised model's evidence, given J'WJ's eigenvalues and J'Wy on its axes."""
    # Axes below float32's resolution of the largest one hold rounding error only.
    resolved = values > 1e-7 * values.max()
    values, pull = values[resolved], pull[resolved]
    evidence = [
        np.sum(pull**2 / (values + precision) - np.log1p(values / precision))
        for precision in _PRECISIONS
    ]
    return float(_PRECISIONS[np.argmax(evidence)])


@partial(compiled, static_argnames="full")
def _expand_prior(problem: PosteriorProblem, at: Array, full: bool) -> tuple[Array, Array]:
    information = -jax.hessian(problem.log_prior)(at) if full else problem.prior_curvature(at)
    return jax.grad(problem.log_prior)(at), information

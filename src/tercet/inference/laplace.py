"""The linearised Laplace approximation (MacKay, 1992; Immer, Korzepa and Bauer, 2021)."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tercet.errors import TercetError, require_choice
from tercet.inference.posteriors import GaussianPosterior, LowRankPosterior, Posterior
from tercet.inference.priors import DefaultPrior
from tercet.inference.problem import PosteriorProblem
from tercet.networks.compiling import compiled
from tercet.predictive.numerics import Array, Key, numpy_generator
from tercet.training.batch import Batch
from tercet.training.loop import Metrics

MAX_FULL_PARAMETERS = 8192
_AUTO_FULL_PARAMETERS = 3000
# The low-rank structure keeps this many directions, or as many as fit in so many numbers.
_RANK, _LEAST_RANK, _SKETCH_NUMBERS = 1024, 16, 2**25
# Axes below float32's resolution of the largest one hold rounding error only.
_RESOLUTION = 1e-7
_PRECISIONS = np.logspace(-8, 6, 281)


class LaplaceState(NamedTuple):
    """`information` sums J'WJ or its diagonal; a `sketch` sums J'WJ times the random `probes`."""

    anchor: Array
    gradient: Array
    information: Array
    steps: Array
    probes: Array | None = None
    sketch: Array | None = None


@dataclass(frozen=True)
class Laplace:
    """The Gaussian posterior of the network linearised at the warm start.

    With J the Jacobian of the outputs and W their Fisher information, the precision is J'WJ plus
    the prior's. One epoch gathers it; further epochs only repeat the work. With the full structure
    the centre takes the linearised model's Newton step, so the warm start need not be a mode.

    Args:
        structure: `"full"` keeps a d-by-d matrix and `"diagonal"` a vector. `"low_rank"` keeps up
            to 1,024 directions, by a Nyström sketch, and the diagonal of the rest. `"auto"` is
            full up to 3,000 parameters, and of low rank above that.
        tune_prior: Scale the stage's default prior to maximise the marginal likelihood. A prior
            that you give is always used as it is.
    """

    structure: str = "auto"
    tune_prior: bool = True

    advice: ClassVar[str] = "Train the mean for longer, or infer a subnetwork"

    def __post_init__(self) -> None:
        require_choice("structure", self.structure, ("auto", "full", "low_rank", "diagonal"))

    def init(self, problem: PosteriorProblem, key: Key) -> LaplaceState:
        anchor = problem.start
        size = len(anchor)
        full = self.structure == "full" or (
            self.structure == "auto" and size <= _AUTO_FULL_PARAMETERS
        )
        if full and size > MAX_FULL_PARAMETERS:
            raise TercetError(
                f"a full Laplace covariance takes up to {MAX_FULL_PARAMETERS:,} parameters; got "
                f"{size:,}. Use structure='low_rank' or inferred_subnetwork"
            )
        information = np.zeros((size, size) if full else size, anchor.dtype)
        state = LaplaceState(anchor, np.zeros_like(anchor), information, np.int32(0))
        if self.structure == "low_rank" or (
            self.structure == "auto" and not full and problem.safeguard
        ):
            rank = min(size, int(np.clip(_SKETCH_NUMBERS // size, _LEAST_RANK, _RANK)))
            probes = numpy_generator(key).standard_normal((size, rank), anchor.dtype)
            return state._replace(probes=probes, sketch=np.zeros_like(probes))
        return state

    def step(
        self, problem: PosteriorProblem, state: LaplaceState, batch: Batch, key: Key
    ) -> tuple[LaplaceState, Metrics]:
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
        product = partial(jnp.matmul, precision="highest")
        scale, sketch = problem.temperature * problem.batch_scale, state.sketch
        if state.information.ndim == 2:
            information = product(jacobian.T, jacobian)
        else:
            information = (jacobian**2).sum(axis=0)
        if sketch is not None and state.probes is not None:
            sketch += scale * product(jacobian.T, product(jacobian, state.probes))
        value, gradient = jax.value_and_grad(problem.log_likelihood)(state.anchor, batch)
        totals = (state.gradient + gradient, state.information + scale * information)
        moved = LaplaceState(state.anchor, *totals, state.steps + 1, state.probes, sketch)
        return moved, problem.loss(value)

    def posterior(self, problem: PosteriorProblem, state: LaplaceState) -> Posterior:
        anchor, steps = np.array(state.anchor), max(1, int(state.steps))
        gradient = np.asarray(state.gradient, np.float64) / steps
        information = np.asarray(state.information, np.float64) / steps
        tunes = self.tune_prior and isinstance(problem.prior.value, DefaultPrior)
        if state.sketch is not None:
            root = _nystrom_root(np.asarray(state.sketch, float) / steps, np.asarray(state.probes))
            return _low_rank(problem, anchor, gradient, information, root, tunes)
        loc, scale = _dense(problem, anchor, gradient, information, tunes)
        return GaussianPosterior(
            problem.family, loc.astype(anchor.dtype), scale.astype(anchor.dtype), anchor
        )


def _dense(
    problem: PosteriorProblem, anchor: Array, gradient: Array, information: Array, tunes: bool
) -> tuple[Array, Array]:
    """The centre and the scale, for a full or a diagonal `information`."""
    full, sd = information.ndim == 2, np.ones(len(anchor))
    if tunes:
        # In units of each parameter's prior sd, the prior is isotropic.
        sd = _default_sd(problem, anchor)
        information = information * (np.outer(sd, sd) if full else sd**2)
        at, gradient = anchor / sd, gradient * sd
        values, axes = np.linalg.eigh(information) if full else (information, None)
        values = np.maximum(values, 0)
        pull = values * at if axes is None else axes.T @ (gradient + information @ at)
        precision = _most_evident_precision(values, pull)
        values, gradient = values + precision, gradient - precision * at
    else:
        expansion = _expand_prior(problem, anchor, full)
        prior_gradient, prior_information = (np.asarray(part, float) for part in expansion)
        gradient, information = gradient + prior_gradient, information + prior_information
        values, axes = np.linalg.eigh(information) if full else (information, None)
        # Rounding can push an eigenvalue below the prior's own; an improper prior has none.
        least = np.diagonal(prior_information).min() if full else 0
        values = np.maximum(values, max(least * 1e-2, 1e-8))
    if axes is None:
        return anchor, sd * values**-0.5
    # The symmetric root: the axes' signs are arbitrary, and must not decide what a key draws.
    root = axes / np.sqrt(values) @ axes.T
    return anchor + sd * (axes @ (axes.T @ gradient / values)), sd[:, None] * root


def _low_rank(
    problem: PosteriorProblem,
    anchor: Array,
    gradient: Array,
    diagonal: Array,
    root: Array,
    tunes: bool,
) -> Posterior:
    """The posterior for J'WJ = root root' + the rest of its `diagonal`."""
    rest = np.maximum(diagonal - (root**2).sum(axis=1), 0)
    if tunes:
        sd = _default_sd(problem, anchor)
        axes, values = _principal_axes(sd[:, None] * root)
        pull = axes.T @ (sd * gradient) + values * (axes.T @ (anchor / sd))
        precision = _most_evident_precision(values, pull) / sd**2
        gradient = gradient - precision * anchor
    else:
        slope, precision = (np.asarray(a, float) for a in _expand_prior(problem, anchor, False))
        gradient = gradient + slope
    scale = (precision + rest) ** -0.5
    axes, values = _principal_axes(scale[:, None] * root)
    loc = anchor
    # Newton's step overshoots unless the curvature that the sketch missed is below the prior's.
    if np.sum(rest / precision) < 1:
        pull = scale * gradient
        loc = anchor + scale * (pull - axes @ (values / (1 + values) * (axes.T @ pull)))
    arrays = (loc, scale, axes, 1 - (1 + values) ** -0.5, anchor)
    return LowRankPosterior(problem.family, *(array.astype(anchor.dtype) for array in arrays))


def _nystrom_root(sketch: Array, probes: Array) -> Array:
    """R such that R R' = Y pinv(P'Y) Y', which approximates a matrix H from Y = H P."""
    core = probes.T @ sketch
    values, axes = np.linalg.eigh((core + core.T) / 2)
    resolved = values > _RESOLUTION * values.max()
    return sketch @ (axes[:, resolved] / np.sqrt(values[resolved]))


def _principal_axes(root: Array) -> tuple[Array, Array]:
    """The eigenvectors and the eigenvalues of root root', from the smaller matrix root' root."""
    values, axes = np.linalg.eigh(root.T @ root)
    resolved = values > _RESOLUTION**2 * values.max(initial=0)
    return root @ (axes[:, resolved] / np.sqrt(values[resolved])), values[resolved]


def _default_sd(problem: PosteriorProblem, anchor: Array) -> Array:
    if not problem.family.adapts(problem.prior.value):
        return np.ones(len(anchor))
    return np.asarray(_expand_prior(problem, anchor, False)[1], float) ** -0.5


def _most_evident_precision(values: np.ndarray, pull: np.ndarray) -> float:
    """Maximise the linearised model's evidence, given J'WJ's eigenvalues and J'Wy on its axes."""
    resolved = values > _RESOLUTION * values.max(initial=0)
    values, pull = values[resolved], pull[resolved]
    evidence = [
        np.sum(pull**2 / (values + precision) - np.log1p(values / precision))
        for precision in _PRECISIONS
    ]
    return float(_PRECISIONS[np.argmax(evidence)])


@partial(compiled, static_argnames="full")
def _expand_prior(problem: PosteriorProblem, at: Array, full: bool) -> tuple[Array, Array]:
    if not full:
        information = problem.prior_curvature(at)
    elif problem.family.adapts(problem.prior.value):  # its own Hessian is not positive
        information = jnp.diag(problem.prior_curvature(at))
    else:
        information = -jax.hessian(problem.log_prior)(at)
    return jax.grad(problem.log_prior)(at), information

"""Variational EM for any model of independent groups."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from tercet.errors import TercetError, require_choice, require_count
from tercet.latent.variational import group_data
from tercet.latent.variational.criterion import Criterion, LatentModel
from tercet.latent.variational.fit import Method, Reporting, VariationalFit, announced
from tercet.latent.variational.maximise import maximise
from tercet.latent.variational.profile import Profile
from tercet.latent.variational.terms import GaussianFactor, ParameterLayout
from tercet.predictive.numerics import Array

MAX_PARAMETERS = 200
_MAX_HESSIAN_ENTRIES = 10**8
_MAX_NODES = 10**5


def require_room(groups: int, parameters: int) -> None:
    """Refuse sizes at which the groups' Hessians do not fit in memory."""
    most = min(MAX_PARAMETERS, math.isqrt(_MAX_HESSIAN_ENTRIES // groups))
    if parameters > most:
        raise TercetError(f"{groups:,} groups allow at most {most} parameters; got {parameters}")


class VariationalEM:
    """Estimate the parameters that independent groups share, each group with its own latent `z`.

    Maximises the sum over groups of E_q[log p(group, z) - log q(z)], with a Gaussian q for each
    group, in float64. Write the functions for one group, in JAX.

    Args:
        log_joint: `log_joint(params, z, group)`, the log density of the group and its `z`, which
            ranges over the real numbers.
        start: starting values by name, numbers or arrays. `params` is a dict like it.
        positive: the names of parameters that must stay above zero.
        latent_shape: the shape of one group's `z`.
        log_row: `log_row(params, z, row)`, added to `log_joint` for each row of `Grouped` data.
            The fast way to fit groups of many sizes.
        simulate: `simulate(rng, params, data)`, for the consistency test. It gets a NumPy
            generator and many groups, and returns them with new latents and outcomes drawn.
        mean_field: make the elements of `z` independent under q.
        nodes: Gauss-Hermite nodes per element of `z`; 2 are exact for a Gaussian model. By default
            32, 12, 7 and 5 for one to four elements, and beyond that 1,024 Sobol points in all.
        elbo: `elbo(params, psi, group)`, your own bound in place of the Gaussian one, with `psi`
            an unconstrained vector. `log_joint` is then needed only for `one_step`.
        psi_start: where every group's `psi` starts, with `elbo`.
        max_iterations: the most Newton steps to take on the shared parameters.

    >>> from jax.scipy.stats import norm
    >>> def log_joint(params, z, x):
    ...     return norm.logpdf(z, params["mu"], params["w"] ** 0.5) + norm.logpdf(x, z)
    >>> model = VariationalEM(log_joint, {"mu": 0.0, "w": 1.0}, positive=["w"])
    >>> fit = model.fit(np.tile([-2.0, 1.0, 1.0, 1.0, 1.0, 4.0], 2))
    >>> fit.params.round(3).to_dict(), fit.bse.round(3).to_dict()
    ({'mu': 1.0, 'w': 2.0}, {'mu': 0.5, 'w': 1.225})
    """

    def __init__(
        self,
        log_joint: Callable[..., Array] | None,
        start: Mapping[str, Any],
        *,
        positive: Iterable[str] = (),
        latent_shape: int | tuple[int, ...] = (),
        log_row: Callable[..., Array] | None = None,
        simulate: Callable[..., Any] | None = None,
        mean_field: bool = False,
        nodes: int | None = None,
        elbo: Callable[..., Array] | None = None,
        psi_start: Any = None,
        max_iterations: int = 100,
    ) -> None:
        if log_joint is None and elbo is None:
            raise TercetError("pass log_joint, or your own elbo; got neither")
        if (elbo is None) != (psi_start is None):
            raise TercetError("elbo and psi_start go together; got only one of them")
        if elbo is not None and log_row is not None:
            raise TercetError("elbo covers a whole group, so it cannot be combined with log_row")
        require_count("max_iterations", max_iterations)
        layout = _layout(start, [positive] if isinstance(positive, str) else list(positive))
        factor = _factor(latent_shape, mean_field, nodes)
        psi = None if psi_start is None else np.ravel(psi_start).astype(float)
        self._model = LatentModel(layout, factor, log_joint, log_row, elbo, psi, simulate)
        self._theta, self._max_iterations = layout.pack(start), max_iterations

    def fit(self, units: Any) -> VariationalFit:
        """Fit the model.

        Args:
            units: an array, a DataFrame or a dict of arrays, with one group per entry of the first
                axis; a list of groups of any shapes, compiled once per shape; or `Grouped` rows.
        """
        criterion, layout = self.criterion(units), self._model.layout
        reporting = Reporting(np.array(layout.names()), layout.logged())
        if criterion.count <= len(self._theta):
            raise TercetError(
                f"standard errors need more groups than parameters; got {criterion.count} groups "
                f"for {len(self._theta)} parameters"
            )
        at, free = self.solve(criterion, reporting.names)
        return announced(VariationalFit(criterion, at, free, reporting, Method.VARIATIONAL))

    def criterion(self, data: Any) -> Criterion:
        """This model bound to `data`, for a client that reports the result in its own way."""
        if isinstance(data, group_data.Grouped) != (self._model.log_row is not None):
            raise TercetError("log_row and Grouped data go together; got only one of them")
        data = group_data.checked(data)
        require_room(max(group_data.count(data), 1), len(self._theta))
        return Criterion(self._model, data)

    def solve(
        self, criterion: Criterion, names: Array, roots: Array = np.False_
    ) -> tuple[Profile, Array]:
        """The raw optimum, as `maximise` gives it. Errors call the parameters by `names`."""
        return maximise(criterion, self._theta, names, self._max_iterations, roots)


def _layout(start: Mapping[str, Any], positive: list[str]) -> ParameterLayout:
    if not isinstance(start, Mapping) or not start:
        raise TercetError(f"start must be a dict of starting values by name; got {start!r}")
    for name in positive:
        require_choice("each name in positive", name, start)
    for name, value in start.items():
        numbers, least = np.asarray(value), 0 if name in positive else -np.inf
        if numbers.dtype.kind not in "iuf" or not np.all((numbers > least) & (numbers < np.inf)):
            allowed = "positive, finite" if name in positive else "finite"
            raise TercetError(f"start[{name!r}] must hold {allowed} numbers; got {value!r}")
    return ParameterLayout(
        tuple((name, np.shape(start[name])) for name in start), frozenset(positive)
    )


def _factor(shape: int | tuple[int, ...], mean_field: bool, nodes: int | None) -> GaussianFactor:
    shape = tuple(shape) if isinstance(shape, Iterable) else (shape,)
    for length in shape:
        require_count("each length in latent_shape", length)
    if nodes is not None:
        require_count("nodes", nodes, least=2)
        if nodes > 200 or nodes ** math.prod(shape) > _MAX_NODES:
            raise TercetError(
                f"nodes must be at most 200, and make a grid of at most {_MAX_NODES:,} points; "
                f"got {nodes} for each of {math.prod(shape)} latent variables"
            )
    return GaussianFactor(shape, mean_field, nodes)

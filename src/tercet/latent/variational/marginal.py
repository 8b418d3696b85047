"""The true log likelihood's derivatives, with each group's latent variable integrated out.

The quadrature nodes follow the group's best Gaussian q. With posterior weights on the nodes and
l = log p(x, z), the score is E[dl] and the Hessian is E[d2l] + Cov[dl].
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from tercet.errors import TercetError
from tercet.latent.variational.criterion import Criterion
from tercet.latent.variational.profile import Profile, best_psi
from tercet.predictive.numerics import Array


def _node_slopes(term: Any, theta: Array, psi: Array, data: Any) -> tuple[Array, ...]:
    return term.at_nodes(theta, psi, data), jax.jacfwd(term.at_nodes)(theta, psi, data)


def _mean_hessian(term: Any, theta: Array, local: Any, data: Any) -> tuple[Array, ...]:
    psi, weights = local
    return (jax.hessian(lambda at: jnp.sum(weights * term.at_nodes(at, psi, data)))(theta),)


class Marginal:
    """The log likelihood `value` and its `scores` `(n, p)`, at the `theta` of a profile."""

    def __init__(self, criterion: Criterion, at: Profile) -> None:
        model, psi = criterion.model, at.psi
        if model.log_joint is None:
            raise TercetError("one_step needs the true likelihood: pass log_joint as well as elbo")
        # Two nodes suffice for a Gaussian model's bound, but Cov[dl] is of fourth degree in z.
        per_axis = None if model.factor.per_axis == 2 else model.factor.per_axis
        factor = dataclasses.replace(model.factor, mean_field=False, per_axis=per_axis)
        if model.elbo is not None or factor != model.factor:
            criterion = Criterion(
                dataclasses.replace(model, elbo=None, factor=factor), criterion.data
            )
            psi = best_psi(criterion, at.theta)
        nodes, node_weights = factor.quadrature()
        log_joint, slopes = criterion.totals(_node_slopes, at.theta, psi)
        minus_log_q = factor.entropy(psi)[:, None] + (nodes**2 - 1).sum(axis=1) / 2
        log_weights = log_joint + minus_log_q + np.log(node_weights)
        weights = scipy.special.softmax(log_weights, axis=1)
        self.value = scipy.special.logsumexp(log_weights, axis=1).sum()
        self.scores = np.einsum("nk,nkp->np", weights, slopes)
        self._criterion, self._theta, self._psi = criterion, at.theta, psi
        self._weights, self._slopes = weights, slopes

    def hessians(self) -> Array:
        """Each group's Hessian, `(n, p, p)`."""
        (mean,) = self._criterion.totals(_mean_hessian, self._theta, (self._psi, self._weights))
        centred = self._slopes - self.scores[:, None, :]
        return mean + (centred * self._weights[:, :, None]).mT @ centred


def exact_profile(criterion: Criterion, at: Profile) -> Profile:
    """`at`, with the true log likelihood and its derivatives in place of the criterion's."""
    exact = Marginal(criterion, at)
    return dataclasses.replace(
        at, value=exact.value, scores=exact.scores, hessians=exact.hessians()
    )

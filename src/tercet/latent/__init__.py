"""Latent-variable models by variational EM, with standard errors for the shared parameters.

Each group's variational parameters psi are maximised out. Its gradient g in the shared parameters
theta is then the ELBO's, but its Hessian is H = v_tt - v_tp inv(v_pp) v_pt. Standard errors come
from the sandwich inv(sum H) (sum g g') inv(sum H), which survives a wrong model or family.

With few groups the sandwich is too small. So intervals and p-values use Kauermann and Carroll's
leverage correction, and Student's t on Bell and McCaffrey's degrees of freedom. For a mean or a
paired difference in balanced groups, that is the usual t interval.

A variance that is estimated at zero, a slope with no scatter, and a coefficient that one group
decides alone each give a `FitWarning`. Collinearity, separation and parameters that the data do
not identify give an error that names them; a network's weights are among those. The number of
groups times the square of the number of parameters may be at most 10^8.
"""

from tercet.latent.effects.counts import BinomialLogitNormal, PoissonLogNormal
from tercet.latent.effects.fit import RandomEffectsFit
from tercet.latent.effects.model import RandomEffects
from tercet.latent.variational.consistency import ConsistencyTest
from tercet.latent.variational.em import VariationalEM
from tercet.latent.variational.fit import FitWarning, VariationalFit
from tercet.latent.variational.group_data import Grouped

__all__ = [
    "BinomialLogitNormal",
    "ConsistencyTest",
    "FitWarning",
    "Grouped",
    "PoissonLogNormal",
    "RandomEffects",
    "RandomEffectsFit",
    "VariationalEM",
    "VariationalFit",
]

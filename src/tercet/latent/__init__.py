"""Latent-variable models by variational EM, with standard errors for the shared parameters."""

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

"""Latent-variable models by variational EM, with standard errors for the shared parameters."""

from tercet.latent.consistency import ConsistencyTest
from tercet.latent.counts import BinomialLogitNormal, PoissonLogNormal
from tercet.latent.effects import RandomEffects
from tercet.latent.effects_fit import RandomEffectsFit
from tercet.latent.em import VariationalEM
from tercet.latent.fit import FitWarning, VariationalFit
from tercet.latent.units import Grouped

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

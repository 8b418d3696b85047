"""What a fitted model learnt: effects, contributions and Sobol indices, each with its band."""

from tercet.explain.effects import effect
from tercet.explain.prior_mean import with_formula
from tercet.explain.shapley import contribution_bands, contributions
from tercet.explain.sobol import sensitivity

__all__ = ["contribution_bands", "contributions", "effect", "sensitivity", "with_formula"]

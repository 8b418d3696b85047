"""Predictive distributions: what every layer hands upward. Importing them does not import JAX."""

from tercet.predictive.base import Predictive, require_same_shape
from tercet.predictive.draws import DrawMixture, PosteriorPredictive
from tercet.predictive.gamma import Gamma
from tercet.predictive.gaussian import Gaussian, MomentMatched
from tercet.predictive.mixture import Mixture
from tercet.predictive.recorded import Recorded
from tercet.predictive.recording import Recording
from tercet.predictive.student import StudentT

__all__ = [
    "DrawMixture",
    "Gamma",
    "Gaussian",
    "Mixture",
    "MomentMatched",
    "PosteriorPredictive",
    "Predictive",
    "Recorded",
    "Recording",
    "StudentT",
    "require_same_shape",
]

"""Predictive distributions: what every layer hands upward."""

from tercet.predictive.base import Predictive, require_same_shape
from tercet.predictive.gamma import Gamma
from tercet.predictive.gaussian import Gaussian, MomentMatched
from tercet.predictive.lognormal import LogNormal, LogPosteriorPredictive
from tercet.predictive.mixture import PosteriorPredictive

__all__ = [
    "Gamma",
    "Gaussian",
    "LogNormal",
    "LogPosteriorPredictive",
    "MomentMatched",
    "PosteriorPredictive",
    "Predictive",
    "require_same_shape",
]

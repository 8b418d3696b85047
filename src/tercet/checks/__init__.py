"""Checks of a predictive against data, and of an inference method against its own model."""

from tercet.checks.distance import total_variation
from tercet.checks.importance import log_importance_ratios
from tercet.checks.own_networks import sbc_regressor
from tercet.checks.parameter_intervals import CoverageMatch, coarsened_temperature, match_coverage
from tercet.checks.pit import Calibration, calibration
from tercet.checks.replication import PredictiveCheck, predictive_check
from tercet.checks.simulation import SBC, sbc
from tercet.checks.temperature import TemperatureSweep, compare_temperatures, temperature_sweep
from tercet.checks.variational import PSIS, VSBC, psis, vsbc

__all__ = [
    "PSIS",
    "SBC",
    "VSBC",
    "Calibration",
    "CoverageMatch",
    "PredictiveCheck",
    "TemperatureSweep",
    "calibration",
    "coarsened_temperature",
    "compare_temperatures",
    "log_importance_ratios",
    "match_coverage",
    "predictive_check",
    "psis",
    "sbc",
    "sbc_regressor",
    "temperature_sweep",
    "total_variation",
    "vsbc",
]

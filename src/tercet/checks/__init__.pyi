from .alarms import Alarm
from .cross_validation import CrossValidation, cross_validate
from .distance import total_variation
from .estimator_sbc import sbc_regressor
from .evaluation import evaluate
from .importance import log_importance_ratios
from .monitoring import Monitoring, monitor
from .network_sbc import sbc_network
from .parameter_intervals import CoverageMatch, coarsened_temperature, match_coverage
from .pit import Calibration, calibration
from .replication import PredictiveCheck, predictive_check
from .simulation import SBC, sbc
from .sweeping import temperature_sweep
from .temperature import TemperatureSweep, compare_temperatures
from .variational import PSIS, VSBC, psis, vsbc

__all__ = [
    "PSIS",
    "SBC",
    "VSBC",
    "Alarm",
    "Calibration",
    "CoverageMatch",
    "CrossValidation",
    "Monitoring",
    "PredictiveCheck",
    "TemperatureSweep",
    "calibration",
    "coarsened_temperature",
    "compare_temperatures",
    "cross_validate",
    "evaluate",
    "log_importance_ratios",
    "match_coverage",
    "monitor",
    "predictive_check",
    "psis",
    "sbc",
    "sbc_network",
    "sbc_regressor",
    "temperature_sweep",
    "total_variation",
    "vsbc",
]

from .choice import Decision, decide
from .experiments.front import Front, trade_off
from .experiments.suggestion import suggest
from .reliability import FailureProbability, failure_probability
from .search import Between
from .stock import StockPlan, newsvendor, newsvendor_cost, plan_stock

__all__ = [
    "Between",
    "Decision",
    "FailureProbability",
    "Front",
    "StockPlan",
    "decide",
    "failure_probability",
    "newsvendor",
    "newsvendor_cost",
    "plan_stock",
    "suggest",
    "trade_off",
]

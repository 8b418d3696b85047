"""Decisions that maximise expected utility over the whole predictive."""

from tercet.decisions.choice import Decision, decide
from tercet.decisions.experiments.suggestion import suggest
from tercet.decisions.reliability import FailureProbability, failure_probability
from tercet.decisions.search import Between
from tercet.decisions.stock import StockPlan, newsvendor, newsvendor_cost, plan_stock

__all__ = [
    "Between",
    "Decision",
    "FailureProbability",
    "StockPlan",
    "decide",
    "failure_probability",
    "newsvendor",
    "newsvendor_cost",
    "plan_stock",
    "suggest",
]

"""Decisions that maximise expected utility over the whole predictive."""

from tercet.decisions.choice import Decision, decide
from tercet.decisions.search import Between
from tercet.decisions.stock import newsvendor, newsvendor_cost

__all__ = ["Between", "Decision", "decide", "newsvendor", "newsvendor_cost"]

"""What a fit settles before any member runs."""

from tercet import StagedRegressor
from tercet.tabular.arguments import read_labelled
from tercet.tabular.detecting.layout import encode
from tercet.tabular.fitting.planning import TargetPlan
from tercet.tabular.settings import Settings


def plan_of(y, X, weight=None, censored=None, groups=None, target=0, **settings):
    table = encode(read_labelled(X, y, weight, censored), groups)
    return TargetPlan(*table, target, Settings.of(StagedRegressor(**settings)))


def said(plan):
    """Its notes and remarks, with the rows that they name."""
    remarks = (f"{each.sentence} {each.rows}" for each in plan.remarks)
    return " ".join([*plan.layout.notes, *remarks])

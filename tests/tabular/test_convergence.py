import numpy as np
import pytest

from tercet import StagedRegressor
from tercet.tabular.fitting.weighing import Weighed
from tercet.tabular.model.diagnostics import Assessment, Diagnostics, Fault, MemberRecord

KEPT = {"kind": "sharp", "weight": 1.0, "nll": 1.0}


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"coverage": 0.7}, "too narrow"),
        ({"rows": 12}, "gather more"),
        ({"rhat": 3.0}, "Raise the effort"),
        ({"members": [MemberRecord(**KEPT, fault=Fault.OVERFITS)]}, "overfits"),
    ],
)
def test_each_fault_gets_its_own_advice(changes, advice):
    sound = {"target": "y", "basis": "held-out", "rows": 500, "nll": 1.0, "coverage": 0.9}
    sound |= {"rhat": 1.0, "ess": 200.0, "members": [MemberRecord(**KEPT)]}
    assert Diagnostics([Assessment(**sound)], []).problems == []
    [problem] = Diagnostics([Assessment(**sound | changes)], []).problems
    assert advice in problem


@pytest.mark.parametrize(("basis", "points"), [("held-out", 6), ("held-out fold", 19)])
def test_a_claim_that_rests_on_a_fold_has_the_margin_of_that_fold(basis, points):
    scores = {"target": "y", "rows": 100, "nll": 1.0, "coverage": 0.99, "rhat": None, "ess": None}
    summary = str(Diagnostics([Assessment(basis=basis, members=[], **scores)], []))
    assert f"hold 99%, give or take {points}." in summary
    assert ("wider than they need be" in summary) == (basis == "held-out")


@pytest.mark.parametrize("holds", [True, False])
def test_scores_that_k_hat_rules_out_are_a_problem_where_no_fold_is_spared(monkeypatch, holds):
    monkeypatch.setattr(Weighed, "high_k_share", lambda self: 0.0 if holds else 0.5)
    x = np.linspace(0, 1, 40)[:, None]
    found = StagedRegressor("quick").fit(x, np.random.default_rng(0).normal(x[:, 0])).diagnostics_
    assert found.basis == "leave-one-out"
    assert any("k-hat" in problem for problem in found.problems) != holds

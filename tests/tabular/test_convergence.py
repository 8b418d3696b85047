import pytest

from tercet.tabular.model.diagnostics import Assessment, Diagnostics, Fault, MemberRecord

KEPT = {"kind": "sharp", "weight": 1.0, "nll": 1.0}


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"coverage": 0.7}, "too narrow"),
        ({"rows": 12}, "gather more"),
        ({"rhat": 3.0}, "Raise the effort"),
        ({"members": [MemberRecord(**KEPT, fault=Fault.COLLAPSED)]}, "No model that the fit tried"),
    ],
)
def test_each_fault_gets_its_own_advice(changes, advice):
    sound = {"target": "y", "basis": "held-out", "rows": 500, "nll": 1.0, "coverage": 0.9}
    sound |= {"rhat": 1.0, "ess": 200.0, "members": [MemberRecord(**KEPT)]}
    assert Diagnostics([Assessment(**sound)], []).problems == []
    [problem] = Diagnostics([Assessment(**sound | changes)], []).problems
    assert advice in problem


@pytest.mark.parametrize(("rows", "points"), [(100, 6), (10, 19)])
def test_a_claim_has_the_margin_of_the_rows_that_it_rests_on(rows, points):
    scores = {"target": "y", "rows": rows, "nll": 1.0, "coverage": 0.99, "rhat": None, "ess": None}
    summary = str(Diagnostics([Assessment(basis="held-out", members=[], **scores)], []))
    assert f"held 99% of the outcomes, give or take {points} points." in summary
    assert ("wider than they need be" in summary) == (rows == 100)

import pytest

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

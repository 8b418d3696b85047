"""A prior mean follows the inputs that are varied, or the call is refused."""

import numpy as np
import pytest
from known_formula import KnownFormula, uniform_table

from tercet.decisions import failure_probability
from tercet.errors import TercetError
from tercet.explain import contributions, effect, sensitivity, with_formula
from tercet.report import make_explanation
from tercet.report.plots import plot_effect
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.roles import PRIOR_MEAN


def theory(rows):
    return 10 * rows["a"]


X = uniform_table(60, "ab").assign(theory=theory)
MODEL = KnownFormula(X, lambda rows: rows["theory"] - rows["a"] + 3 * rows["b"])
MODEL.encoder = TableEncoder.fit(X, roles={2: PRIOR_MEAN})
SCATTER = {"a": (0, 1), "b": (0, 1)}


def slope(curve):
    return np.polyfit(curve.iloc[:, 0], curve["mean"], 1)[0]


@pytest.mark.parametrize(
    "call",
    [
        lambda: effect(MODEL, X, "a"),
        lambda: contributions(MODEL, X[:1], X),
        lambda: sensitivity(MODEL, X),
        lambda: failure_probability(MODEL, SCATTER | {"theory": 5}, above=9),
        lambda: make_explanation(MODEL, X),
        lambda: plot_effect(MODEL, X, "a"),
    ],
)
def test_without_its_formula_no_other_input_is_varied(call):
    with pytest.raises(TercetError, match=r"'theory', would stand still.*with_formula"):
        call()


def test_with_its_formula_an_input_has_its_whole_effect():
    whole = with_formula(MODEL, theory)
    assert slope(effect(whole, X, "a")) == pytest.approx(9)
    parts = contributions(whole, X[:1], X)
    assert list(parts) == ["a", "b", "base"]
    assert parts["a"][0] == pytest.approx(9 * (X["a"][0] - X["a"].mean()))
    shares = sensitivity(whole, SCATTER, max_predictions=4000)["total"]
    np.testing.assert_allclose(shares, [0.9, 0.1], atol=0.01)


def test_a_prior_mean_may_be_declared_fixed_or_varied_alone():
    assert slope(effect(with_formula(MODEL, "fixed"), X, "a")) == pytest.approx(-1)
    assert slope(effect(MODEL, X, "theory")) == pytest.approx(1)
    with pytest.raises(TercetError, match="a number for each of"):
        effect(with_formula(MODEL, lambda rows: 1.0), X, "a")
    with pytest.raises(TercetError, match="has no prior mean"):
        with_formula(KnownFormula(X, theory), theory)

import numpy as np
import pandas as pd
import pytest
from known_formula import KnownFormula, uniform_table
from numpy.testing import assert_allclose
from scipy import stats

from tercet import TercetError
from tercet.explain import progress, sensitivity

X = uniform_table(200, "abc", -np.pi, np.pi)
RANGES = dict.fromkeys("abc", (-np.pi, np.pi))
ISHIGAMI = np.array([[0.3139, 0.5576], [0.4424, 0.4424], [0.0, 0.2437]])


def ishigami(x):
    return np.sin(x.a) * (1 + 0.1 * x.c**4) + 7 * np.sin(x.b) ** 2


def ends(found, end=""):
    return found[[f"first{end}", f"total{end}"]].to_numpy()


def test_ishigamis_indices_are_the_known_ones():
    assert_allclose(ends(sensitivity(KnownFormula(X, ishigami), RANGES)), ISHIGAMI, atol=0.01)


def test_the_bands_of_a_small_sample_hold_its_error():
    model, held = KnownFormula(X, ishigami, draws=1), []
    for seed in range(12):
        found = sensitivity(model, RANGES, max_predictions=1, seed=seed)
        held.append((ends(found, "_lower") <= ISHIGAMI) & (ends(found, "_upper") >= ISHIGAMI))
    assert np.mean(held) >= 0.85


def test_an_input_of_which_the_model_only_doubts_has_a_band_from_zero():
    found = sensitivity(KnownFormula(X, lambda x: x.a, doubt=lambda x: x.b / 4), RANGES).loc["b"]
    assert found[["first_lower", "total_lower", "total"]].tolist() == pytest.approx([0, 0, 0])
    slope = 1.6449 / 4
    assert found["total_upper"] == pytest.approx(slope**2 / (1 + slope**2), abs=0.003)


def test_each_kind_of_choice_has_its_variance():
    table = uniform_table(9, "abcd").assign(kind=["p", "q", "r"] * 3)
    model = KnownFormula(table, lambda x: x.a + x.b + x.c + x.d + 2 * (x.kind == "p"))
    inputs = {"kind": ["p", "q"], "A": stats.norm(0, 2), "b": (0, 6), "c": 1, "d": stats.Normal()}
    found = sensitivity(model, inputs)
    assert list(found.index) == list(table.columns)
    assert_allclose(ends(found).T, np.array([[4, 3, 0, 1, 1]] * 2) / 9, atol=0.01)


@pytest.mark.parametrize("r", [0.0, 0.8])
def test_a_table_keeps_its_correlations(r):
    """For a + b + c, Kucherenko et al. (2012) give the indices in closed form."""
    covariance = [[1, r, 0], [r, 1, 0], [0, 0, 1]]
    values = stats.qmc.MultivariateNormalQMC([0, 0, 0], covariance, rng=0).random(2048)
    table = pd.DataFrame(values, columns=[*"abc"])
    found = sensitivity(KnownFormula(table, lambda x: x.a + x.b + x.c, draws=1), table)
    pair = [(1 + r) ** 2, 1 - r**2]
    assert_allclose(ends(found), np.array([pair, pair, [1, 1]]) / (3 + 2 * r), atol=0.015)


def test_a_column_of_names_does_not_stand_in_for_the_others():
    table = X[["a"]].sort_values("a").assign(name=[f"part {n % 100}" for n in range(200)])
    found = sensitivity(KnownFormula(table, lambda x: x.a, draws=1), table, max_predictions=8000)
    assert_allclose(ends(found), [[1, 1], [0, 0]], atol=0.02)


def test_one_input_has_it_all_and_a_constant_model_has_none():
    assert ends(sensitivity(KnownFormula(X[["a"]], lambda x: x.a), {"a": (0, 1)})).min() > 0.99
    assert not sensitivity(KnownFormula(X, lambda x: 0 * x.a), RANGES).to_numpy().any()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"a": (2, 1)}, "range of 'a' must be two finite numbers, the lower first"),
        ({"a": []}, "list of values for 'a' is empty"),
        ({"a": stats.norm(0, -1)}, "distribution of 'a' must be one of SciPy's"),
        ({"a": stats.norm}, "distribution of 'a' must be one of SciPy's"),
        ({"kind": (0, 1)}, "'kind' is a category, so it takes a list"),
        ({"same": (0, 2)}, "'same' never varied in training"),
        ({"b": 1}, "the model has no column 'b'"),
        ({"a": None}, "give a value or a distribution for 'a' as well"),
        ({"a": 1}, "no input varies"),
    ],
)
def test_bad_inputs_are_named(changes, message):
    table = pd.DataFrame({"a": [0.5, 1.5, 0.7], "kind": ["p", "q", "p"], "same": 1})
    inputs = {"a": (0, 1), "kind": "p", "same": 1} | changes
    inputs = {name: choice for name, choice in inputs.items() if choice is not None}
    with pytest.raises(TercetError, match=message):
        sensitivity(KnownFormula(table, lambda x: x.a), inputs)


def test_progress_shows_on_a_terminal_once_the_work_is_long(monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert list(progress.with_progress([1, 2], "Quick")) == [1, 2]
    monkeypatch.setattr(progress, "_PATIENCE", -1)
    assert list(progress.with_progress([1, 2], "Slow")) == [1, 2]
    shown = capsys.readouterr().err
    assert "Slow" in shown and "Quick" not in shown

import base64
import re

import numpy as np
import pandas as pd
import pytest
from known_formula import KnownFormula, uniform_table
from matplotlib.figure import Figure

from tercet import TercetError
from tercet.likelihoods import Log, Normal, Warped
from tercet.report import make_explanation

X = uniform_table(120, ["load", "span", "heat", "idle"])


@pytest.fixture
def axes(monkeypatch):
    """The page's plots, drawn but not rendered, which is most of their time."""
    drawn = []

    def picture(draw, height=0):
        drawn.append(Figure().subplots())
        draw(ax=drawn[-1])

    monkeypatch.setattr("tercet.report.explanation.picture", picture)
    return drawn


def words(page):
    return " ".join(re.sub(r"<[^>]*>", "", page.html).split())


def test_it_ranks_draws_pairs_and_explains_a_row(axes):
    def stress(x):
        return 10 * x.heat + 16 * (x.load - 0.5) * (x.span - 0.5) + x.load

    model = KnownFormula(X, stress, draws=3)
    page = make_explanation(model, X, stress(X), rows=[7])
    assert list(page.ranking["y"].index) == ["heat", "load", "span", "idle"]
    assert str(page) == "The predictions of 'y' go most with 'heat', 'load' and 'span'."
    text, heat = words(page), 10 * (X["heat"][7] - X["heat"].mean())
    assert "These are the model's associations, not causes." in text
    assert "The effect of load depends on span." in text
    assert f"Why row 7 is predicted at {stress(X)[7]:.2f}" in text and f"{heat:+.2f}" in text
    assert text.count("No clear effect of its own") >= 1
    x, y = axes[0].lines[0].get_data()
    assert np.polyfit(x, y, 1)[0] == pytest.approx(10, rel=1e-4)
    assert (axes[-1].get_xlabel(), axes[-1].get_ylabel()) == ("load", "span")


def test_a_model_that_multiplies_gives_ratios_and_no_false_interaction(axes):
    table = X[["load", "span"]]
    model = KnownFormula(table, lambda x: 3 * x.load + x.span, likelihood=Warped(Normal(), Log()))
    text = words(make_explanation(model, table))
    assert "times the average" in text and "their effects simply multiply" in text


def test_several_targets_dates_gaps_and_constants_all_fit_on_a_page(axes):
    table = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60), "same": 1})
    table["load"] = X["load"].mask(X["span"] < 0.1)
    means = {"cost": lambda x: x.day.dt.day_of_year, "wear": lambda x: x.load.fillna(0)}
    y = pd.DataFrame({"wear": table["load"]})
    page = make_explanation(KnownFormula(table, means, draws=1), table, y)
    assert {name: ranked.index[0] for name, ranked in page.ranking.items()} == {
        "cost": "day",
        "wear": "load",
    }


def test_users_text_stays_text():
    name, label = "<script>$x^$</script>", "<img src=x onerror=alert(1)>"
    table = pd.DataFrame({name: [label, "$\\bad$"] * 10})
    model = KnownFormula(table, {"<b>y": lambda x: 1.0 * (x[name] == label)}, draws=1)
    html = make_explanation(model, table, rows=[0]).html
    assert not re.search("<script|<img src=x|<b>y", html) and "&lt;script&gt;" in html
    [picture] = [base64.b64decode(each) for each in re.findall(r'base64,([^"]+)', html)]
    assert b"&lt;script&gt;$x^$" in picture and b"<script" not in picture


def test_a_row_or_targets_that_do_not_fit_are_named():
    model = KnownFormula(X, lambda x: x.load)
    with pytest.raises(TercetError, match="no rows numbered 120; its rows go from 0 to 119"):
        make_explanation(model, X, rows=[120])
    with pytest.raises(TercetError, match=r"y must have shape \(120, 1\)"):
        make_explanation(model, X, np.zeros(5))

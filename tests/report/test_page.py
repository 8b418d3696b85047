import base64
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from known_model import KINDS, KnownModel

from tercet.errors import TercetError
from tercet.likelihoods import Log, Normal, Warped
from tercet.predictive.joined import Joined
from tercet.report import make_report
from tercet.tabular.model.diagnostics import Finding

NOISE = np.random.default_rng(3).normal(size=400)
X = pd.DataFrame({"x": np.linspace(0, 3, 400)})
Y = (X["x"] + NOISE).rename("y")
MODEL = KnownModel().fit(X, Y)


class Page(HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.tags, self.links, self.words = set(), [], []
        self.feed(report.html)
        self.text = " ".join(" ".join(self.words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.words.append(data)

    def picture_texts(self):
        pictures = (ElementTree.fromstring(base64.b64decode(s.split(",")[1])) for s in self.links)
        return {text.strip() for picture in pictures for text in picture.itertext()}


def test_names_and_values_stay_text_in_a_page_that_stands_alone(tmp_path):
    script = "<script>alert(1)</script>"
    table = X.set_axis(["$x_$"], axis=1)
    table[script] = np.resize(["$a_$", '"><b>', "東京\x01"], 400)
    table["day"] = pd.date_range("2024-01-01", periods=400)
    y = Y.rename("</title><i>$y_$")
    report = make_report(KnownModel(problems=["<u>odd</u>"]).fit(table, y), table, y)
    page = Page(report)
    assert not page.tags & {"script", "b", "i", "u", "link"}
    assert all(text in page.text for text in (script, '"><b>', y.name, "<u>odd</u>"))
    assert {"$x_$", script, "$a_$", '"><b>', "東京", y.name} <= page.picture_texts()
    assert all(link.startswith("data:image/svg+xml") for link in page.links)
    report.save(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text("utf-8") == report.html


def test_each_target_gets_its_own_verdict_first(no_pictures):
    y = pd.DataFrame({"right": Y, "wild": Y + NOISE})
    report = make_report(KnownModel().fit(X, y), X, y[["wild", "right"]])
    assert {name: a.short for name, a in report.trust.items()} == {"right": "Yes", "wild": "No"}
    text = Page(report).text
    assert text.rindex("Would more data help?") < text.index("Scores")
    rmse = np.sqrt(np.mean(NOISE**2))
    assert re.findall(r"error of the mean (\S+)", text) == [f"{rmse:.3f}", f"{2 * rmse:.3f}"]
    assert "the model is better than a linear one" in text
    assert "Target 'wild'\nCan these intervals be trusted? No." in repr(report)


def test_censored_and_weighted_rows_on_the_log_scale():
    spoilt = np.arange(400) % 10 == 0
    sales = np.exp(np.minimum(Y, 2) - 20 * spoilt)
    model = KnownModel(likelihood=Warped(Normal(), Log())).fit(X, Y)
    report = make_report(model, X, sales, sample_weight=~spoilt, censored=Y > 2)
    assert report.trust["y"].short == "Yes"
    assert "360 rows that have a weight and an outcome" in Page(report).text


def test_rounding_is_not_mistaken_for_a_fault(no_pictures):
    zero = X.assign(x=np.resize([0.0, 1.0], 400))
    report = make_report(KnownModel().fit(zero, Y), zero, (zero["x"] + NOISE).round())
    assert "as chance allows. The outcomes are rounded to steps of 1," in Page(report).text


@pytest.mark.filterwarnings("error")
def test_a_page_on_counts_and_zeros_names_what_the_model_rules_out():
    class TwoKinds(KnownModel):
        def predict_distribution(self, X):
            return Joined.of([model.predict_distribution(X) for model in models])

        def baseline_distribution(self, X):
            return Joined.of([model.baseline_distribution(X) for model in models])

    table = X.set_axis(np.arange(400) + 1000)
    models = [KnownModel(0.5, 0.1, *KINDS[kind]).fit(X, Y) for kind in ("counts", "zeros")]
    model = TwoKinds().fit(X, pd.DataFrame(columns=["visits", "spend"]))
    dist = model.predict_distribution(X)
    y = dist.quantile(np.random.default_rng(0).random((400, 2)))
    y[[7, 9], 1] = -2.5
    sides = np.full((400, 2), "", object)
    sides[y[:, 0] <= 1, 0], y[:, 0] = "below", np.maximum(y[:, 0], 1)

    report = make_report(model, table, y, censored=sides)
    assert {name: a.short for name, a in report.trust.items()} == {
        "visits": "Yes",
        "spend": "With care",
    }
    page = Page(report)
    assert "at least 0, which rules out -2.5 in row 1007, and the outcome in 1 row" in page.text
    assert "lower is better infinite" in page.text and "only an upper bound" in page.text
    assert "On the rows that are not ruled out, the model is better" in page.text
    totals = re.search(r"total of these rows is (\S+), and the real one is (\S+):", page.text)
    shown = [float(total.replace(",", "")) for total in totals.groups()]
    assert shown == pytest.approx([dist[:, 1].mean().sum(), y[:, 1].sum()], abs=0.5)
    assert "at most this" in page.picture_texts()


def test_the_fits_own_remarks_stand_apart_from_the_one_answer(no_pictures):
    y = pd.DataFrame({"first": Y, "second": Y})
    model = KnownModel(noise=1.6).fit(X, y)
    first, second = model.diagnostics_.targets
    leak = Finding("'x' all but equals the target.", True)
    model.diagnostics_.targets[:] = replace(first, coverage=0.7), replace(second, remarks=[leak])
    assert "too narrow" in model.diagnostics_.problems[0]
    report = make_report(model, X, y)
    assert report.trust["first"].short == "Yes, but they are wider than needed"
    assert "too narrow" not in repr(report) and not report.trust["first"].remarks
    assert report.trust["second"].short == "With care"
    for text in (repr(report), Page(report).text):
        assert text.count(f"The fit's own remark: {leak.sentence}") == 1


def test_rows_that_are_mostly_early_limits_do_not_vouch_for_the_far_end(no_pictures):
    limit = X["x"] - 1.5
    too_long = X["x"] + np.where(NOISE > 0, 5, 1) * NOISE
    report = make_report(MODEL, X, np.minimum(too_long, limit), censored=too_long > limit)
    assert report.trust["y"].short == "With care" and "only limits" in str(report.trust["y"])


def test_one_row_cannot_tell():
    assert make_report(MODEL, X[:1], [0.2]).trust["y"].short == "Too few rows to tell"


def test_a_long_table_is_sampled():
    long = pd.concat([X] * 500)
    report = make_report(MODEL, long, np.tile(Y, 500), max_rows=600)
    assert "600 rows, drawn at random from 200,000" in Page(report).text
    assert len(report.html) < 1e6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": Y[:5]}, "X has 400 rows but y has 5"),
        ({"y": Y * np.nan}, "every row is censored or blank"),
        ({"X": X[:0], "y": Y[:0]}, "the table has no rows"),
        ({"censored": np.ones(400)}, "every row is censored"),
        ({"level": 90}, "between 0 and 1"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(TercetError, match=message):
        make_report(**{"model": MODEL, "X": X, "y": Y, **change})

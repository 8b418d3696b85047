import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from typer.testing import CliRunner

from tercet.cli import app
from tercet.cli.effects import _labels
from tercet.latent import RandomEffects


def make_table(groups=24, size=6):
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(groups), size)
    dose, effect = rng.normal(size=len(labels)).round(2), rng.normal(0, 2, groups)[labels]
    return pd.DataFrame(
        {
            "lab": [f"lab {label}" for label in labels],
            "dose": dose,
            "shift": rng.choice([2, 10], len(labels)),
            "assay": rng.normal(dose + effect).round(4),
            "passed": rng.binomial(1, expit(dose + effect)),
        }
    )


TABLE = make_table()
ASSAY = ("--target", "assay", "--group", "lab", "--ignore", "passed")
PASSED = ("--target", "passed", "--group", "lab", "--ignore", "assay", "--family", "binomial")


def run(table, *arguments, **how):
    text = table.to_csv(**{"index": False} | how)
    return CliRunner().invoke(app, ["effects", "-", *map(str, arguments)], input=text)


def estimates(table, *arguments, **how):
    result = run(table, *arguments, "--json", **how)
    assert result.exit_code == 0, result.output
    return pd.DataFrame(json.loads(result.stdout)["parameters"], dtype=float).T, result.stderr


def test_the_summary_and_the_groups_are_the_librarys(tmp_path):
    fit = RandomEffects().fit(TABLE[["dose", "shift"]], TABLE["assay"], TABLE["lab"])
    result = run(TABLE, *ASSAY, "--level", 0.8, "-o", tmp_path / "labs.csv")
    assert (result.stdout, result.stderr) == (fit.summary(level=0.8) + "\n", "")
    written = pd.read_csv(tmp_path / "labs.csv", index_col="group")
    assert list(written.index) == list(fit.group_effects.index)
    assert_allclose(written, fit.group_effects)


def test_a_slope_gives_the_librarys_fit(tmp_path):
    sloped = TABLE.assign(assay=TABLE["assay"] + TABLE["dose"] * (TABLE.index // 6 % 3))
    model = RandomEffects(slopes="dose")
    fit = model.fit(sloped[["dose", "shift"]], sloped["assay"], sloped["lab"])
    found = estimates(sloped, *ASSAY, "--slope", "Dose", "-o", tmp_path / "labs.csv")[0]
    assert_allclose(found, fit.table())
    assert_allclose(pd.read_csv(tmp_path / "labs.csv", index_col="group"), fit.group_effects)


def test_few_groups_fit_and_say_that_their_errors_trust_the_model():
    report = json.loads(run(TABLE[:18], *ASSAY, "--json").stdout)
    assert report["errors"] == "model-based"
    assert "3 groups are too few for sandwich errors on 5 parameters" in report["notes"][0]


def test_numbers_as_categories_are_compared_with_the_smallest():
    linear, categories = (
        estimates(TABLE, *ASSAY)[0],
        estimates(TABLE, *ASSAY, "--category", "shift"),
    )
    step = categories[0].loc["shift[10]", "estimate"]
    assert step == pytest.approx(8 * linear.loc["shift", "estimate"])


def test_a_table_as_people_keep_it_gives_the_same_result():
    messy = TABLE.rename(columns={"lab": " Lab"}).assign(note=[f"n{i}" for i in TABLE.index])
    messy.loc[3, " Lab"] = "LAB 0 "
    messy = pd.concat([messy, messy[:1].assign(dose=np.nan), messy[:1].assign(**{" Lab": "n/a"})])
    found, notes = estimates(messy, *ASSAY, sep=";", decimal=",", index=True)
    assert_allclose(found, estimates(TABLE, *ASSAY)[0])
    assert "'LAB 0' counts as 'lab 0'" in notes and "Skipped 2 rows" in notes


def test_the_sheet_and_the_encoding_can_be_chosen(tmp_path):
    table = TABLE.rename(columns={"dose": "d\u00e1vka \u017e"})
    table.to_csv(tmp_path / "dos.csv", index=False, encoding="cp852")
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.concat([TABLE, TABLE]).to_excel(book, sheet_name="draft", index=False)
        table.to_excel(book, sheet_name="final", index=False)
    expected = run(table, *ASSAY).stdout
    for name, *option in [("dos.csv", "--encoding", "cp852"), ("book.xlsx", "--sheet", "final")]:
        result = CliRunner().invoke(app, ["effects", str(tmp_path / name), *ASSAY, *option])
        assert (result.exit_code, result.stdout) == (0, expected)


@pytest.mark.parametrize(
    "remarks",
    [["checked", "checked", ""], ["late", "redone", "", "", "", ""], ["1.5", "", "2.5", "", ""]],
)
def test_a_column_of_occasional_remarks_costs_no_rows(remarks):
    found, notes = estimates(TABLE.assign(remarks=np.resize(remarks, len(TABLE))), *ASSAY)
    assert_allclose(found, estimates(TABLE, *ASSAY)[0])
    assert "'remarks' is left out" in notes


def test_a_marker_in_the_outcome_is_a_gap():
    found, notes = estimates(TABLE.assign(assay=TABLE["assay"].mask(TABLE.index < 3, -999)), *ASSAY)
    assert_allclose(found, estimates(TABLE[3:], *ASSAY)[0])
    assert "-999 is taken to mark a gap" in notes


def test_a_rare_label_is_no_slip_where_letter_case_tells_others_apart():
    labels = _labels(pd.Series(["AA", "Aa"] * 5 + ["aa"], name="genotype"))
    assert labels.nunique() == 3


def test_binomial_outcomes_as_words_or_as_counts():
    words = TABLE.assign(passed=TABLE["passed"].map({0: "no", 1: "Yes"}), dose=TABLE["dose"] > 0)
    counts = words.assign(passed=TABLE["passed"], n=1).drop(columns="assay")
    counts = counts.groupby(["lab", "dose", "shift"], as_index=False).sum().assign(assay=0)
    by_count = estimates(counts, *PASSED, "--trials", "n")[0]
    assert_allclose(estimates(words, *PASSED)[0], by_count, rtol=1e-5)


def test_biased_variational_estimates_are_corrected():
    table = make_table(groups=500, size=3)
    found, notes = estimates(table, *PASSED)
    with pytest.warns(match="off centre"):
        fit = RandomEffects("binomial", correct_bias=False).fit(
            table[["dose", "shift"]], table["passed"], table["lab"]
        )
    assert "corrected" in notes
    assert_allclose(found["estimate"], fit.one_step().one_step().one_step().params, rtol=1e-3)


def test_a_variance_at_zero_has_no_error():
    flat = TABLE.assign(assay=TABLE["assay"] - TABLE.groupby("lab")["assay"].transform("mean"))
    report = json.loads(run(flat, *ASSAY, "--json").stdout)
    assert report["parameters"]["group_variance"]["se"] is None
    assert report["between_share"]["estimate"] == 0
    assert "estimated at zero" in report["notes"][0]


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (TABLE, ("-t", "assay", "-g", "labs"), "did you mean 'lab'"),
        (TABLE, ("-t", "assay", "-g", "assay"), "given more than once"),
        (TABLE, ("-t", "lab", "-g", "shift"), "'lab 0' in row 2"),
        (TABLE, (*ASSAY, "--trials", "shift"), "--trials needs --family binomial"),
        (TABLE, (*ASSAY, "--family", "poisson"), "outcomes are counts"),
        (TABLE, (*ASSAY, "--level", 95), "--level must lie between"),
        (TABLE.assign(twice=2 * TABLE["dose"]), ASSAY, "'twice' is collinear with 'dose'"),
        (TABLE.assign(assay="n/a"), ASSAY, "every row has a gap"),
        (TABLE[:6], ASSAY, "at least 2 groups"),
        (TABLE, ("-g", "shift", *ASSAY), "crossed or nested groups are not supported; got 'shift'"),
        (TABLE, ("-t", "dose", *ASSAY), "--target is given 2 times"),
        (TABLE, (*ASSAY, "--slope", "doze"), "did you mean 'dose'"),
    ],
)
def test_bad_input_gets_one_message(table, arguments, message):
    result = run(table, *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr

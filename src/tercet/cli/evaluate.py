"""`tercet evaluate`: score a model on rows whose targets are known."""

from collections.abc import Mapping
from typing import Any

from tercet.checks.display import figure
from tercet.cli import options
from tercet.cli.console import say
from tercet.errors import require_level


def evaluate(
    model_file: options.ModelFile,
    test: options.TestFile,
    level: options.Level = 0.9,
    as_json: options.AsJson = False,
    category: options.Category = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
) -> None:
    """Score a model on rows that it was not trained on."""
    from tercet.checks import evaluation
    from tercet.cli.inputs import read_test_rows
    from tercet.cli.outputs import print_json
    from tercet.tabular.regressor import load

    require_level("--level", level)
    model = load(model_file)
    rows = read_test_rows(
        test, model, options.Reading(sheet, encoding, category, header_row=header_row)
    )
    scores = evaluation.evaluate(
        model, rows.X, rows.y, rows.weight, rows.censored, y_sd=rows.y_sd, level=level
    )
    if "training_share" in scores:
        say(evaluation.advise_on_training_rows(scores["training_share"]))
    if as_json:
        print_json(scores)
    else:
        print(describe_scores(scores, level))


def describe_scores(scores: Mapping[str, Any], level: float) -> str:
    """Each score's name, its value and how to read it. Several targets get a row each."""
    interval = f"{100 * level:g}% interval"
    meanings = {
        "nll": "negative log-likelihood; lower is better",
        "crps": "error of the whole distribution, in the target's units",
        "rmse": "error of the mean, in the target's units",
        "coverage": f"share of outcomes inside their {interval}",
        "mean_width": f"average width of the {interval}s",
    }
    seen = "with training rows, which flatter the model" if "training_share" in scores else ""
    if "targets" not in scores:
        lines = [f"{key:<10} {figure(scores[key]):>10}  {text}" for key, text in meanings.items()]
        return "\n".join([f"{'rows':<10} {scores['rows']:>10,}  {seen}".rstrip(), *lines])
    import pandas as pd

    table = pd.DataFrame([{"target": name} | own for name, own in scores["targets"].items()])
    lines = [f"{key:<10}  {text}" for key, text in meanings.items()]
    shown = table.to_string(index=False, float_format=figure, na_rep="")
    return "\n".join([shown, *([f"Scored {seen}."] if seen else []), "", *lines])

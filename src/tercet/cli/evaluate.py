"""`tercet evaluate`: score a model on rows whose targets are known."""

import json
import math
from collections.abc import Mapping
from typing import Annotated

from typer import Option

from tercet.cli import options
from tercet.errors import require_level


def evaluate(
    model_file: options.ModelFile,
    test: options.TestFile,
    level: options.Level = 0.9,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    category: options.Category = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
) -> None:
    """Score a model on rows that it was not trained on."""
    from tercet.cli.inputs import read_test_rows
    from tercet.predictive.scores import summarise
    from tercet.tabular.regressor import load

    require_level("--level", level)
    model = load(model_file)
    rows = read_test_rows(test, model, options.Reading(sheet, encoding, category))
    scores = summarise(
        model.predict_distribution(rows.X),
        rows.y.to_numpy(),
        level=level,
        sample_weight=rows.weight,
        censored=rows.censored,
    )
    if as_json:  # JSON has no NaN or infinity
        print(json.dumps({key: v if math.isfinite(v) else None for key, v in scores.items()}))
    else:
        print(describe_scores(scores, level))


def describe_scores(scores: Mapping[str, float], level: float) -> str:
    """One line for each score: its name, its value and how to read it."""
    interval = f"{100 * level:g}% interval"
    meanings = {
        "nll": "negative log-likelihood; lower is better",
        "crps": "error of the whole distribution, in the target's units",
        "rmse": "error of the mean, in the target's units",
        "coverage": f"share of outcomes inside their {interval}",
        "mean_width": f"average width of the {interval}s",
    }
    lines = [f"{key:<10} {_round(scores[key]):>10}  {text}" for key, text in meanings.items()]
    return "\n".join([f"{'rows':<10} {scores['rows']:>10,}", *lines])


def _round(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:#.4g}"

"""`tercet decide`: the amount to stock for each row, given what shortage and surplus cost."""

import math
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tercet.cli import options
from tercet.errors import TercetError, require_positive

if TYPE_CHECKING:
    from tercet.predictive import Predictive


def decide(
    model_file: options.ModelFile,
    new: options.NewFile,
    under_cost: Annotated[float, Option(metavar="U", help="The cost of each unit too few.")],
    over_cost: Annotated[float, Option(metavar="O", help="The cost of each unit too many.")],
    output: options.OutputTable = None,
    at_least: Annotated[
        float | None, Option(metavar="AMOUNT", help="Never decide on less, such as 0 for a stock.")
    ] = None,
    category: options.Category = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
) -> None:
    """Choose the amount of least expected cost for each row.

    Writes CSV: the table's own columns, then decision, expected_cost, shortage_probability (the
    chance that the outcome is greater) and extrapolating.
    """
    import numpy as np

    from tercet.cli.outputs import write_results
    from tercet.decisions import newsvendor, newsvendor_cost

    require_positive("--under-cost", under_cost)
    require_positive("--over-cost", over_cost)
    if at_least is not None and not math.isfinite(at_least):
        raise TercetError(f"--at-least must be a finite number; got {at_least}")

    def decisions(dist: "Predictive") -> dict[str, Any]:
        costs = {"under_cost": under_cost, "over_cost": over_cost}
        amount = newsvendor(dist, **costs)
        amount = amount if at_least is None else np.maximum(amount, at_least)
        return {
            "decision": amount,
            "expected_cost": newsvendor_cost(dist, amount, **costs),
            "shortage_probability": np.exp(dist.log_survival(amount)).round(9),
        }

    write_results(model_file, new, output, decisions, options.Reading(sheet, encoding, category))

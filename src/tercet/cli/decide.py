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
        float | None, Option(metavar="AMOUNT", help="Never decide on less than this.")
    ] = None,
    category: options.Category = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
) -> None:
    """Choose the amount of least expected cost for each row.

    Writes CSV: the table's own columns, then decision, expected_cost, shortage_probability (the
    chance that the outcome is greater) and extrapolating. The decision is a value that the target
    can take, such as a whole number from 0 for a count.
    """
    from tercet.cli.outputs import open_model, write_results
    from tercet.decisions import plan_stock

    require_positive("--under-cost", under_cost)
    require_positive("--over-cost", over_cost)
    if at_least is not None and not math.isfinite(at_least):
        raise TercetError(f"--at-least must be a finite number; got {at_least}")

    def decisions(dist: "Predictive") -> dict[str, Any]:
        plan = plan_stock(dist, under_cost=under_cost, over_cost=over_cost, at_least=at_least)
        return plan._asdict() | {"shortage_probability": plan.shortage_probability.round(9)}

    fitted = open_model(model_file, new, output)
    reading = options.Reading(sheet, encoding, category, header_row=header_row)
    write_results(fitted, new, output, decisions, reading)

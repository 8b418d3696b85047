"""`tercet update`: save a copy of a model that has seen later rows."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from tercet.cli import options
from tercet.cli.console import say


def update(
    model_file: options.ModelFile,
    new: Annotated[Path, Argument(metavar="NEW", help="Later rows, with their targets.")],
    output: options.OutputModel,
    category: options.Category = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
) -> None:
    """Save a copy of a model that has seen later rows, with no refit.

    Each series' level moves, and a new group learns its own effect. Rows that the model has seen
    are passed over, so NEW may be the whole history. Says whether a refit is due.
    """
    from tercet.cli.inputs import read_test_rows
    from tercet.cli.outputs import check_model_output
    from tercet.tabular.regressor import load

    check_model_output(output, model_file, new)
    model = load(model_file)
    reading = options.Reading(sheet, encoding, category, header_row=header_row)
    rows = read_test_rows(new, model, reading)
    model = model.update(rows.X, rows.y, rows.weight, rows.censored, rows.y_sd)
    model.save(output)
    say(str(model.update_), f"Saved {output}.")

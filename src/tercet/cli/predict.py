"""`tercet predict`: add predictions and intervals to each row of a table."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tercet.cli import options
from tercet.errors import TercetError, require_level


def predict(
    model_file: options.ModelFile,
    new: Annotated[
        Path | None, Argument(metavar="[NEW]", help="The rows to predict; - for standard input.")
    ] = None,
    ahead: Annotated[
        int | None,
        Option(min=1, metavar="N", help="In place of NEW: the next N periods of every series."),
    ] = None,
    output: options.OutputTable = None,
    level: options.Level = 0.9,
    total: Annotated[
        bool, Option("--total", help="Predict the sum of all the rows' targets instead.")
    ] = False,
    total_by: Annotated[
        str | None, Option(metavar="COLUMN", help="The same, with a sum for each of its values.")
    ] = None,
    category: options.Category = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
) -> None:
    """Add a prediction and its interval to each row of a table.

    Writes CSV: the table's own columns, then mean, sd, aleatoric_sd (noise), epistemic_sd (the
    model's doubt), lower, upper and extrapolating. A total has mean, sd, lower, upper, and the
    counts of its rows and of those that are extrapolating.
    """
    from tercet.cli.outputs import as_if_read, open_model, write_results, write_totals
    from tercet.tabular.model.fitted import summary_columns

    require_level("--level", level)
    reading = options.Reading(sheet, encoding, category, header_row=header_row)
    if (new is None) == (ahead is None):
        raise TercetError("give either a table of the rows to predict, or --ahead N")
    fitted = open_model(model_file, new or model_file, output)
    rows = new or as_if_read(fitted.ahead(ahead or 0))
    if total or total_by is not None:
        write_totals(fitted, rows, output, total_by, level, reading)
    else:
        columns = partial(summary_columns, level=level, conformal=fitted.conformal)
        write_results(fitted, rows, output, columns, reading)

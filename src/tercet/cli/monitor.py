"""`tercet monitor`: whether a model in use has gone stale."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tercet.cli import options
from tercet.cli.console import say
from tercet.errors import TercetError, require_level

ALARM = 1


def monitor(
    model_file: options.ModelFile,
    table: Annotated[
        Path,
        Argument(
            metavar="TABLE",
            help="All the rows since the model was fitted or updated, with any known outcomes.",
        ),
    ],
    by: Annotated[
        str | None,
        Option(metavar="PERIOD", help="hour, day, week, month, quarter, year, or a column's name."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="PAGE", help="Also write an HTML page.")
    ] = None,
    time: Annotated[
        str | None,
        Option(metavar="COLUMN", help="What orders the rows; by default the model's own time."),
    ] = None,
    group: Annotated[
        str | None,
        Option(
            metavar="COLUMN", help="Which rows may err together; by default the model's groups."
        ),
    ] = None,
    level: options.Level = 0.9,
    as_json: options.AsJson = False,
    seed: options.Seed = 0,
    category: options.Category = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
) -> None:
    """Check whether a model in use has gone stale.

    Gives the bias, the coverage and the flagged rows of each period, and says since when errors or
    inputs have changed. The exit status is 1 if there is an alarm.
    """
    from tercet.cli.inputs import read_test_rows
    from tercet.cli.outputs import check_page_output

    require_level("--level", level)
    if as_json and str(output) == "-":
        raise TercetError("--json and -o - would both write to standard output")
    check_page_output(output, model_file, table)

    from tercet import to_json
    from tercet.checks import monitoring
    from tercet.tabular.regressor import load

    model = load(model_file)
    reading = options.Reading(sheet, encoding, category, header_row=header_row)
    rows = read_test_rows(table, model, reading, every_row=True)
    given = {"time": time, "groups": group, "censored": rows.censored, "y_sd": rows.y_sd}
    found = monitoring.monitor(model, rows.X, rows.y, by, **given, level=level, seed=seed)
    if output is not None:
        found.report().save(output)
    if str(output) != "-":
        print(to_json(found) if as_json else found, flush=True)
        say(*([f"Wrote {output}."] if output else []))
    if found.alarms:
        raise Exit(ALARM)

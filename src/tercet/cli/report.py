"""`tercet report`: one HTML page on whether a model's intervals can be trusted."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tercet.cli import options
from tercet.cli.console import say
from tercet.errors import require_level


def report(
    model_file: options.ModelFile,
    test: options.TestFile,
    output: Annotated[
        Path, Option("--output", "-o", metavar="PAGE", help="Where to write the page.")
    ] = Path("report.html"),
    level: options.Level = 0.9,
    max_rows: Annotated[
        int, Option(min=1, metavar="N", help="Judge a longer table on this many random rows.")
    ] = 5000,
    category: options.Category = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
) -> None:
    """Write a page on whether the intervals can be trusted.

    The page is one HTML file that needs no network. Its verdict is also printed.
    """
    from tercet.cli.inputs import read_test_rows
    from tercet.cli.outputs import check_page_output

    require_level("--level", level)
    check_page_output(output, model_file, test)

    from tercet.report import make_report
    from tercet.tabular.regressor import load

    model = load(model_file)
    rows = read_test_rows(
        test, model, options.Reading(sheet, encoding, category, header_row=header_row)
    )
    page = make_report(
        model,
        rows.X,
        rows.y,
        rows.weight,
        rows.censored,
        y_sd=rows.y_sd,
        level=level,
        max_rows=max_rows,
    )
    page.save(output)
    if str(output) != "-":
        print(page, flush=True)
        say(f"Wrote {output}.")

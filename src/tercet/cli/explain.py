"""`tercet explain`: one HTML page on what a model learnt."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tercet.cli import options
from tercet.cli.console import say
from tercet.errors import require_level

if TYPE_CHECKING:
    import pandas as pd


def explain(
    model_file: options.ModelFile,
    source: Annotated[
        Path, Argument(metavar="TABLE", help="The rows to average over, such as the training rows.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="PAGE", help="Where to write the page.")
    ] = Path("explanation.html"),
    row: Annotated[
        list[int] | None,
        Option(
            metavar="N",
            help="A row to explain, numbered as in a spreadsheet: 2 is the first under the "
            "header. Repeat for several.",
        ),
    ] = None,
    target: Annotated[
        str | None, Option("--target", "-t", metavar="COLUMN", help="Explain this target alone.")
    ] = None,
    level: Annotated[float, Option(help="The probability of the bands.")] = 0.9,
    fixed_prior_mean: options.FixedPriorMean = False,
    category: options.Category = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
) -> None:
    """Write a page on which inputs matter, and how.

    The page ranks the inputs, draws their effects over the data and the strongest pair as a
    contour, and says why each --row is predicted as it is. These are the model's associations, not
    causes. The page is one HTML file that needs no network.
    """
    from tercet.cli.inputs import read_new_rows
    from tercet.cli.outputs import check_page_output

    require_level("--level", level)
    check_page_output(output, model_file, source)

    from tercet.explain import with_formula
    from tercet.report.explanation import make_explanation
    from tercet.tabular.regressor import load

    model = load(model_file)
    reading = options.Reading(sheet, encoding, category, header_row=header_row)
    table = read_new_rows(source, model.fitted_, reading).values
    y = _targets(table, model.target_names_)
    explained = with_formula(model, "fixed") if fixed_prior_mean else model
    page = make_explanation(explained, table, y, rows=row or [], target=target, level=level)
    page.save(output)
    if str(output) != "-":
        print(page, flush=True)
        say(f"Wrote {output}.")


def _targets(table: "pd.DataFrame", names: list[str]) -> "pd.DataFrame | None":
    """Those that the table has."""
    import pandas as pd

    from tercet.files.names import find_columns, loosen
    from tercet.files.numbers import read_limits

    present = [name for name in names if loosen(name) in map(loosen, table.columns)]
    places = zip(present, find_columns(present, list(table.columns)), strict=True)
    values = {name: read_limits(table.iloc[:, place])[0] for name, place in places}
    return pd.DataFrame(values) if values else None

"""`tercet conformalize`: save a copy of a model whose intervals carry a guarantee."""

from typing import Annotated

from typer import Option

from tercet.cli import options
from tercet.cli.console import count, say
from tercet.errors import TercetError


def conformalize(
    model_file: options.ModelFile,
    test: options.TestFile,
    output: options.OutputModel,
    group: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Each row's group. The guarantee is then for a new group."),
    ] = None,
    category: options.Category = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
) -> None:
    """Save a copy of a model whose intervals carry a guarantee.

    For a new row that is exchangeable with these held-out ones, the interval of predict then holds
    the outcome with at least the stated probability, even if the model is wrong. The outcome is the
    reading as recorded, with any error of measurement. Weights are ignored.
    """
    from tercet.checks.reading import read_known
    from tercet.cli.inputs import read_test_rows
    from tercet.cli.outputs import check_model_output
    from tercet.tabular.regressor import load

    check_model_output(output, model_file, test)
    model = load(model_file)
    read = read_test_rows(
        test, model, options.Reading(sheet, encoding, category, header_row=header_row)
    )
    rows = read_known(model, read.X, read.y, read.weight, read.censored, model.outline())
    if rows.side.any():
        row = rows.label[rows.side.any(axis=1).argmax()]
        raise TercetError(f"the guarantee needs the targets themselves, but row {row} is censored")
    model.conformalize(rows.inputs, rows.y, groups=group).save(output)
    say(f"Saved {output}, conformalized on {count(len(rows), 'row')}.")

"""`tercet inspect`: how each column of a table is read, with no fit."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tercet.cli import options
from tercet.cli.console import count, say
from tercet.errors import TercetError

if TYPE_CHECKING:
    import pandas as pd

    from tercet.files import Table
    from tercet.tabular.encoding import TableEncoder
    from tercet.tabular.model.fitted import Fitted

_MOST_CATEGORIES_SHOWN = 5

_Account = tuple[list[dict[str, Any]], list[str]]
"""An entry for each column of the file, and notes."""


def inspect(
    source: Annotated[Path, Argument(metavar="TABLE", help="As for tercet fit; - to pipe it.")],
    model_file: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Read it as this model would.")
    ] = None,
    target: Annotated[
        list[str] | None, Option("--target", "-t", metavar="COLUMN", help="Read it as a target.")
    ] = None,
    ignore: options.Ignore = None,
    category: options.Category = None,
    keep: options.Keep = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
    as_json: options.AsJson = False,
) -> None:
    """Show how each column of a table is read, with no fit."""
    from tercet.cli.inputs import layout_of, read_for_model
    from tercet.files import read_table

    reading = options.Reading(sheet, encoding, category, keep, header_row)
    if model_file is None:
        table = read_table(source, **layout_of(reading))
        account = partial(_as_for_fit, table, target or [], ignore or [], reading)
    else:
        if target or ignore or keep:
            raise TercetError("--target, --ignore and --keep are settled by the model; drop them")
        from tercet.tabular.model.file import read_model

        fitted = read_model(model_file).fitted
        table = read_table(source, **read_for_model(reading, fitted))
        account = partial(_as_for_model, table, fitted)
    try:
        columns, notes = account()
    except TercetError:
        say(*table.notes)  # a mistaken sheet or encoding may be the cause
        raise
    result = {"rows": len(table.values), "columns": columns, "notes": [*table.notes, *notes]}
    print(json.dumps(result) if as_json else _describe(result))


def _as_for_fit(
    table: "Table", targets: list[str], ignore: list[str], reading: options.Reading
) -> _Account:
    from tercet.cli.inputs import choose_inputs, find_roles
    from tercet.tabular.encoding.account import account_for_table

    taken = find_roles(table.values, [*targets, *dict.fromkeys(ignore)])
    X, notes = choose_inputs(table, taken, reading)
    encoder = _fit_encoder(X, table.values.iloc[:, taken[: len(targets)]])
    notes += encoder.notes[: -1 if encoder.columns else None]  # the last sums up the columns
    return account_for_table(table.values, X, encoder, taken[: len(targets)]), notes


def _as_for_model(table: "Table", fitted: "Fitted") -> _Account:
    from tercet.files.names import loosen
    from tercet.tabular.encoding.account import account_for_groups, account_for_table

    X, wanted = table.values, set(map(loosen, fitted.targets))
    names = list(map(loosen, X.columns))
    targets = [position for position, name in enumerate(names) if name in wanted]
    columns = account_for_table(X, X, fitted.encoder, targets)
    if fitted.groups is not None and (groups := loosen(fitted.groups.column)) in names:
        columns[names.index(groups)] = account_for_groups(X.iloc[:, names.index(groups)])
    return columns, _unfamiliar(fitted.encoder, X)


def _fit_encoder(X: "pd.DataFrame", targets: "pd.DataFrame") -> "TableEncoder":
    """A refusal names every column at fault, so that all can be mended at once."""
    import numpy as np

    from tercet.files.decimals import find_shared_marks
    from tercet.files.numbers import read_limits
    from tercet.tabular.encoding import TableEncoder
    from tercet.tabular.encoding.kinds import fit_column
    from tercet.tabular.encoding.markers import find_target_markers

    try:
        y = [read_limits(cells)[0] for _, cells in targets.items()]
        y = [np.where(find_target_markers(each), np.nan, each) for each in y]
        return TableEncoder.fit(X, np.column_stack(y) if y else None)
    except TercetError as error:
        refusals = [str(error)]
        for (_, cells), mark in zip(X.items(), find_shared_marks(X), strict=True):
            try:
                fit_column(cells, [], mark)
            except TercetError as another:
                refusals.append(str(another))
        raise TercetError("\nError: ".join(dict.fromkeys(refusals))) from error


def _unfamiliar(encoder: "TableEncoder", X: "pd.DataFrame") -> list[str]:
    from tercet.files.cells import as_text, describe_first

    cells, unknown = encoder.locate(X), encoder.transform(X).unknown
    return [
        f"The {describe_first(as_text(column), flags)}, unlike any in training."
        for (_, column), flags in zip(cells.items(), unknown.T, strict=True)
        if flags.any()
    ]


def _describe(result: dict[str, Any]) -> str:
    rows = [("column", "kind", "gaps", "values")]
    for column in result["columns"]:
        name = repr(column["name"])[1:-1]  # no control character reaches the terminal
        rows.append((name, column["kind"], f"{column['gaps']:,}", _values(column)))
    names, kinds, gaps = (max(len(row[i]) for row in rows) for i in range(3))
    lines = [f"{a:<{names}}  {b:<{kinds}}  {c:>{gaps}}  {d}".rstrip() for a, b, c, d in rows]
    return "\n".join([count(result["rows"], "row"), *lines, *result["notes"]])


def _values(column: dict[str, Any]) -> str:
    from tercet.files.names import list_names

    if "categories" in column:
        return list_names(column["categories"], most=_MOST_CATEGORIES_SHOWN)
    if column.get("min") is None:
        return ""
    ends = (
        end if isinstance(end, str) else f"{end:.10g}" for end in (column["min"], column["max"])
    )
    return ", ".join([" to ".join(dict.fromkeys(ends)), *column["details"]])

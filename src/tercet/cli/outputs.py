"""What commands write: a table with results added, totals, scores; and where they may write."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from tercet.cli.console import count, say
from tercet.cli.inputs import note_missing_groups, read_for_model
from tercet.cli.options import Reading
from tercet.errors import TercetError
from tercet.files import Table, check_output, open_output, read_chunks, to_csv
from tercet.files.json_text import to_json
from tercet.files.names import quote

if TYPE_CHECKING:
    from tercet.tabular.model.fitted import Fitted

_TABLE_FORMATS = {".csv", ".tsv", ".xlsx", ".parquet"}
_OTHER_FORMATS = {".xlsx", ".xls", ".ods", ".parquet", ".json", ".gz", ".zip", ".tercet"}


def check_table_output(output: Path | None, *inputs: Path) -> None:
    """Refuse, before any work is done, a path that cannot take CSV or is one of the inputs."""
    check_output(output, *inputs)
    if output is not None and output.suffix.lower() in _OTHER_FORMATS:
        raise TercetError(f"results are written as CSV; name the file {output.with_suffix('.csv')}")


def check_model_output(output: Path, *inputs: Path) -> None:
    """The same for a model, which must not take the place of a table."""
    if str(output) == "-" or output.suffix.lower() in _TABLE_FORMATS:
        raise TercetError(f"-o names the model's file, as in -o model.tercet; got {output}")
    check_output(output, *inputs)


def check_page_output(output: Path | None, *inputs: Path) -> None:
    """The same for the report."""
    check_output(output, *inputs)
    if output is not None and output.suffix.lower() not in {"", ".html", ".htm"}:
        raise TercetError(f"the report is an HTML page; name it {output.with_suffix('.html')}")


def print_json(result: Any) -> None:
    print(to_json(result))


def open_model(model_file: Path, source: Path, output: Path | None) -> "Fitted":
    """Read a model without scikit-learn, once it is known that `output` can take its results."""
    from tercet.tabular.model.file import read_model

    check_table_output(output, model_file, source)
    return read_model(model_file).fitted


def write_results(
    fitted: "Fitted",
    source: Path | Table,
    output: Path | None,
    results: Callable[[Any], dict[str, Any]],
    reading: Reading,
) -> None:
    """Write each row of `source` as it came, then what `results` makes of its predictive."""
    rows, unfamiliar, names = 0, 0, None
    with open_output(output) as stream:
        for chunk in _chunks(fitted, source, reading):
            added = fitted.tabulate(chunk.values, results, n_jobs=-1).set_axis(chunk.cells.index)
            names = names or make_room(list(chunk.cells.columns), set(added.columns))
            both = pd.concat([chunk.cells.set_axis(names, axis=1), added], axis=1)
            stream.write(to_csv(both, header=not rows, separator=separator_of(output)))
            stream.flush()
            rows += len(both)
            unfamiliar += int(added["extrapolating"].sum())
    note_extrapolation(unfamiliar, rows)
    note_output(output, count(rows, "row"))


def write_totals(
    fitted: "Fitted",
    source: Path | Table,
    output: Path | None,
    by: str | None,
    level: float,
    reading: Reading,
) -> None:
    """Write the predicted sum of the rows of `source`, or one for each value of column `by`."""
    from tercet.tabular.model.totals import caveats, predict_total

    tables = (chunk.values for chunk in _chunks(fitted, source, reading))
    totals = written = predict_total(fitted, tables, by, level)
    if by is not None:
        [name] = make_room([by], set(totals.columns))
        written = totals.rename_axis(name).reset_index()
    with open_output(output) as stream:
        stream.write(to_csv(written, separator=separator_of(output)))
    say(*caveats(fitted))
    if fitted.conformal is not None:
        say("The conformal guarantee is for single rows. Totals come from the model itself.")
    note_extrapolation(int(totals["extrapolating"].sum()), int(totals["rows"].sum()))
    note_output(output, count(len(totals), "total"))


def as_if_read(values: pd.DataFrame) -> Table:
    return Table(values=values, cells=values.astype(str), notes=[], row_labels={})


def _chunks(fitted: "Fitted", source: Path | Table, reading: Reading) -> Iterator[Table]:
    if isinstance(source, Table):
        yield source
        return
    for number, chunk in enumerate(read_chunks(source, **read_for_model(reading, fitted))):
        say(*chunk.notes)
        if not number:
            note_missing_groups(fitted, chunk.values)
        yield chunk


def separator_of(output: Path | None) -> str:
    return "\t" if output is not None and output.suffix.lower() == ".tsv" else ","


def note_extrapolation(unfamiliar: int, rows: int) -> None:
    if unfamiliar:
        say(f"Extrapolating on {unfamiliar:,} of {count(rows, 'row')}: unlike any in training.")


def note_output(output: Path | None, written: str) -> None:
    if output is not None and str(output) != "-":
        say(f"Wrote {written} to {output}.")


def make_room(names: list[str], results: set[str]) -> list[str]:
    """Programs look for the results by name, so an input column of the same name gives way."""
    for position, name in enumerate(list(names)):
        if name in results:
            renamed = name
            while renamed in results or renamed in names:
                renamed = f"input_{renamed}"
            names[position] = renamed
            say(f"The input's column {quote(name)} is written as {quote(renamed)}.")
    return names

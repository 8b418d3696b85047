"""Stream a table back out with result columns added."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from tercet.cli.console import count, say
from tercet.cli.inputs import read_for_model
from tercet.cli.options import Reading
from tercet.errors import TercetError
from tercet.files import check_output, open_output, read_chunks, to_csv
from tercet.files.names import quote

_OTHER_FORMATS = {".xlsx", ".xls", ".ods", ".parquet", ".json", ".gz", ".zip", ".tercet"}


def check_table_output(output: Path | None, *inputs: Path) -> None:
    """Refuse, before any work is done, a path that cannot take CSV or is one of the inputs."""
    check_output(output, *inputs)
    if output is not None and output.suffix.lower() in _OTHER_FORMATS:
        raise TercetError(f"results are written as CSV; name the file {output.with_suffix('.csv')}")


def write_results(
    model_file: Path,
    source: Path,
    output: Path | None,
    results: Callable[[Any], dict[str, Any]],
    reading: Reading,
) -> None:
    """Write each row of `source` as it came, then what `results` makes of its predictive."""
    from tercet.tabular.model.file import read_model

    check_table_output(output, model_file, source)
    fitted = read_model(model_file).fitted
    separator = "\t" if output is not None and output.suffix.lower() == ".tsv" else ","
    rows, unfamiliar, names = 0, 0, None
    with open_output(output) as stream:
        for chunk in read_chunks(source, **read_for_model(reading, fitted)):
            say(*chunk.notes)
            added = fitted.tabulate(chunk.values, results, n_jobs=-1).set_axis(chunk.cells.index)
            names = names or _make_room(list(chunk.cells.columns), set(added.columns))
            both = pd.concat([chunk.cells.set_axis(names, axis=1), added], axis=1)
            stream.write(to_csv(both, header=not rows, separator=separator))
            stream.flush()
            rows += len(both)
            unfamiliar += int(added["extrapolating"].sum())
    if unfamiliar:
        say(f"Extrapolating on {unfamiliar:,} of {count(rows, 'row')}: unlike any in training.")
    if output is not None and str(output) != "-":
        say(f"Wrote {count(rows, 'row')} to {output}.")


def _make_room(names: list[str], results: set[str]) -> list[str]:
    """Programs look for the results by name, so an input column of the same name gives way."""
    for position, name in enumerate(list(names)):
        if name in results:
            renamed = name
            while renamed in results or renamed in names:
                renamed = f"input_{renamed}"
            names[position] = renamed
            say(f"The input's column {quote(name)} is written as {quote(renamed)}.")
    return names

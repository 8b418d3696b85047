"""`tercet predict`: add predictions and intervals to each row of a table."""

from typing import TYPE_CHECKING

from tercet.cli import options
from tercet.cli.console import count, say
from tercet.errors import require_level

if TYPE_CHECKING:
    import pandas as pd


def predict(
    model_file: options.ModelFile,
    new: options.NewFile,
    output: options.OutputTable = None,
    level: options.Level = 0.9,
) -> None:
    """Add a prediction and its interval to each row of a table.

    Writes CSV: the table's own columns, then mean, sd, aleatoric_sd (noise), epistemic_sd (the
    model's doubt), lower, upper and extrapolating.
    """
    from tercet.cli.outputs import check_table_output, write_with_results
    from tercet.tabular import load

    require_level("--level", level)
    check_table_output(output, model_file, new)
    model = load(model_file)
    unfamiliar = 0

    def predict_chunk(values: "pd.DataFrame") -> "pd.DataFrame":
        nonlocal unfamiliar
        results = model.predict_table(values, level=level)
        unfamiliar += int(results["extrapolating"].sum())
        return results

    rows = write_with_results(new, output, predict_chunk)
    if unfamiliar:
        say(f"Extrapolating on {unfamiliar:,} of {count(rows, 'row')}: unlike any in training.")
    if output is not None and str(output) != "-":
        say(f"Wrote {count(rows, 'row')} to {output}.")

"""`tercet predict`: add predictions and intervals to each row of a table."""

from tercet.cli import options
from tercet.errors import require_level


def predict(
    model_file: options.ModelFile,
    new: options.NewFile,
    output: options.OutputTable = None,
    level: options.Level = 0.9,
    category: options.Category = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
) -> None:
    """Add a prediction and its interval to each row of a table.

    Writes CSV: the table's own columns, then mean, sd, aleatoric_sd (noise), epistemic_sd (the
    model's doubt), lower, upper and extrapolating.
    """
    from tercet.cli.outputs import write_results
    from tercet.tabular.model.fitted import summary_columns

    require_level("--level", level)
    reading = options.Reading(sheet, encoding, category)
    write_results(model_file, new, output, lambda dist: summary_columns(dist, level), reading)

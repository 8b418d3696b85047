"""`tercet decide`: the amount to stock for each row, given what shortage and surplus cost."""

import math
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tercet.cli import options
from tercet.errors import TercetError, require_positive

if TYPE_CHECKING:
    import pandas as pd

    from tercet.tabular import StagedRegressor

_BLOCK = 2000  # rows whose draws are held at once


def decide(
    model_file: options.ModelFile,
    new: options.NewFile,
    under_cost: Annotated[float, Option(metavar="U", help="The cost of each unit too few.")],
    over_cost: Annotated[float, Option(metavar="O", help="The cost of each unit too many.")],
    output: options.OutputTable = None,
    at_least: Annotated[
        float | None, Option(metavar="AMOUNT", help="Never decide on less, such as 0 for a stock.")
    ] = None,
) -> None:
    """Choose the amount of least expected cost for each row.

    Writes CSV: the table's own columns, then decision, expected_cost, shortage_probability (the
    chance that the outcome is greater) and extrapolating.
    """
    from tercet.cli.outputs import check_table_output, write_with_results

    require_positive("--under-cost", under_cost)
    require_positive("--over-cost", over_cost)
    if at_least is not None and not math.isfinite(at_least):
        raise TercetError(f"--at-least must be a finite number; got {at_least}")
    check_table_output(output, model_file, new)

    import pandas as pd

    from tercet.tabular import load

    model = load(model_file)

    def decide_chunk(values: pd.DataFrame) -> pd.DataFrame:
        blocks = (values.iloc[i : i + _BLOCK] for i in range(0, len(values) or 1, _BLOCK))
        return pd.concat(_decisions(model, b, under_cost, over_cost, at_least) for b in blocks)

    write_with_results(new, output, decide_chunk)


def _decisions(
    model: "StagedRegressor", X: "pd.DataFrame", under: float, over: float, least: float | None
) -> "pd.DataFrame":
    import numpy as np

    from tercet.decisions import newsvendor, newsvendor_cost
    from tercet.tabular.regressor import results_table

    dist = model.predict_distribution(X)
    amount = newsvendor(dist, under_cost=under, over_cost=over)
    amount = amount if least is None else np.maximum(amount, least)
    results = {
        "decision": amount,
        "expected_cost": newsvendor_cost(dist, amount, under_cost=under, over_cost=over),
        "shortage_probability": np.exp(dist.log_survival(amount)).round(9),
    }
    return results_table(results, model.target_names_, model.extrapolating(X))

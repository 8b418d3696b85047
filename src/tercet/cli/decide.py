"""`tercet decide`: the amount to stock for each row, given what shortage and surplus cost."""

import math
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tercet.cli import options
from tercet.cli.console import count, say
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

    model, unfamiliar = load(model_file), 0

    def decide_chunk(values: pd.DataFrame) -> pd.DataFrame:
        nonlocal unfamiliar
        blocks = (values.iloc[i : i + _BLOCK] for i in range(0, len(values) or 1, _BLOCK))
        results = pd.concat(_decisions(model, b, under_cost, over_cost, at_least) for b in blocks)
        unfamiliar += int(results["extrapolating"].sum())
        return results

    rows = write_with_results(new, output, decide_chunk)
    if unfamiliar:
        say(f"Extrapolating on {unfamiliar:,} of {count(rows, 'row')}: unlike any in training.")
    if output is not None and str(output) != "-":
        say(f"Wrote {count(rows, 'row')} to {output}.")


def _decisions(
    model: "StagedRegressor", X: "pd.DataFrame", under: float, over: float, least: float | None
) -> "pd.DataFrame":
    import numpy as np
    import pandas as pd

    from tercet.decisions import newsvendor, newsvendor_cost

    dist, names = model.predict_distribution(X), model.target_names_
    amount = newsvendor(dist, under_cost=under, over_cost=over)
    amount = amount if least is None else np.maximum(amount, least)
    results = {
        "decision": amount,
        "expected_cost": newsvendor_cost(dist, amount, under_cost=under, over_cost=over),
        "shortage_probability": np.exp(dist.log_survival(amount)).round(9),
    }
    columns = {
        f"{name}_" * (len(names) > 1) + key: values.reshape(len(X), len(names))[:, index]
        for index, name in enumerate(names)
        for key, values in results.items()
    }
    return pd.DataFrame(columns | {"extrapolating": model.extrapolating(X)})

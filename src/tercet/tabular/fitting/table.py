"""Fit a whole table: encode it, fit each target, and add what concerns them all."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from tercet.ensemble.fingerprints import Fingerprints
from tercet.rows import Rows
from tercet.tabular.detecting.layout import encode
from tercet.tabular.fitting import target
from tercet.tabular.fitting.past import past_results
from tercet.tabular.fitting.planning import TargetPlan
from tercet.tabular.fitting.together import describe_correlation, find_correlation
from tercet.tabular.model.diagnostics import Diagnostics
from tercet.tabular.model.fitted import Fitted
from tercet.tabular.model.regularities import Regularities
from tercet.tabular.settings import Settings


def fit_table(
    data: Rows, groups: Any, settings: Settings, temperatures: Sequence[float], unused: int
) -> list[Fitted]:
    """One for each temperature. `unused` counts the rows that had no target or no weight."""
    layout, rows = encode(data, groups, settings.roles, settings.time)
    if unused:
        layout.notes.append(f"{unused:,} of the rows have no target, or a weight of zero.")
    by_target, held_out = [], []
    for column in range(len(rows.names)):
        plan = TargetPlan(layout, rows, column, settings)
        by_target.append(target.fit_target(plan, temperatures))
        held_out.append(plan.held_out_levels)

    def fitted_at(temperature: float, *results: Any) -> Fitted:
        ensembles, assessments = map(list, zip(*results, strict=True))
        levels = [each.get(temperature, pd.Series()) for each in held_out]
        correlation = find_correlation(rows, ensembles, levels)
        notes = layout.notes + describe_correlation(correlation, rows.names)
        return Fitted(
            encoder=layout.encoder,
            ensembles=ensembles,
            diagnostics=Diagnostics(assessments, notes),
            flat=data.flat,
            units=data.units,
            groups=layout.groups,
            chronology=layout.chronology,
            fingerprints=Fingerprints.of(rows.inputs, rows.y),
            past_results=past_results(rows, ensembles),
            correlation=correlation,
            regularities=Regularities.of_encoded(layout.encoder, rows.inputs),
        )

    return list(map(fitted_at, temperatures, *by_target))

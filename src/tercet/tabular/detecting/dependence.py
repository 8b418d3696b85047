"""Which rows of a table belong together, for checks that fit again on a part of it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tercet.ensemble.fingerprints import row_hashes
from tercet.ensemble.protocol import Dependence
from tercet.rows import NEW_GROUP, Rows
from tercet.tabular.detecting.copies import find_copies
from tercet.tabular.detecting.layout import FEWEST_GROUPS, Layout, encode
from tercet.tabular.encoding.roles import Roles
from tercet.tabular.model.reading import read_rows


def find_dependence(rows: Rows, groups: Any, roles: Roles, time: Any, seed: int) -> Dependence:
    layout, _ = encode(rows, groups, roles, time)
    encoder, found, chronology = layout.encoder, layout.groups, layout.chronology
    encoded = read_rows(rows.inputs, encoder, found)
    key = find_copies(row_hashes(encoded.inputs, encoded.group, np.float64), rows.y, rows.side)
    if found is not None:
        key = np.where(encoded.group == NEW_GROUP, len(found.labels) + key, encoded.group)
    return Dependence(
        rows=replace(rows, inputs=_columns_in_use(rows.inputs, layout), group_key=key),
        seed=seed,
        group_column=None if found is None else found.column,
        date_column=None if chronology is None else encoder.columns[chronology.column].name,
        fewest_groups=1 if found is None else FEWEST_GROUPS,
        check_inputs=lambda X: read_rows(X, encoder, found),
    )


def _columns_in_use(X: Any, layout: Layout) -> Any:
    """In a part of the table, a running number has holes, and could pass for a measurement."""
    if not isinstance(X, pd.DataFrame) or not layout.encoder.columns:
        return X
    names = {column.name for column in layout.encoder.columns}
    names |= {layout.groups.column} if layout.groups else set()
    return X.loc[:, [str(name) in names for name in X.columns]]

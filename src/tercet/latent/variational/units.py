"""The forms in which units arrive, and their conversion to stacks of one shape."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd

from tercet.errors import TercetError
from tercet.predictive.numerics import Array


@dataclass(frozen=True, eq=False)
class Grouped:
    """Units made of any number of rows, for a model with a `log_row`.

    Args:
        rows: an array, a DataFrame or a dict of arrays, with one entry per row.
        groups: each row's unit. Any labels will do; `simulate` receives them as 0, 1, 2, ...
        units: optional data with one entry per unit, in the sorted order of the labels.
    """

    rows: Any
    groups: Any
    units: Any = None


def _numbers(data: Any) -> Any:
    """`data` as a pytree of finite NumPy arrays, the floats in float64."""

    def convert(path: Any, leaf: Any) -> Array:
        array, where = np.asarray(leaf), f"units{jax.tree_util.keystr(path)}"
        if array.dtype.kind not in "biuf":
            raise TercetError(f"{where} must hold numbers; got {array.dtype}")
        if not np.isfinite(array).all():
            raise TercetError(f"{where} must be finite; got a missing or infinite value")
        return array.astype(np.float64) if array.dtype.kind == "f" else array

    if hasattr(data, "columns"):
        data = {name: data[name] for name in data.columns}
    return jax.tree.map_with_path(convert, data, is_leaf=lambda leaf: isinstance(leaf, list))


def _length(stack: Any) -> int:
    lengths = {leaf.shape[:1] for leaf in jax.tree.leaves(stack)}
    if len(lengths) != 1 or () in lengths:
        shapes = [leaf.shape for leaf in jax.tree.leaves(stack)]
        raise TercetError(
            f"the arrays of units must share their first axis; got shapes {shapes}. "
            "Pass a list if the units differ in size"
        )
    return lengths.pop()[0]


def take(stack: Any, index: Array) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], stack)


def number_groups(groups: Any, rows: int) -> tuple[Array, pd.Index]:
    """Each row's group as a number, and the sorted labels that the numbers stand for."""
    labels = np.asarray(groups, dtype=None if hasattr(groups, "dtype") else object)
    if labels.shape != (rows,):
        raise TercetError(f"groups must have one label per row, ({rows},); got {labels.shape}")
    codes, unique = pd.factorize(labels, sort=True)
    if (codes < 0).any():
        raise TercetError(f"groups has no label in row {np.argmax(codes < 0) + 1}")
    return codes, pd.Index(unique)


def checked(units: Any) -> Any:
    """Units in the form they came in, as NumPy arrays; grouped rows are sorted by unit."""
    if isinstance(units, list):
        return [_numbers(unit) for unit in units]
    if not isinstance(units, Grouped):
        return _numbers(units)
    rows, per_unit = _numbers(units.rows), _numbers(units.units)
    codes, labels = number_groups(units.groups, _length(rows))
    if per_unit is not None and _length(per_unit) != len(labels):
        raise TercetError(
            f"Grouped.units needs one entry for each of the {len(labels)} groups; "
            f"got {_length(per_unit)}"
        )
    order = np.argsort(codes, kind="stable")
    return Grouped(take(rows, order), codes[order], per_unit)


def count(units: Any) -> int:
    if isinstance(units, Grouped):
        return int(units.groups.max(initial=-1)) + 1
    return len(units) if isinstance(units, list) else _length(units)


def stacks(units: Any) -> list[tuple[Any, Array]]:
    """What `log_joint` sees, as stacks of equal shape, each with the numbers of its units."""
    if not isinstance(units, list):
        return [(units.units if isinstance(units, Grouped) else units, np.arange(count(units)))]
    alike = defaultdict(list)
    for number, unit in enumerate(units):
        leaves, structure = jax.tree.flatten(unit)
        alike[structure, tuple(leaf.shape for leaf in leaves)].append(number)
    return [
        (jax.tree.map(lambda *parts: np.stack(parts), *(units[i] for i in found)), np.array(found))
        for found in alike.values()
    ]


def resample(units: Any, chosen: Array) -> Any:
    """Copies of the `chosen` units, which may repeat, in the form they came in."""
    if isinstance(units, list):
        return [jax.tree.map(np.copy, units[i]) for i in chosen]
    if not isinstance(units, Grouped):
        return take(units, chosen)
    sizes = np.bincount(units.groups)
    groups = np.repeat(np.arange(len(chosen)), sizes[chosen])
    moved_by = np.cumsum(sizes)[chosen] - np.cumsum(sizes[chosen])
    rows = take(units.rows, np.arange(len(groups)) + moved_by[groups])
    return Grouped(rows, groups, take(units.units, chosen))

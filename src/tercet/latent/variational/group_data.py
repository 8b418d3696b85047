"""The forms in which the groups' data arrive, and their conversion to stacks of one shape."""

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
    """Groups made of any number of rows, for a model with a `log_row`.

    Args:
        rows: an array, a DataFrame or a dict of arrays, with one entry per row.
        groups: each row's group. Any labels will do; `simulate` receives them as 0, 1, 2, ...
        units: optional data with one entry per group, in the sorted order of the labels.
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
            f"the arrays of groups must share their first axis; got shapes {shapes}. "
            "Pass a list if the groups differ in size"
        )
    return lengths.pop()[0]


def take(stack: Any, index: Array) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], stack)


def label_codes(groups: Any, rows: int) -> tuple[Array, pd.Index]:
    """Each row's group as a number, and the sorted labels that the numbers stand for."""
    labels = np.asarray(groups, dtype=None if hasattr(groups, "dtype") else object)
    if labels.shape != (rows,):
        raise TercetError(f"groups must have one label per row, ({rows},); got {labels.shape}")
    codes, unique = pd.factorize(labels, sort=True)
    if (codes < 0).any():
        raise TercetError(f"groups has no label in row {np.argmax(codes < 0) + 1}")
    return codes, pd.Index(unique)


def checked(data: Any) -> Any:
    """Groups in the form they came in, as NumPy arrays; grouped rows are sorted by group."""
    if isinstance(data, list):
        return [_numbers(group) for group in data]
    if not isinstance(data, Grouped):
        return _numbers(data)
    rows, per_group = _numbers(data.rows), _numbers(data.units)
    codes, labels = label_codes(data.groups, _length(rows))
    if per_group is not None and _length(per_group) != len(labels):
        raise TercetError(
            f"Grouped.units needs one entry for each of the {len(labels)} groups; "
            f"got {_length(per_group)}"
        )
    order = np.argsort(codes, kind="stable")
    return Grouped(take(rows, order), codes[order], per_group)


def count(data: Any) -> int:
    if isinstance(data, Grouped):
        return int(data.groups.max(initial=-1)) + 1
    return len(data) if isinstance(data, list) else _length(data)


def stacks(data: Any) -> list[tuple[Any, Array]]:
    """What `log_joint` sees, as stacks of equal shape, each with the numbers of its groups."""
    if not isinstance(data, list):
        return [(data.units if isinstance(data, Grouped) else data, np.arange(count(data)))]
    alike = defaultdict(list)
    for number, group in enumerate(data):
        leaves, structure = jax.tree.flatten(group)
        alike[structure, tuple(leaf.shape for leaf in leaves)].append(number)
    return [
        (jax.tree.map(lambda *parts: np.stack(parts), *(data[i] for i in found)), np.array(found))
        for found in alike.values()
    ]


def resample(data: Any, chosen: Array) -> Any:
    """Copies of the `chosen` groups, which may repeat, in the form they came in."""
    if isinstance(data, list):
        return [jax.tree.map(np.copy, data[i]) for i in chosen]
    if not isinstance(data, Grouped):
        return take(data, chosen)
    sizes = np.bincount(data.groups)
    groups = np.repeat(np.arange(len(chosen)), sizes[chosen])
    moved_by = np.cumsum(sizes)[chosen] - np.cumsum(sizes[chosen])
    rows = take(data.rows, np.arange(len(groups)) + moved_by[groups])
    return Grouped(rows, groups, take(data.units, chosen))

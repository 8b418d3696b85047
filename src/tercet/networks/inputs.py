"""A network's inputs: one array, or dictionaries and tuples of arrays, each with its rows first."""

from collections import namedtuple
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np

from tercet.errors import TercetError

NOT_NUMBERS = "OSUM"  # NumPy's kinds for objects, bytes, text and dates

Inputs = Any
Columns = dict[str, list[str]]
"""The column names of each data frame among some inputs, by its place in them."""


def as_arrays(inputs: Inputs, convert: Callable[[Any], Any] = np.asarray) -> Inputs:
    """Convert each array. A list is an array too, and not a container of them."""
    if isinstance(inputs, np.ndarray):
        return convert(inputs)
    return jax.tree.map(lambda leaf: convert(_of_one_kind(leaf)), inputs, is_leaf=_is_list)


def _of_one_kind(leaf: Any) -> Any:
    """NumPy would make objects of a data frame that has both flags and numbers."""
    types = leaf.dtypes if hasattr(leaf, "columns") else ()
    kinds = {getattr(each, "kind", "O") for each in types}
    return leaf.astype(float) if {"b"} < kinds <= set("biuf") else leaf


def columns_of(inputs: Inputs) -> Columns:
    return {
        jax.tree_util.keystr(path): list(map(str, leaf.columns))
        for path, leaf in jax.tree.leaves_with_path(inputs, is_leaf=_is_list)
        if hasattr(leaf, "columns")
    }


def in_order(inputs: Inputs, columns: Columns) -> Inputs:
    """With each data frame's columns as they were in training, since a network knows no names."""

    def ordered(path: jax.tree_util.KeyPath, leaf: Any) -> Any:
        names = columns.get(jax.tree_util.keystr(path))
        if names is None or not hasattr(leaf, "columns") or names == list(map(str, leaf.columns)):
            return leaf
        given = {str(name): name for name in leaf.columns}
        if missing := [name for name in names if name not in given]:
            raise TercetError(f"these rows lack columns that training had: {', '.join(missing)}")
        return leaf[[given[name] for name in names]]

    return jax.tree.map_with_path(ordered, inputs, is_leaf=_is_list)


def finite_arrays(inputs: Inputs) -> Inputs:
    """`as_arrays`, if they hold nothing but finite numbers."""
    inputs = as_arrays(inputs)
    for array in jax.tree.leaves(inputs):
        if array.dtype.kind in NOT_NUMBERS:
            raise TercetError(f"the inputs are not numbers, but {array.dtype}")
        if len(bad := np.argwhere(~np.isfinite(np.atleast_1d(array)))):
            raise TercetError(f"row {bad[0, 0]} of the inputs holds NaN or infinity")
    return inputs


def _is_list(node: Any) -> bool:
    return isinstance(node, list)


def shapes_of(inputs: Inputs) -> Any:
    return jax.tree.map(np.shape, inputs)


def row_count(inputs: Inputs) -> int:
    """The length that all the arrays share."""
    lengths = {leaf.shape[:1] for leaf in jax.tree.leaves(inputs)}
    if len(lengths) != 1 or () in lengths:
        raise TercetError(
            f"inputs need a first axis of rows, the same in every array; got {shapes_of(inputs)}"
        )
    return int(lengths.pop()[0])


def bytes_per_row(inputs: Inputs) -> int:
    """As JAX holds them; at least 1."""
    sizes = [
        int(np.prod(leaf.shape[1:])) * jax.dtypes.canonicalize_dtype(leaf.dtype).itemsize
        for leaf in jax.tree.leaves(inputs)
    ]
    return max(1, sum(sizes))


def take_rows(rows: Any, index: Any) -> Any:
    """Index the first axis of every array of a tree."""
    return jax.tree.map(lambda array: array[index], rows)


def spread_rows(rows: Any, most: int) -> Any:
    """At most so many rows of a tree, evenly spaced."""
    return take_rows(rows, slice(None, None, -(-row_count(rows) // most)))


def join_rows(parts: list[Any]) -> Any:
    """The rows of several like trees, as one."""
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def join_by_shape(parts: Iterable[Any]) -> list[Any]:
    """`join_rows` for each set of trees that differ only in their number of rows."""
    alike: dict[str, list[Any]] = {}
    for part in parts:
        alike.setdefault(str(shapes_of(take_rows(part, slice(0)))), []).append(part)
    return [join_rows(each) for each in alike.values()]


def pack(inputs: Inputs, name: str) -> tuple[Any, dict[str, np.ndarray]]:
    """A layout in JSON, and the arrays that it names. A lone array is called `name`."""
    if isinstance(inputs, dict):
        kind, items = "dict", list(inputs.items())
    elif isinstance(inputs, tuple):
        kind = "namedtuple" if hasattr(inputs, "_fields") else "tuple"
        items = list(zip(getattr(inputs, "_fields", range(len(inputs))), inputs, strict=True))
    elif isinstance(inputs, np.ndarray | None):
        return (None, {}) if inputs is None else (name, {name: inputs})
    else:
        raise TercetError(
            f"only arrays, dicts and tuples can be saved as inputs; got {type(inputs).__name__}"
        )
    layout = []
    arrays: dict[str, np.ndarray] = {}
    for place, (key, value) in enumerate(items):
        inner, held = pack(value, f"{name}/{place}")
        layout.append([key, inner])
        arrays |= held
    return {"kind": kind, "items": layout}, arrays


def unpack(layout: Any, arrays: dict[str, np.ndarray]) -> Inputs:
    """The inverse of `pack`."""
    if not isinstance(layout, dict):
        return None if layout is None else arrays[layout]
    items = {key: unpack(inner, arrays) for key, inner in layout["items"]}
    if layout["kind"] == "namedtuple":
        return namedtuple("Inputs", items)(**items)  # type: ignore[misc]
    return items if layout["kind"] == "dict" else tuple(items.values())

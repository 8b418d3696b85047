"""A network's inputs: one array, or dictionaries and tuples of arrays, each with its rows first."""

from collections import namedtuple
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np

from tercet.errors import TercetError

Inputs = Any


def as_arrays(inputs: Inputs, convert: Callable[[Any], Any] = np.asarray) -> Inputs:
    """Convert each array. A list is an array too, and not a container of them."""
    if isinstance(inputs, np.ndarray):
        return convert(inputs)
    return jax.tree.map(convert, inputs, is_leaf=lambda node: isinstance(node, list))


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

"""Carry a Python object through `jax.jit` as part of the compiled program's identity."""

import dataclasses
from contextlib import suppress
from functools import lru_cache
from types import FunctionType
from typing import Any, Generic, TypeVar

import jax

T = TypeVar("T")
NOT_COMPILED = {"compiled": False}
"""Metadata for a dataclass's field that compiled code never reads, so that any value shares it."""


@jax.tree_util.register_static
class Static(Generic[T]):
    """Equal functions and equal frozen dataclasses, such as modules' graphs, share compiled code.

    Any other object might change later, so its wrapper equals only itself.

    Args:
        compiled_part: All that compiled code reads of the value, if that is less than the whole.
    """

    def __init__(self, value: T, compiled_part: Any = None) -> None:
        self.value, self._compiled_part = value, compiled_part
        value = value if compiled_part is None else compiled_part
        self._identity: Any = value if isinstance(value, FunctionType) else object()
        if isinstance(value, FunctionType) or _is_frozen(value):
            with suppress(TypeError, ValueError, RecursionError):  # it holds arrays, or itself
                self._identity = _first_equal(_essence(value))
        self._hash = hash(self._identity)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Static) and self._identity == other._identity)

    def __reduce__(self) -> tuple[Any, ...]:
        # Hashes differ between processes, so an unpickled copy computes its own.
        return Static, (self.value, self._compiled_part)


@lru_cache(maxsize=256)
def _first_equal(essence: Any) -> Any:
    """JAX compares its static arguments at every call, which is quick if they are one object."""
    return essence


def _is_frozen(value: Any) -> bool:
    return getattr(getattr(type(value), "__dataclass_params__", None), "frozen", False)


def _essence(value: Any) -> Any:
    """What a value holds now, as nested tuples."""
    # Optax builds new closures at each call, so two `adam(1e-3)` are compared by their content.
    if isinstance(value, FunctionType) and value.__globals__["__name__"].startswith("optax."):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, _essence((cells, value.__defaults__, value.__kwdefaults__))
    if dataclasses.is_dataclass(type(value)):
        read = [each for each in dataclasses.fields(value) if each.metadata.get("compiled", True)]
        return type(value), _essence([getattr(value, each.name) for each in read])
    if isinstance(value, dict):
        return dict, _essence(list(value.items()))
    if isinstance(value, tuple | list):
        return type(value), *map(_essence, value)
    return type(value), value

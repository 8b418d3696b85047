"""Carry a Python object through `jax.jit` as part of the compiled program's identity."""

import dataclasses
from typing import Any, Generic, TypeVar

import jax

T = TypeVar("T")


@jax.tree_util.register_static
class Static(Generic[T]):
    """Equal values share compiled code. The hash is kept: a module's graph is slow to hash."""

    def __init__(self, value: T, *, by_value: bool = True) -> None:
        self.value = value
        self._identity = value if by_value else object()
        self._hash = hash(self._identity)

    @classmethod
    def of_settings(cls, value: Any) -> "Static[Any]":
        """Wrap a user's object. Only a frozen dataclass can be trusted not to change later."""
        if dataclasses.is_dataclass(value) and value.__dataclass_params__.frozen:  # type: ignore
            try:
                return cls(value)
            except TypeError:  # it holds arrays or lists
                pass
        return cls(value, by_value=False)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Static) and self._identity == other._identity)

    def __reduce__(self) -> tuple[Any, ...]:
        # Hashes differ between processes, so an unpickled copy computes its own.
        return (Static, (self.value,)) if self._identity is self.value else (_fresh, (self.value,))


def _fresh(value: T) -> Static[T]:
    return Static(value, by_value=False)

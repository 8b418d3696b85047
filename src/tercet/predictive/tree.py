"""Frozen dataclasses of arrays, which become JAX pytrees if JAX is ever imported."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import wrapt

from tercet.predictive.numerics import Array

STATIC = {"static": True}
"""The metadata of a field that is a hashable setting, and not an array."""

_FIELD_NAMES: dict[type, tuple[list[str], list[str]]] = {}


class ArrayTree:
    """Each field is an array, another such tree, None, or marked `STATIC`."""

    def __init_subclass__(cls) -> None:
        def register(jax: Any) -> None:
            jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

        wrapt.register_post_import_hook(register, "jax")

    def _flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        children, settings = _field_names(type(self))
        return [getattr(self, n) for n in children], tuple(getattr(self, n) for n in settings)

    @classmethod
    def _unflatten(cls, settings: tuple[Any, ...], children: Any) -> Self:
        # JAX rebuilds pytrees around placeholders, which the constructor's checks would refuse.
        built = object.__new__(cls)
        for names, values in zip(_field_names(cls), (children, settings), strict=True):
            vars(built).update(zip(names, values, strict=True))
        return built

    def _with_children(self, change: Callable[[Any], Any]) -> Self:
        children, settings = self._flatten()
        return self._unflatten(settings, [c if c is None else change(c) for c in children])

    def _with_arrays(self, change: Callable[[Array], Array]) -> Self:
        return self._with_children(
            lambda c: c._with_arrays(change) if isinstance(c, ArrayTree) else change(c)
        )

    @property
    def _first_array(self) -> Array:
        """It tells which array library the tree computes in."""
        first = getattr(self, _field_names(type(self))[0][0])
        return first._first_array if isinstance(first, ArrayTree) else first


def _field_names(kind: Any) -> tuple[list[str], list[str]]:
    """Those of the children, and those of the settings."""
    if kind not in _FIELD_NAMES:
        fields = dataclasses.fields(kind)
        _FIELD_NAMES[kind] = (
            [field.name for field in fields if not field.metadata.get("static")],
            [field.name for field in fields if field.metadata.get("static")],
        )
    return _FIELD_NAMES[kind]

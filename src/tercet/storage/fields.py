"""Read a model file's fields. The file chooses values, never a type, and nothing is trusted."""

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
Shape = tuple[int | None, ...]


class Fields:
    """One JSON object, whose arrays are named in `arrays`. A bad field raises `ValueError`."""

    def __init__(self, data: Any, arrays: dict[str, np.ndarray], path: str = "model") -> None:
        if not isinstance(data, dict):
            raise ValueError(f"{path} is not an object")
        self._data, self._arrays, self._path = data, arrays, path

    def __contains__(self, name: str) -> bool:
        return name in self._data

    def plain(self, name: str, kind: Any) -> Any:
        if name not in self._data:
            raise ValueError(f"{self._path} has no {name}")
        if not isinstance(value := self._data[name], kind):
            raise ValueError(f"{self._path}/{name} is a {type(value).__name__}, of the wrong type")
        return value

    def optional(self, name: str, read: Callable[..., T], *arguments: Any) -> T | None:
        return None if self.plain(name, object) is None else read(name, *arguments)

    def number(self, name: str) -> float:
        if not math.isfinite(value := self.plain(name, int | float)):
            raise ValueError(f"{self._path}/{name} is not finite")
        return float(value)

    def count(self, name: str, most: int) -> int:
        return within(name, self.plain(name, int), most, least=0)

    def choice(self, name: str, choices: Iterable[str]) -> str:
        if (value := self.plain(name, str)) not in set(choices):
            raise ValueError(f"{self._path}/{name} is {value!r}, which this tercet does not know")
        return value

    def texts(self, name: str) -> list[str]:
        if not all(isinstance(each, str) for each in self.plain(name, list)):
            raise ValueError(f"{self._path}/{name} must hold only texts")
        return self._data[name]

    def array(self, name: str, shape: Shape, dtype: Any = float) -> np.ndarray:
        """None in `shape` allows any length."""
        # Each array serves once, or a small file could stand for a huge model.
        found = self._arrays.pop(self.plain(name, str), None)
        if found is None:
            raise ValueError(f"the array of {self._path}/{name} is missing")
        if found.ndim != len(shape) or any(
            wanted not in (None, length) for wanted, length in zip(shape, found.shape, strict=True)
        ):
            raise ValueError(f"its parts disagree on the shape of {self._path}/{name}")
        return found.astype(dtype, copy=False)

    def part(self, name: str) -> "Fields":
        return Fields(self.plain(name, dict), self._arrays, f"{self._path}/{name}")

    def parts(self, name: str, most: int, least: int = 1) -> list["Fields"]:
        items = self.plain(name, list)
        within(name, len(items), most, least)
        path = f"{self._path}/{name}"
        return [Fields(item, self._arrays, f"{path}/{i}") for i, item in enumerate(items)]


def within(what: str, count: int, most: int, least: int = 1) -> int:
    if not least <= count <= most:
        raise ValueError(f"it declares {count:,} {what}, and the limit is {most:,}")
    return count


def named_arrays(value: Any, path: str, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON data. Each array goes into `arrays` under its path, which takes its place."""
    if isinstance(value, np.ndarray):
        with np.errstate(over="ignore"):
            halved = value.astype(np.float32) if value.dtype == float else value
        arrays[path] = halved if np.array_equal(halved, value) else value
        return path
    if isinstance(value, dict):
        return {key: named_arrays(item, f"{path}/{key}", arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [named_arrays(item, f"{path}/{index}", arrays) for index, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value

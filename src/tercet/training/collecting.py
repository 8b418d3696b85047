"""Spare a fit the searches for garbage, which take a twentieth of a small one's time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Importing JAX and tracing make objects by the hundred thousand, and Python's default is to search
# after every 700.
_NEW_OBJECTS = 200_000


@contextmanager
def collecting_seldom() -> Iterator[None]:
    young, *older = gc.get_threshold()
    if not 0 < young < _NEW_OBJECTS:  # the program's own choice, or that of a fit in another thread
        yield
        return
    gc.set_threshold(_NEW_OBJECTS, *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)

"""Fill the cores with threads of our own, and hold BLAS to one meanwhile."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")
_owner = threading.Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so only one caller at a time sets it and lifts it.

    A second would take the first one's limit for the state to go back to.
    """
    from threadpoolctl import threadpool_limits

    if not _owner.acquire(blocking=False):
        yield
        return
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        _owner.release()


def in_threads(function: Callable[[A], B], blocks: Iterable[A], n_jobs: int | None) -> list[B]:
    """The blocks already fill the cores, and their products are too small to share out."""
    blocks = iter(blocks)
    if len(first := list(islice(blocks, 2))) < 2:  # starting threads takes longer than a few rows
        return list(map(function, first))
    from joblib import Parallel, delayed

    with one_blas_thread():
        return list(Parallel(n_jobs, "threading")(map(delayed(function), chain(first, blocks))))

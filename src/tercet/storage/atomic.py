"""Replace a file all at once or not at all. Pipes, devices and open streams are written through."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

_MOST_LINKS = 40  # as many as Linux follows
_unfinished: set[Path] = set()


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A stream whose bytes become `path` only if the block ends without an error.

    A pipe cannot be replaced, so it gets the bytes as they come. An `OSError` names `path`.
    """
    try:
        with _open_stream(path) if is_stream(path) else _open_beside(path.resolve()) as stream:
            yield stream
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device, or a name such as /dev/stdout for a file already open."""
    return _descriptor(path) is not None or (path.exists() and not path.is_file())


def _descriptor(path: Path) -> int | None:
    """The number of the open file that `path` stands for, if it leads into /dev/fd."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _open_stream(path: Path) -> IO[bytes]:
    # Opening /dev/stdout anew would empty the file that the shell opened for appending.
    descriptor = _descriptor(path)
    return path.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb")


@contextmanager
def _open_beside(path: Path) -> Iterator[IO[bytes]]:
    partial = path.with_name(f".tercet-{secrets.token_hex(4)}.partial")
    with _removed_afterwards(partial):
        with partial.open("xb") as stream:
            if path.exists():
                shutil.copymode(path, partial)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)


@contextmanager
def _removed_afterwards(partial: Path) -> Iterator[None]:
    """SIGTERM runs no `finally`, so it is caught meanwhile, unless the program has a handler."""
    catch = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    )
    if catch:
        signal.signal(signal.SIGTERM, _terminate)
    _unfinished.add(partial)
    try:
        yield
    finally:
        partial.unlink(missing_ok=True)
        _unfinished.discard(partial)
        if catch:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _terminate(number: int, _frame: object) -> None:
    try:
        for partial in list(_unfinished):
            partial.unlink(missing_ok=True)
    finally:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

"""Keep JAX's compiled code between runs: on a small table, compiling is most of the wait."""

import contextlib
import glob
import os
import re
import stat
import warnings
from pathlib import Path
from typing import Any

# Room for some dozens of table sizes. JAX lists the folder at each write, so more would cost time.
MAX_BYTES = 100 * 2**20
# JAX warns of an entry that it cannot use, and leaves it there.
_FAILURE = re.compile(r"Error (reading|writing) persistent compilation cache entry for '(.*?)'")


def keep_compiled_code() -> None:
    """Turn on JAX's persistent cache, if its folder is safe to use. Call before importing JAX.

    The settings go through the environment, so that a command without JAX never loads it.
    """
    if "://" in os.environ.get("JAX_COMPILATION_CACHE_DIR", ""):
        return  # a bucket is for JAX to open
    chosen = os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    if chosen == "":
        return
    try:
        base = os.environ.get("XDG_CACHE_HOME")
        folder = Path(chosen or Path(base or Path.home() / ".cache") / "tercet")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (os.access(folder, os.W_OK) and _is_private(folder)):
            return
    except (OSError, RuntimeError):  # RuntimeError: there is no home folder
        return
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if chosen is None:  # A chosen folder may hold other programs' code, which is not ours to evict.
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(MAX_BYTES))
    _repair_on_failure(folder)


def _is_private(folder: Path) -> bool:
    """Whether nobody else can write there. It matters, as the entries are code that JAX runs."""
    if os.name != "posix":  # The mode says nothing on Windows, where a profile is its user's own.
        return True
    status = folder.stat()
    return status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _repair_on_failure(folder: Path) -> None:
    """Answer JAX's warnings about the cache with a repair, and show all others as before."""
    show = warnings.showwarning

    def repair_or_show(message: Warning | str, *details: Any, **more: Any) -> None:
        failure = _FAILURE.match(str(message))
        if failure is None:
            show(message, *details, **more)
            return
        with contextlib.suppress(OSError):  # A full disk costs only a compilation.
            if failure[1] == "reading":
                _forget(folder, function=failure[2])
            else:
                _add_missing_stamps(folder)

    warnings.filterwarnings("always", _FAILURE.pattern)
    warnings.showwarning = repair_or_show


def _forget(folder: Path, function: str) -> None:
    """Remove a function's entries, as JAX does not say which is damaged. It then writes anew."""
    for entry in folder.glob(f"{glob.escape(function)}-*"):
        entry.unlink(missing_ok=True)


def _add_missing_stamps(folder: Path) -> None:
    """A bounded cache takes no entry while one lacks its time of use. An empty one means oldest."""
    for entry in folder.glob("*-cache"):
        entry.with_name(entry.name.removesuffix("-cache") + "-atime").touch()

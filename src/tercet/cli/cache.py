"""Keep JAX's compiled code between runs: on a small table, compiling is most of the wait."""

import os
import warnings
from pathlib import Path


def keep_compiled_code() -> None:
    """Turn on JAX's persistent cache, if its folder can be written. Call before importing JAX.

    The settings go through the environment, so that worker processes share them.
    """
    try:
        chosen = os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
        if chosen == "":
            return
        base = os.environ.get("XDG_CACHE_HOME")
        folder = Path(chosen or Path(base or Path.home() / ".cache") / "tercet")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # the files are code that JAX runs
    except (OSError, RuntimeError):  # RuntimeError: there is no home folder
        return
    if os.access(folder, os.W_OK):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        # A damaged entry or a full disk costs only a compilation.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")

"""The compile cache of the command line: repaired, bounded and private."""

import os
import subprocess
import sys
import warnings

import pytest

from tercet.cli.cache import MAX_BYTES, keep_compiled_code

RUNS = """
import sys
from pathlib import Path

from tercet.cli.cache import keep_compiled_code

keep_compiled_code()
assert "jax" not in sys.modules
import jax

events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))


def double(x):
    return 2 * x


def comes_from_the_cache():
    jax.clear_caches()
    events.clear()
    assert float(jax.jit(double)(1.5)) == 3
    return "/jax/compilation_cache/cache_hits" in events


print(*(comes_from_the_cache() for _ in range(3)))
(entry,) = Path(sys.argv[1]).glob("jit_double-*-cache")
entry.write_bytes(entry.read_bytes()[:100])
print(*(comes_from_the_cache() for _ in range(2)))
"""


def test_a_full_cache_makes_room_and_a_damaged_entry_is_replaced(tmp_path):
    folder = tmp_path / "tercet"
    folder.mkdir(mode=0o700)
    with (folder / "jit_stale-0-cache").open("wb") as stale:  # from a run with no bound
        stale.truncate(MAX_BYTES)
    environment = {name: value for name, value in os.environ.items() if "_CACHE" not in name}
    result = subprocess.run(
        [sys.executable, "-c", RUNS, folder],
        env=environment | {"XDG_CACHE_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0 and "Warning" not in result.stderr, result.stderr
    assert result.stdout.splitlines() == ["False False True", "False True"]
    assert sum(entry.stat().st_size for entry in folder.iterdir()) < MAX_BYTES


@pytest.fixture
def environment(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)})
    return os.environ


@pytest.mark.skipif(os.name != "posix", reason="needs modes and owners")
@pytest.mark.parametrize(
    ("mode", "own", "used"),
    [(0o755, True, True), (0o775, True, False), (0o1707, True, False), (0o700, False, False)],
)
def test_a_folder_that_others_can_write_is_not_used(
    tmp_path, environment, monkeypatch, mode, own, used
):
    tmp_path.chmod(mode)
    monkeypatch.setattr(os, "getuid", lambda: tmp_path.stat().st_uid + (not own))
    keep_compiled_code()
    assert ("JAX_COMPILATION_CACHE_DIR" in environment) == used


def test_a_chosen_folder_keeps_its_own_size_and_other_warnings_still_show(environment, monkeypatch):
    shown = []
    monkeypatch.setattr(warnings, "showwarning", lambda message, *_: shown.append(str(message)))
    keep_compiled_code()
    warnings.warn("something else", stacklevel=1)
    assert shown == ["something else"]
    assert "JAX_COMPILATION_CACHE_MAX_SIZE" not in environment


def test_a_cache_in_a_bucket_is_left_to_jax(tmp_path, environment, monkeypatch):
    monkeypatch.chdir(tmp_path)
    environment["JAX_COMPILATION_CACHE_DIR"] = "gs://bucket/code"
    keep_compiled_code()
    assert environment["JAX_COMPILATION_CACHE_DIR"] == "gs://bucket/code"
    assert not list(tmp_path.iterdir())

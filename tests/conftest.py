import gc
import os
from importlib.metadata import version
from pathlib import Path

# Compiling is most of the suite's time, so its workers and their child processes share the code.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".jax_cache"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
# Each of the suite's workers has one core, on which more threads only wait for each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Without those two of LLVM's passes, code compiles a quarter sooner and runs as fast.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_cpu_parallel_codegen_split_count=1"
    " --xla_backend_extra_options=xla_cpu_disable_loop_unrolling,xla_cpu_disable_slp_vectorizer",
)
# This jaxlib still has its older code generator, which compiles in half the time.
if version("jaxlib").startswith("0.10."):
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"

import jax
import matplotlib
import pytest
from hypothesis import settings

from tercet.tabular.fitting.workers import reuse_freed_memory

reuse_freed_memory()
# Tracing makes many small objects, and frequent searches for garbage among them are slow.
gc.set_threshold(200_000, 20, 20)
matplotlib.use("Agg")
# Silent broadcasting of [n] against [n, 1] is the classic regression bug: make it loud.
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def fits():
    """Within the test, the estimator fits a line in no time. This lists each fit's `TargetPlan`."""
    from linear_fits import linear_fits

    with linear_fits() as plans:
        yield plans


@pytest.fixture
def no_pictures(monkeypatch):
    """For a test of a report's words: drawing is most of the page's time."""
    monkeypatch.setattr("tercet.report.sections.picture", lambda *arguments, **options: "")

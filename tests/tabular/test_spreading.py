"""Members on a Dask cluster or on several devices give the model that one process gives."""

import os
import signal
import subprocess
import sys
import threading
import time

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tercet import StagedRegressor

X = np.linspace(-1, 1, 100)[:, None]
Y = np.sin(3 * X[:, 0]) + np.random.default_rng(0).normal(0, 0.2, 100)


def predictions():
    return StagedRegressor(effort="quick").fit(X, Y).predict_interval(X)


@pytest.fixture(scope="module")
def local():
    return predictions()


def test_a_cluster_gives_the_local_result_even_if_a_worker_is_killed(local):
    import distributed  # here, as the next test's process reads this file too

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback)
    with cluster, distributed.Client(cluster) as client:
        pids, killed = client.run(os.getpid), []

        def kill_a_busy_worker():
            while not (busy := [name for name, tasks in client.processing().items() if tasks]):
                time.sleep(0.02)
            os.kill(pids[busy[0]], signal.SIGKILL)
            killed.append(busy[0])

        threading.Thread(target=kill_a_busy_worker, daemon=True).start()
        with joblib.parallel_config(backend="dask"):
            found = predictions()
    assert killed
    assert_array_equal(found, local)


def test_members_take_turns_over_the_devices(local):
    code = f"""
import runpy
from tercet.training.loop import Loop
used, start = set(), Loop.start
def note(loop, *arguments):
    start(loop, *arguments)
    import jax
    used.update(jax.tree.leaves(loop.state)[0].devices())
Loop.start = note
print(runpy.run_path({__file__!r})["predictions"]().tolist())
print(len(used))
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == [str(local.tolist()), "2"], done.stderr

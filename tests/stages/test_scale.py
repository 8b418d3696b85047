"""Several devices, and more data than memory should hold."""

import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
from flax import nnx
from numpy.testing import assert_allclose
from small_runs import X, Y, draws, mean_stage, posterior_stage, through, variance_stage

import tercet

SHARDED_RUN = """
import json
from small_runs import *
from tercet.training import loop

shards, compiled_scan = set(), loop._compiled_scan

def spy(options):
    def scan(task, state, rows, *others):
        shards.add(tuple(shard.data.shape[1] for shard in rows.inputs.addressable_shards))
        return compiled_scan(options)(task, state, rows, *others)
    return scan

loop._compiled_scan = spy
loader = tercet.ArrayLoader(X[:125], Y[:125], 32)
stages = mean_stage(None, loader), variance_stage(None, loader)
last = posterior_stage(tercet.PreconditionedSGLD(1e-3), loader, validation_loader=VALIDATION)
found = draws(through(*stages, last))
print(json.dumps([list(shards), found.tolist()]))
"""


def test_batches_shared_among_three_devices_give_the_one_device_result():
    output = subprocess.run(
        [sys.executable, "-c", SHARDED_RUN],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"},
        stdout=subprocess.PIPE,
        check=True,
        timeout=300,
    )
    shards, found = json.loads(output.stdout)
    assert shards == [[11, 11, 11]]
    loader = tercet.ArrayLoader(X[:125], Y[:125], 32)
    stages = mean_stage(None, loader), variance_stage(None, loader)
    state = through(*stages, posterior_stage(tercet.PreconditionedSGLD(1e-3), loader))
    assert_allclose(found, draws(state), atol=1e-3)


def test_a_loader_streams_from_disk_in_bounded_memory(tmp_path):
    rows, width, files = 1024, 1024, 96  # 4 MB a batch, 400 MB an epoch
    inputs = np.random.default_rng(0).normal(size=(rows, width)).astype(np.float32) / 32
    np.save(tmp_path / "inputs.npy", inputs)

    def loader(*, split, epoch):
        for _ in range(files):
            inputs = np.load(tmp_path / "inputs.npy")
            yield tercet.Batch(inputs, inputs[:, :1] + inputs[:, 1:2])

    rngs = nnx.Rngs(0)
    mean = nnx.Linear(width, 1, kernel_init=nnx.initializers.zeros, rngs=rngs)
    variance = tercet.GammaHead(width, 1, rngs=rngs)
    stages = mean_stage(mean, loader, 1, 0.01), variance_stage(variance, loader, 1)
    state = tercet.TrainingState()
    tracemalloc.start()
    try:
        through(*stages, state=state)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 200e6
    assert kept < 20e6
    assert set(np.argsort(np.ravel(mean.kernel[...]))[-2:]) == {0, 1}

"""Time one step of the default samplers on one core, beside that core's matrix-multiply rate.

Every run measures afresh and prints Markdown. It needs Linux, to hold the process to one core.
"""

import os
import time
from itertools import pairwise

import jax
import numpy as np
from table_summary import markdown

from tercet import StagedRegressor
from tercet.rows import Rows
from tercet.tabular.fitting import plans, recipe
from tercet.tabular.fitting.running import Run
from tercet.tabular.model.assumption import Assumption
from tercet.tabular.settings import Settings
from tercet.terms.network.architecture import Architecture

TABLES = {"concrete": (927, 8), "protein": (41_157, 9)}
SIDE, REPEATS, EPOCHS = 1024, 20, 8


class Clock:
    """An event sink that notes when each epoch of the posterior stage ends."""

    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_event(self, event) -> None:
        if (event.name, event.stage) == ("epoch_end", "posterior"):
            self.ends.append(time.perf_counter())


def peak_rate() -> float:
    """Operations a second in the product of two large float32 matrices."""
    square, matrix = jax.jit(lambda a: a @ a), jax.numpy.ones((SIDE, SIDE))
    ends = [(square(matrix).block_until_ready(), time.perf_counter())[1] for _ in range(REPEATS)]
    return 2 * SIDE**3 / np.diff(ends).min()


def operations(shape: Architecture, rows: int) -> int:
    """In the products of one gradient: forward, for the weights, and back to the layer below."""
    sizes = [shape.inputs * (1 + shape.waves), *shape.widths, 2]
    products = [fan_in * width for fan_in, width in pairwise(sizes)]
    # Nothing is learnt below the first layer unless it reads periodic features.
    return 2 * rows * (3 * sum(products) - (0 if shape.waves else products[0]))


def step_seconds(plan: plans.MemberPlan, rows: int, columns: int) -> float:
    rng, clock = np.random.default_rng(0), Clock()
    inputs = rng.standard_normal((rows, columns), np.float32)
    targets = np.sin(2 * inputs[:, :1]) + 0.3 * rng.standard_normal((rows, 1), np.float32)
    exact, weight = np.zeros(rows, int), np.ones(rows)
    table = Rows(inputs=inputs, y=targets[:, 0], side=exact, weight=weight)
    Run(
        plan=plan,
        assumption=Assumption(),
        rows=table,
        held_out=table.take([]),
        probes=None,
        epochs=EPOCHS,
        temperature=1.0,
        floor=0,
        seed=0,
        index=0,
        padded_rows=rows,
        sinks=[clock],
    ).train()
    steps = plans.FULL_BATCH_EPOCH_STEPS if plan.full_batch else plans.EPOCH_STEPS
    return float(np.median(np.diff(clock.ends))) / steps


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # before JAX counts the cores
    peak, lines = peak_rate(), []
    for table, (rows, columns) in TABLES.items():
        plan = recipe.choose(rows, columns, 1, Settings.of(StagedRegressor())).networks[0]
        read = rows if plan.full_batch else plan.batch_size
        seconds = step_seconds(plan, rows, columns)
        rate = operations(plan.shape, read) / seconds
        sizes = "-".join(map(str, plan.shape.widths))
        figures = [f"{seconds * 1e6:.0f}", f"{rate / 1e9:.1f}", f"{rate / peak:.0%}"]
        lines.append([table, type(plan.method).__name__, sizes, read, *figures])
    header = ["size of", "sampler", "layers", "rows a step", "microseconds", "GFLOP/s", "share"]
    print(markdown(header, lines))
    print(f"One core multiplies {SIDE} by {SIDE} matrices at {peak / 1e9:.0f} GFLOP/s.")


if __name__ == "__main__":
    main()

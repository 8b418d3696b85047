"""The compiled loop: every stage and every inference method takes its steps here."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tercet.networks.compiling import CpuOptions, compiled
from tercet.networks.functional import to_numpy
from tercet.predictive.numerics import Array, Key
from tercet.training.batch import Batch
from tercet.training.keys import as_key

Metrics = dict[str, Array]


class Task(Protocol):
    """A pytree that knows one training step. Its arrays are arguments of the compiled program."""

    def prepare(self, batch: Batch) -> Batch:
        """Add whatever depends on the rows alone. It runs once however often they are used."""

    def step(self, state: Any, batch: Batch, key: Key) -> tuple[Any, Metrics]: ...


def _scan(
    task: Task, state: Any, rows: Batch, seed: Array, first: Array, repeats: int | None
) -> tuple[Any, Metrics]:
    """One step per stacked batch or, given `repeats`, that many steps on a single batch."""
    key = as_key(seed)
    whole = task.prepare(jax.tree.map(lambda array: array[0], rows)) if repeats else None

    def advance(state: Any, item: tuple[Array, Any]) -> tuple[Any, Metrics]:
        index, batch = item
        batch = task.prepare(batch) if whole is None else whole
        return task.step(state, batch, jax.random.fold_in(key, index))

    indices = first + jnp.arange(repeats or len(rows.targets), dtype=np.uint32)
    return jax.lax.scan(advance, state, (indices, None if repeats else rows))


@cache
def _compiled_scan(options: CpuOptions) -> Callable[..., Any]:
    return compiled(_scan, options, static_argnames="repeats", donate_argnames="state")


class Loop:
    """Runs a task from a state. With several devices, each takes a share of every batch's rows."""

    def __init__(
        self,
        task: Task,
        seed: np.ndarray,
        devices: Sequence[Any],
        repeats: int | None = None,
        cpu_options: CpuOptions = (),
    ) -> None:
        mesh = Mesh(np.array(devices), ("rows",))
        several = len(devices) > 1
        self._everywhere = NamedSharding(mesh, PartitionSpec()) if several else devices[0]
        self._by_rows = NamedSharding(mesh, PartitionSpec(None, "rows")) if several else None
        self._task, self._seed = jax.device_put((task, seed), self._everywhere)
        self._repeats, self._scan = repeats, _compiled_scan(cpu_options)

    def start(self, state: Any, steps: int = 0) -> None:
        # A copy, because each call gives the state's memory away to its successor.
        self.state = jax.device_put(
            jax.tree.map(to_numpy, state), self._everywhere, may_alias=False
        )
        self.steps = steps

    def run(self, blocks: Iterable[Batch]) -> dict[str, float]:
        """Step through stacked batches, and return each metric's average over the steps."""
        history: list[Metrics] = []
        for rows in blocks:
            if self._by_rows is not None:
                rows = jax.device_put(rows, self._by_rows)
            # Waiting for the block before keeps a fast loader from piling blocks up in memory.
            if history:
                jax.block_until_ready(self.state)
            self.state, metrics = self._scan(
                self._task, self.state, rows, self._seed, np.uint32(self.steps), self._repeats
            )
            self.steps += self._repeats or len(rows.targets)
            history.append(metrics)
        return {
            name: float(
                np.concatenate([np.asarray(part[name]) for part in history]).mean(dtype=float)
            )
            for name in history[0]
        }

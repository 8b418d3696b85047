"""A model bound to its groups: sums of derivatives per group, in time linear in the rows.

Rows pass through compiled code in chunks of a fixed size and are then added up by group. So no
group is padded to the size of another, and data of a new length needs no new compilation.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from tercet.latent.variational import group_data
from tercet.latent.variational.terms import (
    ExpectedTerm,
    GaussianFactor,
    ParameterLayout,
    WrittenTerm,
)
from tercet.networks.compiling import compiled
from tercet.predictive.numerics import Array

# operation(term, theta, what belongs to the group, one row or group) -> a tuple of arrays
Operation = Callable[[Any, Array, Any, Any], tuple[Array, ...]]

# A chunk's entries, and the numbers that its derivatives may hold. Little data gets small chunks,
# or most of the work would go on padding.
_SMALL_CHUNK, _LARGE_CHUNK = (256, 2**18), (4096, 2**22)
_FEW_ENTRIES = 2048


@dataclass(frozen=True, eq=False)
class LatentModel:
    """The checked arguments of `VariationalEM`."""

    layout: ParameterLayout
    factor: GaussianFactor
    log_joint: Callable[..., Array] | None
    log_row: Callable[..., Array] | None
    elbo: Callable[..., Array] | None
    psi_start: Array
    simulate: Callable[..., Any] | None


class _Chunk(NamedTuple):
    term: Any
    data: Any  # padded with copies of its last entry
    owners: Array  # the group of each entry, padding included
    length: int  # entries before the padding
    starts: Array  # where each group's run of entries begins


@functools.partial(compiled, static_argnums=(0, 1))
def _apply(operation: Operation, term: Any, theta: Array, local: Any, data: Any) -> Any:
    return jax.vmap(functools.partial(operation, term, theta))(local, data)


def _chunks(term: Any, stack: Any, owners: Array, width: int, nodes: int) -> Iterator[_Chunk]:
    entry = max((leaf[0].size for leaf in jax.tree.leaves(stack)), default=1)
    size, numbers = _SMALL_CHUNK if len(owners) <= _FEW_ENTRIES else _LARGE_CHUNK
    while size > 1 and size * width * (nodes + entry + width) > numbers:
        size //= 4
    for start in range(0, len(owners), size):
        index = np.minimum(np.arange(start, start + size), len(owners) - 1)
        starts = np.flatnonzero(np.diff(owners[index], prepend=-1))
        data = group_data.take(stack, index)
        yield _Chunk(term, data, owners[index], min(size, len(owners) - start), starts)


class Criterion:
    """A model and its groups, which `group_data.checked` has seen."""

    def __init__(self, model: LatentModel, data: Any) -> None:
        self.model, self.data, self.count = model, data, group_data.count(data)
        layout, factor = model.layout, model.factor
        group_term: Any
        if model.elbo is not None:
            group_term, nodes = WrittenTerm(model.elbo, layout), 1
            self.psi_start, self.psi_logged = model.psi_start, np.zeros(len(model.psi_start), bool)
        else:
            assert model.log_joint is not None
            group_term = ExpectedTerm(model.log_joint, layout, factor, with_entropy=True)
            nodes = len(factor.quadrature()[1])
            self.psi_start, self.psi_logged = np.zeros(len(factor.logged())), factor.logged()
        parts = [(group_term, *stack) for stack in group_data.stacks(data)]
        if model.log_row is not None:
            row_term = ExpectedTerm(model.log_row, layout, factor, with_entropy=False)
            parts.append((row_term, data.rows, data.groups))
        self.entries = sum(len(owners) for _, _, owners in parts)
        width = len(layout.logged()) + len(self.psi_start)
        self._chunks = [chunk for part in parts for chunk in _chunks(*part, width, nodes)]

    def totals(
        self, operation: Operation, theta: Array, local: Any, wanted: Array | None = None
    ) -> list[Array]:
        """Each output of `operation`, summed over each group's terms: arrays `(groups, ...)`.

        `local` has one entry per group. Given the mask `wanted`, only those groups are complete.
        """
        totals: list[Array] = []
        with jax.enable_x64(True), np.errstate(invalid="ignore", over="ignore"):
            for term, data, owners, length, starts in self._chunks:
                if wanted is not None and not wanted[owners].any():
                    continue
                outputs = _apply(operation, term, theta, group_data.take(local, owners), data)
                totals = totals or [np.zeros((self.count, *out.shape[1:])) for out in outputs]
                for total, output in zip(totals, outputs, strict=True):
                    total[owners[starts]] += np.add.reduceat(np.asarray(output)[:length], starts)
        return totals

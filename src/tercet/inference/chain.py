"""The draws that a sampler retains."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tercet.errors import TercetError, require_count
from tercet.inference.posteriors import FinitePosterior
from tercet.inference.problem import PosteriorProblem
from tercet.predictive.numerics import Array

MAX_CHAIN_BYTES = 2 * 2**30


def require_schedule(burn_in: int | None, thinning: int | None) -> None:
    if burn_in is not None:
        require_count("burn_in", burn_in, least=0)
    if thinning is not None:
        require_count("thinning", thinning)


class Chain(NamedTuple):
    """Retains step t, counted from 1, when t = burn_in + k thinning for some k >= 1."""

    positions: Array
    steps: Array
    burn_in: Array
    thinning: Array

    @classmethod
    def start(
        cls, problem: PosteriorProblem, burn_in: int | None = None, thinning: int | None = None
    ) -> "Chain":
        """An empty chain. By default it drops half the run and keeps `num_draws` from the rest."""
        burn_in = problem.steps // 2 if burn_in is None else burn_in
        if thinning is None:
            thinning = max(1, (problem.steps - burn_in) // problem.num_draws)
            burn_in = max(burn_in, problem.steps - thinning * problem.num_draws)
        count, start = max(0, (problem.steps - burn_in) // thinning), problem.start
        schedule = f"{problem.steps} steps with burn_in={burn_in} and thinning={thinning}"
        if count < 2:
            raise TercetError(
                f"{schedule} retain {count} of the two or more samples that a posterior needs; "
                "train for more epochs, or lower burn_in or thinning"
            )
        if count * start.nbytes > MAX_CHAIN_BYTES:
            raise TercetError(
                f"{schedule} retain {count:,} samples, {count * start.nbytes:,} bytes, and the "
                f"limit is {MAX_CHAIN_BYTES:,}; raise thinning"
            )
        positions = np.zeros((count + 1, len(start)), start.dtype)
        return cls(positions, np.int32(0), np.int32(burn_in), np.int32(thinning))

    @property
    def burn_in_progress(self) -> Array:
        """From 0 at the first step to 1 at the end of the burn-in, and 1 from there on."""
        return jnp.minimum((self.steps + 1) / (self.burn_in + 1), 1.0)

    def record(self, position: Array) -> "Chain":
        # Every step writes to the first free row, which saves a branch; retaining moves on a row.
        free = jax.lax.div(jnp.maximum(self.steps - self.burn_in, 0), self.thinning)
        positions = jax.lax.dynamic_update_index_in_dim(self.positions, position, free, 0)
        return self._replace(positions=positions, steps=self.steps + 1)

    def posterior(self, problem: PosteriorProblem) -> FinitePosterior:
        count = max(0, int(self.steps) - int(self.burn_in)) // int(self.thinning)
        count = min(count, len(self.positions) - 1)
        return FinitePosterior(problem.family, np.array(np.asarray(self.positions)[:count]))

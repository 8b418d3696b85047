"""Several runs of one method, as one method, and whether they agree."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from tercet.errors import TercetError
from tercet.inference.convergence import effective_sample_size, rhat
from tercet.inference.posteriors import FinitePosterior, Posterior
from tercet.inference.problem import InferenceMethod, PosteriorProblem
from tercet.predictive.numerics import Key
from tercet.training.batch import Batch
from tercet.training.keys import as_key, derive_seed
from tercet.training.loop import Metrics

_FEWEST_DRAWS = 4  # each half of a chain needs a variance


@dataclass(frozen=True)
class Chains:
    """Runs `method` from `count` keys on the same batches, and pools the draws, chain by chain."""

    method: InferenceMethod
    count: int

    def init(self, problem: PosteriorProblem, key: Key) -> Any:
        keys = [as_key(derive_seed(key, f"chain {index}")) for index in range(self.count)]
        states = [self.method.init(problem, each) for each in keys]
        return jax.tree.map(lambda *leaves: np.stack(leaves), *states)

    def step(
        self, problem: PosteriorProblem, state: Any, batch: Batch, key: Key
    ) -> tuple[Any, Metrics]:
        states, metrics = jax.vmap(lambda one, own: self.method.step(problem, one, batch, own))(
            state, jax.random.split(key, self.count)
        )
        return states, {name: values.mean() for name, values in metrics.items()}

    def posterior(self, problem: PosteriorProblem, state: Any) -> Posterior:
        state, chains = jax.tree.map(np.asarray, state), []
        for index in range(self.count):
            found = self.method.posterior(problem, jax.tree.map(lambda a, i=index: a[i], state))
            chains.append(
                found.draws(index, problem.num_draws if found.num_draws is None else None)
            )
        first: FinitePosterior = chains[0]
        seeds: Any = [chain.dropout_seeds for chain in chains]
        return replace(
            first,
            positions=np.concatenate([chain.positions for chain in chains]),
            dropout_seeds=None if first.dropout_seeds is None else np.concatenate(seeds),
        )


@dataclass(frozen=True, eq=False, repr=False)
class Convergence:
    """Whether chains agree on their predictions; on a network's weights they never do.

    Attributes:
        rhat: For each target. Near 1 if all halves of all chains look alike.
        ess: For each target, the number of independent draws that all the chains are worth.
    """

    rhat: np.ndarray
    ess: np.ndarray

    @classmethod
    def of(cls, means: np.ndarray, chains: int | None) -> "Convergence":
        """From each draw's means, chain after chain. `chains` is None for independent draws."""
        if chains is None:
            raise TercetError(
                "these draws are independent ones from a single fit, so R-hat would be 1 however "
                "poor that fit is. It needs a sampler, or several chains"
            )
        if len(means) < _FEWEST_DRAWS * chains:
            raise TercetError(
                f"R-hat needs {_FEWEST_DRAWS} draws of each chain; got {len(means) // chains}"
            )
        values = np.asarray(means, float).reshape(chains, -1, *means.shape[1:])
        return cls(rhat(values), effective_sample_size(values))

    def __repr__(self) -> str:
        return (
            f"R-hat {np.median(self.rhat):.2f} (at worst {self.rhat.max():.2f}), "
            f"effective draws {np.median(self.ess):.0f} (at worst {self.ess.min():.0f})"
        )

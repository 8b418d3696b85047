"""The importance ratios of a Gaussian fit from the posterior stage, for `psis`."""

import jax
import numpy as np

from tercet.errors import TercetError, require_count
from tercet.inference.posteriors import FinitePosterior, GaussianPosterior
from tercet.stages.posterior import PosteriorStage
from tercet.training.batch import Batch
from tercet.training.feed import SCORING_BLOCK_BYTES, Feed
from tercet.training.observing import Observer
from tercet.training.state import TrainingState

_DRAWS_AT_ONCE = 64


def log_importance_ratios(
    stage: PosteriorStage, state: TrainingState, *, n_draws: int = 4000, seed: int = 0
) -> np.ndarray:
    """log prior + temperature * log likelihood - log q, up to a constant, at draws from q.

    The prior is the stage's, and the likelihood that of the network itself, not its linearisation.

    Args:
        stage, state: after `train` or `restore`, with `BayesByBackprop` or `Laplace`.
    """
    require_count("n_draws", n_draws)
    q = state.model_components.get("posterior")
    if not isinstance(q, GaussianPosterior):
        raise TercetError(
            "importance ratios need the density of a trained BayesByBackprop or Laplace fit; "
            f"the state's posterior is {q!r}"
        )
    if stage.subsamples or getattr(stage.train_loader, "subsamples", False):
        raise TercetError("importance ratios need every row, but the stage's loader subsamples")
    positions = q.draws(seed, n_draws).positions
    offsets = positions.astype(float) - q.loc
    noise = offsets / q.scale if q.scale.ndim == 1 else np.linalg.solve(q.scale, offsets.T).T
    log_prior = jax.jit(jax.vmap(lambda at: q.family.log_prior(stage.prior, at)))
    ratios = np.asarray(log_prior(positions), np.float64) + (noise**2).sum(axis=1) / 2
    chunks = np.array_split(positions, -(-n_draws // _DRAWS_AT_ONCE))
    observe = Observer(q.family.likelihood.value)
    feed = Feed(
        stage.train_loader, "train", stage.name, block_bytes=SCORING_BLOCK_BYTES, observe=observe
    )
    for block in feed.blocks(0):
        rows = block.flat()
        parts = [_log_likelihoods(FinitePosterior(q.family, some), rows) for some in chunks]
        ratios += stage.temperature * np.concatenate(parts)
    return ratios


def _log_likelihoods(draws: FinitePosterior, rows: Batch) -> np.ndarray:
    """In float64, since the ratios' tail lies in the last digits of a large sum."""
    outputs = jax.tree.map(lambda array: array.astype(float), draws.outputs(rows.inputs))
    mean, variance = np.broadcast_arrays(outputs.mean, outputs.variance)
    dist = draws.family.likelihood.value.noise.distribution(mean, variance, outputs.shape)
    seen = jax.tree.map(lambda array: np.broadcast_to(array, mean.shape), rows.observation)
    each = seen.log_score(dist)
    return (rows.sample_weight * each).reshape(len(each), -1).sum(axis=1)

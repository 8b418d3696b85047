"""Validation by a loss of the user's own."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from tercet.networks.compiling import compiled
from tercet.networks.functional import Network
from tercet.networks.inputs import as_arrays
from tercet.networks.static import Static
from tercet.predictive.numerics import Array
from tercet.training.batch import Batch
from tercet.training.keys import as_key


def average_loss(
    loss: Static[Any], network: Network, model: str, batches: Iterable[Batch]
) -> float:
    """The loss of the `model` in `network`, with each batch counted by its rows' total weight.

    The loss may ignore weights, so it sees the loader's own batches, less their weightless rows.
    """
    values, totals = [], []
    for given in batches:
        batch = Batch(as_arrays(given.inputs, np.array), np.array(given.targets))
        total = len(batch.targets)
        if given.sample_weight is not None and total:
            batch = replace(batch, sample_weight=np.array(given.sample_weight))
            by_row = batch.sample_weight.reshape(total, -1).mean(axis=1)
            batch, total = jax.tree.map(itemgetter(by_row > 0), batch), by_row.sum()
        if total:
            values.append(float(_loss(loss, network, model, batch)))
            totals.append(total)
    return float(np.average(values, weights=totals))


@partial(compiled, static_argnames="model")
def _loss(loss: Static[Any], network: Network, model: str, batch: Batch) -> Array:
    module, key = getattr(network.build(), model), as_key(np.zeros(2, np.uint32))
    return loss.value(module, batch.inputs, batch.targets, batch.sample_weight, key, False)

"""A member's posterior, out of JAX and into plain arrays."""

from dataclasses import replace

import numpy as np

from tercet.inference.posteriors import FinitePosterior
from tercet.networks.functional import Network, named_leaves
from tercet.networks.perceptron import map_weights
from tercet.tabular.fitting.population import with_drawn_population
from tercet.tabular.fitting.running import Run
from tercet.tabular.model.assembling import assemble
from tercet.tabular.model.networks import NetworkMember


def export(run: Run, posterior: FinitePosterior) -> NetworkMember:
    family, shape, masks = posterior.family, run.plan.shape, None
    if posterior.dropout_seeds is not None:
        keep = 1 - shape.dropout
        size = posterior.num_draws, shape.widths[-1]
        masks = (np.random.default_rng(run.seed).random(size) < keep) / keep
    member = assemble(
        _arrays(family.network),
        list(named_leaves(family.network.parameters)),
        np.asarray(posterior.positions),
        frozen=None if family.frozen is None else _arrays(family.frozen),
        anchor=None if posterior.anchor is None else np.asarray(posterior.anchor),
        masks=masks,
        view=run.plan.view,
        activation=run.plan.prior.activation,
        shape_size=run.assumption.likelihood.shape_size,
    )
    if shape.units and run.plan.is_chain:
        seen = np.unique(run.rows.inputs[:, shape.inputs]).astype(int)
        member = with_drawn_population(member, seen, run.seed)
    # They were sampled in float32, and kept to that they take half the room in a file.
    rounded = map_weights(lambda array: array.astype(np.float32).astype(float), member.weights)
    return replace(member, weights=rounded)


def _arrays(network: Network) -> dict[str, np.ndarray]:
    parts = network.parameters, network.fixed, network.buffers
    return {path: array for part in parts for path, array in named_leaves(part).items()}

"""A member's posterior, out of JAX and into plain arrays."""

from dataclasses import replace

import numpy as np

from tercet.inference.posteriors import FinitePosterior
from tercet.networks.functional import Network, named_leaves
from tercet.tabular.fitting.running import Run
from tercet.terms.groups import with_drawn_population
from tercet.terms.monotone import with_ends
from tercet.terms.network.assembling import assemble
from tercet.terms.network.member import NetworkMember
from tercet.terms.network.perceptron import map_weights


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
        noise_factor=1.0 if family.noise_factor is None else family.noise_factor.item(),
        shape_size=run.assumption.likelihood.shape_size,
    )
    if member.curves is not None:
        member = replace(member, curves=with_ends(member.curves, np.random.default_rng(run.seed)))
    weights, effects = member.weights, member.effects
    if effects is not None and run.plan.is_chain and run.epochs:
        seen, generator = np.unique(run.rows.group), np.random.default_rng(run.seed)
        weights, effects = with_drawn_population(weights, effects, seen, generator)
    # They were sampled in float32, and kept to that they take half the room in a file.
    rounded = map_weights(lambda array: array.astype(np.float32).astype(float), weights)
    return replace(member, weights=rounded, effects=effects)


def _arrays(network: Network) -> dict[str, np.ndarray]:
    parts = network.parameters, network.fixed, network.buffers
    return {path: array for part in parts for path, array in named_leaves(part).items()}

"""Fit and score the one member that is no network: an exact Gaussian process."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tercet.predictive import Gaussian
from tercet.predictive.observation import EXACT, Observation
from tercet.tabular.fitting.judging import Outcome
from tercet.tabular.fitting.leave_one_out import UnseenScores
from tercet.tabular.fitting.process_evidence import Covariance, Design
from tercet.tabular.fitting.process_functions import draw_member
from tercet.tabular.fitting.process_sampling import sample_chain
from tercet.tabular.fitting.running import Run
from tercet.tabular.fitting.sample import Sample
from tercet.tabular.model.assumption import Assumption

# A step's cost grows as the cube of the rows, and many rows leave little to average over.
_FEW_ROWS, _STEPS_WITH_FEW_ROWS, _STEPS = 128, 48, 16
_KERNELS_WITH_FEW_ROWS, _KERNELS = 16, 4  # each is a pass over the rows in every prediction
_MOST_OPEN_SHARE = 0.5  # of rows that are censored or on a bound; with more, the chain mixes badly
_PROBE_ROWS = 16


class Chain(NamedTuple):
    """Draws of the hyperparameters' position and of the exact targets, at a temperature of 1."""

    design: Design
    states: list[tuple[np.ndarray, np.ndarray]]


def suits_process(assumption: Assumption, sample: Sample) -> bool:
    """Whether a process can describe this target. It has no chance of its own for an atom."""
    is_open = (sample.side != EXACT) | (sample.y == assumption.low) | (sample.y == assumption.high)
    return not assumption.hurdle and is_open.mean() <= _MOST_OPEN_SHARE


def conclude_process(run: Run, chain: Chain | None, temperature: float) -> tuple[Chain, Outcome]:
    """As `conclude` does for a network. The chain is what another temperature can use again."""
    seen, chain = _seen(run), chain or _sample(run)
    design, states = chain
    kernels = _KERNELS_WITH_FEW_ROWS if len(seen.value) <= _FEW_ROWS else _KERNELS
    kept, left_out = [], []
    for step, (position, z) in enumerate(states):
        covariance = Covariance(design, position, temperature)
        left_out.append(covariance.left_out(z))
        if step % (len(states) // kernels) == 0:
            kept.append((covariance, z))

    generator = np.random.default_rng([run.seed, 1])
    member = draw_member(kept, run.plan.draws // kernels, run.plan.view, generator)
    # The function is integrated out exactly, which leaves importance sampling only the row's
    # slight pull on the hyperparameters to undo (Vehtari et al., 2016).
    means, variances = np.swapaxes(left_out, 0, 1)
    draws = Gaussian(means, np.sqrt(variances))
    scores = UnseenScores.of(draws, seen, np.minimum(design.weight, 1), np.inf)
    log_jacobian = run.assumption.likelihood.log_jacobian(*_targets(run))
    return chain, Outcome(
        member=member,
        scores=replace(scores, log_score=scores.log_score + log_jacobian),
        probes=member.means(design.inputs[:_PROBE_ROWS]),
        fault=None,
    )


def _sample(run: Run) -> Chain:
    seen, inputs = _seen(run), run.rows.inputs.astype(float)
    weight = run.rows.sample_weight.astype(float)
    is_closed = np.broadcast_to(True if seen.side is None else seen.side == EXACT, weight.shape)
    design = Design(
        inputs=inputs[:, : 1 + max(np.flatnonzero(inputs.any(axis=0)), default=0)],  # less padding
        weight=weight,
        missing_weight=float(np.sum(1 - weight[is_closed])),
        floor=run.floor,
    )
    steps = _STEPS_WITH_FEW_ROWS if len(inputs) <= _FEW_ROWS else _STEPS
    return Chain(design, list(sample_chain(design, seen, steps, np.random.default_rng(run.seed))))


def _targets(run: Run) -> tuple[np.ndarray, np.ndarray | None]:
    rows = run.rows
    return rows.targets[:, 0], None if rows.censored is None else rows.censored[:, 0]


def _seen(run: Run) -> Observation:
    return run.assumption.likelihood.observe(*_targets(run))

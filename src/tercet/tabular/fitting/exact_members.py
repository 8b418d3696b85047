"""Fit the members that are no networks: a straight line, and a Gaussian process."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tercet.predictive.observation import EXACT
from tercet.rows import Rows
from tercet.tabular.fitting.plans import LINE
from tercet.tabular.fitting.running import Run
from tercet.tabular.model.assumption import Assumption
from tercet.terms.line import LineMember
from tercet.terms.member import Member
from tercet.terms.process.evidence import Covariance, Design
from tercet.terms.process.functions import draw_member
from tercet.terms.process.sampling import sample_chain

# A step's cost grows as the cube of the rows, and many rows leave little to average over.
_FEW_ROWS, _STEPS_WITH_FEW_ROWS, _STEPS = 128, 48, 16
_KERNELS_WITH_FEW_ROWS, _KERNELS = 16, 4  # each is a pass over the centres in every prediction
_SHORT_SHARE = 1 / 4  # of those steps and kernels, for a process that is only to be judged
_SPARE_ROWS = 10  # so many cannot lie on the others' line by chance
_GLANCE = 2000  # rows, which are enough to rule out nearly every long table
_ROUNDING = 1e-5  # of the target's sd: what is left of values that went through float32
_MOST_OPEN_SHARE = 0.5  # of rows that are censored or on a bound; with more, the chain mixes badly


class KernelDraws(NamedTuple):
    """Draws of the hyperparameters' position and of the exact targets, at a temperature of 1."""

    design: Design
    states: list[tuple[np.ndarray, np.ndarray]]


def suits_process(assumption: Assumption, rows: Rows) -> bool:
    """Whether a process can describe this target. It has no chance of its own for an atom."""
    if assumption.exposure or assumption.monotone:
        return False
    is_open = (rows.side != EXACT) | (rows.y == assumption.low) | (rows.y == assumption.high)
    return not assumption.hurdle and is_open.mean() <= _MOST_OPEN_SHARE


def suits_line(assumption: Assumption, rows: Rows) -> bool:
    """A line takes each target at its value, so none may be censored or have a known error."""
    if assumption.exposure is not None:
        is_described = assumption.exposure.size is None and not assumption.monotone
    else:
        is_described = suits_process(assumption, rows)
    return is_described and rows.censoring is None and rows.y_sd is None


def is_a_line(run: Run) -> bool:
    """Whether the inputs give every target exactly, as they give a sum or a change of units."""
    if run.assumption.exposure is not None:
        return False
    rows, assumption = run.rows, run.assumption
    if len(rows) > _GLANCE and not _lie_on_a_line(rows.take(slice(_GLANCE)), assumption):
        return False
    return _lie_on_a_line(rows, assumption)


def _lie_on_a_line(rows: Rows, assumption: Assumption) -> bool:
    z = _less_offset(assumption.likelihood.to_networks_scale(rows.y), rows)
    design = np.column_stack([np.ones(len(z)), rows.inputs])
    slopes, _, rank, _ = np.linalg.lstsq(design, z)
    has_spare_rows = len(np.unique(z)) >= rank + _SPARE_ROWS
    return bool(has_spare_rows and abs(z - design @ slopes).max() < _ROUNDING)


def fit_exact(run: Run) -> tuple[Member, KernelDraws | None]:
    """The member, and what another run of a process can start from."""
    plan, generator = run.plan, np.random.default_rng([run.seed, 1])
    if (exposure := run.assumption.exposure) is not None:
        line = exposure.line_member(run.rows, run.temperature, plan.view, plan.draws, generator)
        return line, None
    if plan.kind == LINE:
        z = run.assumption.likelihood.to_networks_scale(run.rows.y)
        rows = replace(run.rows, y=_less_offset(z, run.rows))
        line = LineMember.fit(rows, run.floor, run.temperature, plan.view, plan.draws, generator)
        return line, None
    drawn = run.start
    if drawn is None or len(drawn.design.inputs) != len(run.rows):
        drawn = sample_kernels(run)
    design, states = drawn
    kept = [(Covariance(design, position, run.temperature), z) for position, z in states]
    return draw_member(kept, max(1, plan.draws // len(kept)), plan.view, generator), drawn


def _less_offset(z: np.ndarray, rows: Rows) -> np.ndarray:
    return z if rows.offset is None else z - rows.offset


def sample_kernels(run: Run) -> KernelDraws:
    """A process's chain, from the end of the one in `run.start` or else from the mode."""
    inputs, weight = run.rows.inputs, run.rows.weight
    seen = run.assumption.likelihood.observe(run.rows.y, run.rows.censoring)
    seen = seen._replace(value=_less_offset(seen.value, run.rows))
    is_closed = np.broadcast_to(True if seen.side is None else seen.side == EXACT, weight.shape)
    width, start = 1 + max(np.flatnonzero(inputs.any(axis=0)), default=0), None  # less padding
    if run.start is not None:
        width, start = run.start.design.inputs.shape[1], run.start.states[-1][0]
    design = Design(
        inputs=inputs[:, :width],
        weight=weight,
        missing_weight=float(np.sum(1 - weight[is_closed])),
        floor=run.floor,
        known=0.0 if run.rows.error_variance is None else run.rows.error_variance,
    )
    is_few = len(inputs) <= _FEW_ROWS
    steps, kernels = (
        (_STEPS_WITH_FEW_ROWS, _KERNELS_WITH_FEW_ROWS) if is_few else (_STEPS, _KERNELS)
    )
    count = round(steps * (_SHORT_SHARE if run.is_only_judged else 1))
    states = list(sample_chain(design, seen, count, np.random.default_rng(run.seed), start))
    return KernelDraws(design, states[:: steps // kernels])

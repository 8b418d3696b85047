"""Train a member, score it on rows it did not learn from, and run it again if it went wrong."""

from contextlib import suppress
from dataclasses import dataclass, replace

import jax
import numpy as np

from tercet.errors import TrainingError
from tercet.inference.convergence import effective_sample_size
from tercet.likelihoods import Outputs
from tercet.tabular.fitting.exporting import export
from tercet.tabular.fitting.leave_one_out import UnseenScores
from tercet.tabular.fitting.level import level_shifts, shifted
from tercet.tabular.fitting.running import Run
from tercet.tabular.model.diagnostics import Fault
from tercet.tabular.model.member import Member
from tercet.training.batch import Batch
from tercet.training.state import TrainingState

_PROBE_ROWS = 64
_COLLAPSED_NLL = 3.5  # on a typical row, where a constant prediction scores about 1.15
# A typical row's optimism, in nats, past which importance sampling cannot take a row back out.
_OVERFITTING_OPTIMISM = 1.6


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A member that finished.

    Attributes:
        scores: Of the judged rows, in the target's own units.
        probes: Each draw's mean at a few rows, in the chain's order; None unless it is a chain.
    """

    member: Member
    scores: UnseenScores
    probes: np.ndarray | None
    fault: Fault | None
    rerun: bool = False


def conclude(
    run: Run, warm: TrainingState | None, temperature: float
) -> tuple[TrainingState | None, Outcome | None]:
    """The warm start, made now if None is given, and the outcome; None if two runs diverge."""
    # The caller's precision would reach its own thread but no other, so none of them takes it.
    with jax.enable_x64(False):
        warm = warm or _warm_up(run)
        first = _attempt(run, warm, temperature)
        if first is not None and first.fault in (None, Fault.OVERFITS):
            return warm, first
        run = replace(run, seed=run.seed + 2)  # the next is its loader's
        second = _attempt(run, _warm_up(run), temperature)
        return warm, first if second is None else replace(second, rerun=True)


def outputs_at(member: Member, rows: Batch, width: int) -> Outputs:
    """At a run's own rows, whose inputs may end with the unit."""
    unit = rows.inputs[:, width:].sum(axis=1).astype(int)
    return member.draws(rows.inputs[:, :width].astype(float), unit).outputs


def _warm_up(run: Run) -> TrainingState | None:
    with suppress(TrainingError):
        return run.warm_up()
    return None


def _attempt(run: Run, warm: TrainingState | None, temperature: float) -> Outcome | None:
    if warm is None:
        return None
    try:
        member = export(run, run.infer(warm, temperature))
    except TrainingError:
        return None
    rows, likelihood = run.held_out or run.rows, run.assumption.likelihood
    outputs = outputs_at(member, rows, run.plan.shape.inputs)
    if not all(np.isfinite(each).all() for each in outputs if each is not None):
        return None
    y, side = rows.targets[:, 0], None if rows.censored is None else rows.censored[:, 0]
    # All of a heavy row is left out, or its other copies would reward overfitting it.
    power = temperature * rows.sample_weight * (run.held_out is None)
    seen, is_stuck = likelihood.observe(y, side), _is_stuck(outputs)
    if run.held_out is None and not is_stuck:
        shifts = level_shifts(likelihood.noise, outputs, seen, power, run.seed)
        member, outputs = shifted(member, shifts), outputs._replace(mean=outputs.mean + shifts)
    probes = outputs.mean[:, :: -(-len(y) // _PROBE_ROWS)] if run.plan.is_chain else None
    ess = np.inf if probes is None else float(np.median(effective_sample_size(probes[None])))
    draws = likelihood.noise.distribution(*outputs)
    scores = UnseenScores.of(draws, seen, power, ess)
    in_own_units = replace(scores, log_score=scores.log_score + likelihood.log_jacobian(y, side))
    fault = Fault.STUCK if is_stuck else _fault(scores)
    return Outcome(member=member, scores=in_own_units, probes=probes, fault=fault)


def _is_stuck(outputs: Outputs) -> bool:
    return len(outputs.mean) > 1 and not np.ptp(outputs.mean, axis=0).any()


def _fault(scores: UnseenScores) -> Fault | None:
    if -np.median(scores.log_score) > _COLLAPSED_NLL:
        return Fault.COLLAPSED
    return Fault.OVERFITS if np.median(scores.optimism) > _OVERFITTING_OPTIMISM else None

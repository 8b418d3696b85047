"""Train a member, score it on rows it did not learn from, and run it again if it went wrong."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from tercet.errors import TrainingError
from tercet.inference.convergence import effective_sample_size
from tercet.tabular.fitting.running import Run
from tercet.tabular.fitting.stacking import Evidence
from tercet.tabular.model.member import Member
from tercet.training.state import TrainingState

_PROBE_ROWS = 64
_COLLAPSED_NLL = 3.5  # on a typical row, where a constant prediction scores about 1.15
_INTERPOLATING = 1.6


@dataclass(frozen=True)
class Outcome:
    """A member that finished.

    Attributes:
        probes: Each draw's mean at a few rows, in the chain's order.
        fault: `"stuck"`, `"collapsed"`, `"interpolates"`, or empty.
    """

    member: Member
    evidence: Evidence
    probes: np.ndarray
    fault: str
    rerun: bool = False


def warm_up(run: Run) -> TrainingState | None:
    with suppress(TrainingError):
        return run.warm_up()
    return None


def conclude(run: Run, warm: TrainingState | None, temperature: float) -> Outcome | None:
    """The posterior stage's outcome, or that of one more whole run. None if both diverge."""
    first = _attempt(run, warm, temperature)
    if first is not None and first.fault in ("", "interpolates"):
        return first
    run = replace(run, seed=run.seed + 2)
    second = _attempt(run, warm_up(run), temperature)
    return first if second is None else replace(second, rerun=True)


def _attempt(run: Run, warm: TrainingState | None, temperature: float) -> Outcome | None:
    if warm is None:
        return None
    try:
        member = Member.of(run.plan.shape, run.plan.view, run.infer(warm, temperature))
    except TrainingError:
        return None
    rows = run.held_out or run.rows
    weight = np.asarray(rows.sample_weight)
    means, variances = member.moments(rows.inputs.astype(float))
    if not (np.isfinite(means).all() and np.isfinite(variances).all()):
        return None
    # All of a heavy row is left out, or its other copies would reward learning it by heart.
    power = temperature * weight * (run.held_out is None)
    probes = means[:, :: -(-len(weight) // _PROBE_ROWS)]
    ess = np.median(effective_sample_size(probes[None])) if run.plan.is_chain else np.inf
    evidence = Evidence.of(means, variances, rows, power, float(ess))
    faults = {
        "stuck": len(means) > 1 and not np.ptp(means, axis=0).any(),
        "collapsed": -np.median(evidence.log_density) > _COLLAPSED_NLL,
        # Importance sampling cannot take out a row that a member has learnt by heart.
        "interpolates": np.median(evidence.optimism) > _INTERPOLATING,
    }
    fault = next((name for name, found in faults.items() if found), "")
    return Outcome(member, evidence, probes, fault)

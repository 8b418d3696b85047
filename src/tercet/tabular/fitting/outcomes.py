"""Train a member, score it on the rows that it left out, and run it again if it went wrong."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from tercet.errors import TrainingError
from tercet.likelihoods import Outputs
from tercet.predictive.observation import EXACT
from tercet.predictive.scores import log_scores
from tercet.rows import Rows
from tercet.tabular.fitting.exact_members import fit_exact
from tercet.tabular.fitting.exporting import export
from tercet.tabular.fitting.level import with_drawn_level
from tercet.tabular.fitting.recipe import SMALL_ROWS
from tercet.tabular.fitting.running import Run
from tercet.tabular.model.diagnostics import Fault
from tercet.terms.member import Member, thinned

_CHECKED_ROWS, _CHECKED_DRAWS, _JUDGED_DRAWS, _SAMPLES = 256, 8, 32, 64
_COLLAPSED_NLL = 3.5  # on a typical row, where a constant prediction scores about 1.15


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A member that finished.

    Attributes:
        log_scores: Of the rows that it left out, in the target's own units.
        misses: `(samples, rows)`: its samples there less the targets, or 0 for a censored one.
        probes: Each draw's mean at a few rows, in the chain's order; None unless it is a chain.
        end: Where it stopped, which can be a later run's `start`.
    """

    member: Member
    log_scores: np.ndarray
    misses: np.ndarray
    probes: np.ndarray | None
    end: Any
    fault: Fault | None = None
    rerun: bool = False


def conclude(run: Run) -> Outcome | None:
    """None if two runs diverge."""
    if not run.plan.is_network:
        member, end = fit_exact(run)
        return _outcome(run, member, end)
    # The caller's precision would reach its own thread but no other, so none of them takes it.
    with jax.enable_x64(False):
        first = _attempt(run)
        if first is not None and first.fault is None:
            return first
        second = _attempt(replace(run, seed=run.seed + 2, start=None))  # the next is its loader's
        return first if second is None else replace(second, rerun=True)


def _attempt(run: Run) -> Outcome | None:
    try:
        posterior, end = run.train()
    except TrainingError:
        return None
    if run.is_only_judged and run.plan.is_chain:
        posterior = posterior.thinned(_JUDGED_DRAWS)
    member, some = export(run, posterior), run.rows.take(slice(_CHECKED_ROWS))
    outputs = thinned(member, min(_CHECKED_DRAWS, member.num_draws)).draws(some).outputs
    if not all(np.isfinite(each).all() for each in outputs if each is not None):
        return None
    fault = _fault(run, some, outputs)
    if run.plan.samples_noise and len(run.rows) <= SMALL_ROWS and not (run.is_only_judged or fault):
        member = with_drawn_level(member, run)
    return replace(_outcome(run, member, end), fault=fault)


def _outcome(run: Run, member: Member, end: Any) -> Outcome:
    scores, misses, probes = np.zeros(0), np.zeros((_SAMPLES, 0)), None
    if len(rows := run.held_out):
        draws = run.assumption.likelihood.distribution(*member.draws(rows).outputs)
        scores = log_scores(draws.pooled(), rows.y, rows.side)
        samples = draws[np.arange(_SAMPLES) * member.num_draws // _SAMPLES].sample(run.seed)
        misses = np.where(rows.side == EXACT, samples - rows.y, 0)
    if run.probes is not None:
        probes = member.draws(run.probes).outputs.mean
    return Outcome(member=member, log_scores=scores, misses=misses, probes=probes, end=end)


def _fault(run: Run, rows: Rows, outputs: Outputs) -> Fault | None:
    """Judged on training rows, since a few held-out ones could all be hard by chance."""
    if len(outputs.mean) > 1 and not np.ptp(outputs.mean, axis=0).any():
        return Fault.STUCK
    likelihood = run.assumption.likelihood
    seen = likelihood.observe(rows.y, rows.censoring)
    score = np.median(seen.log_score(likelihood.noise.distribution(*outputs).pooled()))
    if run.assumption.exposure is not None:  # its scores are in the target's own units
        score += np.median(np.log(np.where(rows.y > 0, rows.y, 1)))
    return Fault.COLLAPSED if -score > _COLLAPSED_NLL else None

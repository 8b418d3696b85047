"""The members' weights, from their scores on rows that they left out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.ensemble.scoring import tamed
from tercet.ensemble.stacking import stack
from tercet.errors import TrainingError
from tercet.inference.convergence import effective_sample_size, rhat
from tercet.tabular.fitting.outcomes import Outcome
from tercet.tabular.fitting.plans import MemberPlan
from tercet.tabular.model.diagnostics import Fault, MemberRecord

# A log score hardly feels a member that is far less exact than the best, but the mean does. So those
# whose errors on a typical row are 3 to 20 times as large keep a small share between them, which
# guards the tails, and worse ones keep none. A lag is the logarithm of that ratio.
_LAG_OF_A_GUARD, _MOST_LAG, _GUARDS_SHARE = 1.0, 3.0, 0.02
_LEAST_EXACT_SHARE = 0.1  # of a process or a line; less is not worth its time in each prediction


@dataclass(frozen=True, eq=False)
class Entrant:
    """One kind of member, run once on each fold. An outcome is None where a run diverged."""

    plan: MemberPlan
    outcomes: list[Outcome | None]

    @property
    def finished(self) -> list[Outcome]:
        return [each for each in self.outcomes if each]

    @property
    def fault(self) -> Fault | None:
        faults = (each.fault if each else Fault.DIVERGED for each in self.outcomes)
        return min(filter(None, faults), key=list(Fault).index, default=None)

    @property
    def log_scores(self) -> np.ndarray:
        """Of every fold's rows, one fold after another."""
        return np.concatenate([each.log_scores for each in self.finished])

    def record(self, share: float, weight: np.ndarray) -> MemberRecord:
        diverged = self.fault == Fault.DIVERGED
        return MemberRecord(
            kind=self.plan.kind,
            weight=float(share),
            nll=None if diverged else -float(np.average(tamed(self.log_scores), weights=weight)),
            fault=self.fault,
            rerun=not diverged and any(each.rerun for each in self.finished),
        )


def weigh(entrants: list[Entrant], weight: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
    """Each entrant's share, by stacking on these of the held-out `rows`.

    Among the networks, the shares then move halfway to equal: a chain's luck on its fold does not
    last, and their disagreement is the error bar away from the data.
    """
    finished = [at for at, each in enumerate(entrants) if each.fault != Fault.DIVERGED]
    if not finished:
        raise TrainingError(
            "every member diverged, twice; try method='auto' or a lower temperature"
        )
    sound = np.array([at for at in finished if not entrants[at].fault] or finished)
    scores = np.stack([entrants[at].log_scores[rows] for at in sound])
    is_network = np.array([entrants[at].plan.is_network for at in sound])
    shares, lags = np.full(len(sound), 1 / len(sound)), np.zeros(len(sound))
    if scores.size:
        lags = np.median(scores[np.median(scores, axis=1).argmax()] - scores, axis=1)
        is_close = lags <= _LAG_OF_A_GUARD
        shares[is_close], shares[~is_close] = stack(scores[is_close], weight[rows]), 0
    if (evened := is_network & (shares > 0)).any():
        shares[evened] = (shares[evened] + shares[evened].mean()) / 2
    shares[~is_network & (shares < _LEAST_EXACT_SHARE)] = 0
    if (guards := is_network & (lags > _LAG_OF_A_GUARD) & (lags < _MOST_LAG)).any():
        shares[guards] = _GUARDS_SHARE / guards.sum()
    found = np.zeros(len(entrants))
    found[sound] = shares / shares.sum()
    return found


def mixed_scores(entrants: list[Entrant], weight: np.ndarray) -> np.ndarray:
    """Each held-out row's log score, under the entrants as `weigh` mixes them."""
    pairs = zip(entrants, weigh(entrants, weight), strict=True)
    parts = [each.log_scores + np.log(share) for each, share in pairs if share]
    return tamed(np.logaddexp.reduce(parts))


def convergence(entrants: list[Entrant], shares: np.ndarray) -> tuple[float | None, float | None]:
    """R-hat and effective sample size of a typical prediction; None without chains.

    Only chains of one posterior should agree, so each entrant is judged apart. With weights w,
    R-hat = sum w R-hat_e, and 1 / ESS = sum w^2 / ESS_e.
    """
    figures, weights = [], []
    for entrant, share in zip(entrants, shares, strict=True):
        chains = [each.probes for each in entrant.finished if each.probes is not None]
        if chains and share:
            probes = np.stack(chains)
            figures.append((np.median(rhat(probes)), np.median(effective_sample_size(probes))))
            weights.append(share)
    if not figures:
        return None, None
    (rhats, sizes), w = np.transpose(figures), np.divide(weights, sum(weights))
    return float(w @ rhats), float(1 / (w**2 @ (1 / sizes)))

"""The members' weights, from their scores on rows that they left out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.ensemble.stacking import stack
from tercet.errors import TrainingError
from tercet.inference.convergence import effective_sample_size, rhat
from tercet.tabular.fitting.outcomes import Outcome
from tercet.tabular.fitting.plans import MemberPlan
from tercet.tabular.model.diagnostics import Fault, MemberRecord

# A log score hardly feels a member that is far less exact than the best, but the mean does.
_MOST_LAG = 1.0  # nats on a typical row: errors about three times as large
_LEAST_SHARE = 0.1  # of the networks together, a process or a line; less is not worth its time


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
            nll=None if diverged else -float(np.average(self.log_scores, weights=weight)),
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
    scores, shares = np.stack([entrants[at].log_scores[rows] for at in sound]), np.ones(len(sound))
    is_network = np.array([entrants[at].plan.is_network for at in sound])
    if scores.size:
        best = scores[np.median(scores, axis=1).argmax()]
        is_close = np.median(best - scores, axis=1) < _MOST_LAG
        sound, is_network = sound[is_close], is_network[is_close]
        shares = stack(scores[is_close], weight[rows])
    if is_network.any():
        shares[is_network] = (shares[is_network] + shares[is_network].mean()) / 2
    found = np.zeros(len(entrants))
    found[sound] = shares * (np.where(is_network, shares @ is_network, shares) >= _LEAST_SHARE)
    return found / found.sum()


def mixture_nll(entrants: list[Entrant], weight: np.ndarray) -> float:
    """Of the held-out rows, under the entrants as `weigh` mixes them."""
    pairs = zip(entrants, weigh(entrants, weight), strict=True)
    each = [entrant.log_scores + np.log(share) for entrant, share in pairs if share]
    return -float(np.average(np.logaddexp.reduce(each), weights=weight))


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

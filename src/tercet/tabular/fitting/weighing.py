"""The members' weights, from their scores on rows that they left out."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from tercet.ensemble.scoring import tamed
from tercet.ensemble.stacking import MixtureLoss, apportion
from tercet.errors import TrainingError
from tercet.inference.convergence import effective_sample_size, rhat
from tercet.predictive.numerics import log_sum_exp
from tercet.tabular.fitting.outcomes import Outcome
from tercet.tabular.fitting.plans import LINE, MemberPlan
from tercet.tabular.model.diagnostics import Fault, MemberRecord
from tercet.terms.member import Member, thinned

# Even a small share for a member that is far less exact than the best would spoil the mean. So
# networks whose errors on a typical row are 3 to 20 times as large keep only enough between them to
# guard the tails, and worse ones keep none. A lag is the logarithm of that ratio.
_LAG_OF_A_GUARD, _MOST_LAG, _GUARDS_SHARE = 1.0, 3.0, 0.02
_FEWEST_GUARDED_ROWS = 40  # held out; on fewer, the networks are too wild to be worth even that
_LEAST_EXACT_SHARE = 0.15  # of a process or a line; less is not worth its time in each prediction
_COMPARED_NETWORKS = 3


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
    """Each entrant's share, by stacking on these of the held-out `rows`; equal on none."""
    finished = np.array([each.fault != Fault.DIVERGED for each in entrants])
    if not finished.any():
        raise TrainingError(
            "every member diverged, twice; try method='auto' or a lower temperature"
        )
    is_sound = np.array([each.fault is None for each in entrants])
    is_sound = is_sound if is_sound.any() else finished
    if not len(weight[rows]):
        return is_sound / is_sound.sum()
    scores = np.stack([each.log_scores[rows] for each in compress(entrants, is_sound)])
    lags, shares = np.full(len(entrants), np.inf), np.zeros(len(entrants))
    lags[is_sound] = np.median(scores[np.median(scores, axis=1).argmax()] - scores, axis=1)
    is_close = lags <= _LAG_OF_A_GUARD
    shares[is_close] = _loss(list(compress(entrants, is_close)), weight, rows).best_shares()

    is_network = np.array([each.plan.is_network for each in entrants])
    shares[~is_network & (shares < min(_LEAST_EXACT_SHARE, shares.max()))] = 0
    # A line calls every bend noise, which would spoil the mixture's own account of it.
    shares[[each.plan.kind == LINE for each in entrants] & (shares < shares.max())] = 0
    guards = is_network & ~is_close & (lags < _MOST_LAG)
    if guards.any() and len(weight) >= _FEWEST_GUARDED_ROWS:
        shares[guards] = _GUARDS_SHARE / guards.sum()
    return shares / shares.sum()


def evened(shares: np.ndarray, entrants: list[Entrant]) -> np.ndarray:
    """The sound networks' shares moved halfway to equal, for a table with groups or dates.

    Rows of known groups and dates say little about new ones, where the kinds' disagreement counts.
    """
    is_even = np.array([each.plan.is_network and not each.fault for each in entrants])
    return np.where(is_even, (shares + shares @ is_even / max(is_even.sum(), 1)) / 2, shares)


def mixture_loss(entrants: list[Entrant], weight: np.ndarray) -> float:
    """On the held-out rows, of the entrants as `weigh` mixes them."""
    shares = weigh(entrants, weight)
    return _loss(list(compress(entrants, shares)), weight).with_slope(shares[shares > 0])[0]


def _loss(entrants: list[Entrant], weight: np.ndarray, rows: Any = slice(None)) -> MixtureLoss:
    scores = tamed(np.stack([each.log_scores[rows] for each in entrants]))
    misses = [np.hstack([own.misses for own in each.finished])[:, rows] for each in entrants]
    return MixtureLoss.of(scores, np.stack(misses), weight[rows])


def disagreement(entrants: list[Entrant], shares: np.ndarray, weight: np.ndarray) -> float:
    """How much better the leading networks score together than apart, in nats a held-out row.

    It is 0 if they predict alike, and about v / 2 if their means have v times the noise's variance.
    It counts only as far as networks have the weight.
    """
    ranked = [entrants[place] for place in np.argsort(-shares, kind="stable")]
    leading = [each for each in ranked if each.plan.is_network and not each.fault]
    if len(leading) < 2 or not len(weight):
        return np.inf
    scores = tamed(np.stack([each.log_scores for each in leading[:_COMPARED_NETWORKS]]))
    gains = log_sum_exp(scores, 0) - np.log(len(scores)) - scores.mean(axis=0)
    networks_share = shares @ [each.plan.is_network for each in entrants]
    return float(networks_share * np.average(gains, weights=weight))


def fold_members(
    entrants: list[Entrant], shares: np.ndarray, fold: int, draws: int
) -> list[Member]:
    """The members that left out this fold, with so many draws between them."""
    pairs = zip(entrants, apportion(shares, draws), strict=True)
    return [thinned(each.finished[fold].member, count) for each, count in pairs if count]


def convergence(entrants: list[Entrant], shares: np.ndarray) -> tuple[float | None, float | None]:
    """R-hat and effective sample size of a typical prediction; None without chains.

    Only chains of one posterior should agree, so each entrant is judged apart. With shares w,
    R-hat is their weighted mean, and 1 / ESS = sum w^2 / ESS_e. An exact member's ESS is its draws.
    """
    rhats, inverse_size = [], 0.0
    for entrant, share in zip(entrants, shares, strict=True):
        chains = [each.probes for each in entrant.finished if each.probes is not None]
        if chains and share:
            probes = np.stack(chains)
            rhats.append((np.median(rhat(probes)), share))
            inverse_size += share**2 / np.median(effective_sample_size(probes))
        elif share:
            inverse_size += share**2 / sum(each.member.num_draws for each in entrant.finished)
    if not rhats:
        return None, None
    each_rhat, weights = np.transpose(rhats)
    return float(np.average(each_rhat, weights=weights)), float(1 / inverse_size)

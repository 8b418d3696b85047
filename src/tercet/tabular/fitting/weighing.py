"""The members' weights, and what their mixture would have said of rows that it had not seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special, stats

from tercet.errors import TrainingError
from tercet.inference.convergence import effective_sample_size, rhat
from tercet.predictive.numerics import log_sum_exp
from tercet.tabular.fitting.judging import Outcome
from tercet.tabular.fitting.leave_one_out import pareto_k
from tercet.tabular.fitting.plans import PROCESS, MemberPlan
from tercet.tabular.fitting.stacking import apportion, stack
from tercet.tabular.model.diagnostics import Fault, MemberRecord
from tercet.tabular.model.member import Member, thinned

_HIGH_K, _MOST_HIGH_K_SHARE = 0.7, 0.1
_NORMALITY_LEVEL = 0.01  # how often Gaussian noise gets a mixture that it does not need
_FEWEST_TESTED, _MOST_TESTED = 20, 5000
# A process keeps the rows' inputs in the model, and slows prediction. With less it is not worth it.
_LEAST_PROCESS_SHARE = 0.15
# A chain that has memorised the rows can pass for the best, since importance sampling cannot take a
# row back out of it. So where there are others to turn to, none has more weight than this.
_MOST_CHAIN_SHARE, _FEWEST_OTHERS = 0.5, 3


@dataclass(frozen=True, kw_only=True)
class Weighed:
    """
    Attributes:
        outcomes: None where a member diverged.
        stacked, counts: Each member's weight, and how many draws it therefore gives the ensemble.
        weight: That of the judged rows.
    """

    plans: list[MemberPlan]
    outcomes: list[Outcome | None]
    stacked: np.ndarray
    counts: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(
        cls,
        plans: list[MemberPlan],
        outcomes: list[Outcome | None],
        weight: np.ndarray,
        draws: int,
        evenly: bool = False,
    ) -> Self:
        """`evenly` is for rows in units: those of known units say little about a new one."""
        finished = {index: outcome for index, outcome in enumerate(outcomes) if outcome}
        if not finished:
            raise TrainingError(
                "every member diverged, twice; try method='auto' or a lower temperature"
            )
        sound = {index: each for index, each in finished.items() if not each.fault} or finished
        shares = np.zeros(len(outcomes))
        shares[list(sound)] = _stacked(sound, weight)
        if evenly:
            shares[list(sound)] = (shares[list(sound)] + 1 / len(sound)) / 2
        is_process = np.array([plan.kind == PROCESS for plan in plans])
        used, best = shares.copy(), int(shares.argmax())
        others = {index: each for index, each in sound.items() if index != best}
        saw_the_rows = sound[best].scores.log_ratios.any() and not is_process[best]
        if saw_the_rows and shares[best] > _MOST_CHAIN_SHARE and len(others) >= _FEWEST_OTHERS:
            used[list(others)] = (1 - _MOST_CHAIN_SHARE) * _stacked(others, weight)
            used[best] = _MOST_CHAIN_SHARE
        for each in (shares, used):
            each[is_process & (each < _LEAST_PROCESS_SHARE)] = 0
            each /= each.sum()
        counts = apportion(used, draws)
        return cls(plans=plans, outcomes=outcomes, stacked=shares, counts=counts, weight=weight)

    @property
    def shares(self) -> np.ndarray:
        return self.counts / self.counts.sum()

    @property
    def _kept(self) -> list[tuple[MemberPlan, Outcome, float]]:
        triples = zip(self.plans, self.outcomes, self.shares, strict=True)
        return [(plan, outcome, share) for plan, outcome, share in triples if outcome and share]

    @property
    def members(self) -> list[Member]:
        pairs = zip(self.outcomes, self.counts, strict=True)
        return [thinned(outcome.member, count) for outcome, count in pairs if outcome and count]

    @property
    def log_scores(self) -> np.ndarray:
        each = [outcome.scores.log_score + np.log(share) for _, outcome, share in self._kept]
        return log_sum_exp(np.stack(each), 0)

    @property
    def pit(self) -> np.ndarray:
        """`(2, rows)`, as in `UnseenScores`."""
        return np.sum([share * outcome.scores.pit for _, outcome, share in self._kept], axis=0)

    def nll(self, log_scores: np.ndarray) -> float:
        return -float(np.average(log_scores, weights=self.weight))

    def importance_sampling_holds(self) -> bool:
        """Whether k-hat allows the leave-one-out scores of nearly all rows."""
        return self.high_k_share() <= _MOST_HIGH_K_SHARE

    def high_k_share(self) -> float:
        ratios = np.concatenate([outcome.scores.log_ratios for _, outcome, _ in self._kept])
        return float(np.mean(pareto_k(ratios) > _HIGH_K))

    def noise_is_gaussian(self, generator: np.random.Generator) -> bool:
        """The Shapiro-Wilk test of the rows' normal scores, whatever their centre and spread."""
        low, high = self.pit[:, :_MOST_TESTED]
        scores = special.ndtri(
            (low + (high - low) * generator.random(len(low))).clip(1e-12, 1 - 1e-12)
        )
        if len(scores) < _FEWEST_TESTED or np.ptp(scores) < 1:  # too few, or no noise to speak of
            return True
        return bool(stats.shapiro(scores).pvalue > _NORMALITY_LEVEL)

    def records(self) -> list[MemberRecord]:
        return [
            MemberRecord(
                kind=plan.kind,
                weight=float(share),
                nll=self.nll(outcome.scores.log_score) if outcome else None,
                fault=outcome.fault if outcome else Fault.DIVERGED,
                rerun=outcome.rerun if outcome else False,
            )
            for plan, outcome, share in zip(self.plans, self.outcomes, self.shares, strict=True)
        ]

    def convergence(self) -> tuple[float | None, float | None]:
        """R-hat and effective sample size of a typical prediction; None without chains.

        Only chains of one posterior should agree, so each group is judged apart. With weights w,
        R-hat = sum w R-hat_g, and 1 / ESS = sum w^2 / ESS_g.
        """
        groups: dict[object, list[tuple[np.ndarray, float]]] = {}
        for plan, outcome, share in self._kept:
            if outcome.probes is not None:
                posterior = plan.kind, plan.view, getattr(outcome.member, "shape_size", 0)
                groups.setdefault(posterior, []).append((outcome.probes, share))
        total = sum(share for chains in groups.values() for _, share in chains)
        average_rhat, inverse_ess = 0.0, 0.0
        for chains in groups.values():
            probes = np.stack([draws for draws, _ in chains])
            weight = sum(share for _, share in chains) / total
            average_rhat += weight * np.median(rhat(probes))
            inverse_ess += weight**2 / np.median(effective_sample_size(probes))
        return (float(average_rhat), float(1 / inverse_ess)) if groups else (None, None)


def _stacked(outcomes: dict[int, Outcome], weight: np.ndarray) -> np.ndarray:
    return stack(np.stack([each.scores.log_score for each in outcomes.values()]), weight)

"""Spend a fit's steps where they pay, in three rounds.

1. Pilots: every kind runs briefly on each fold. They choose the scale, the noise and the kinds.
2. Trials: the kinds that earn weight go on, still without their folds, which then weigh them. They
   go on for longer while their scores still rise, as they do where there is little noise.
3. Finals: those members go on with all the rows, and ship.

So each chain is scored on rows that it has not seen, and yet no row is lost to it in the end. Where
the chains already agree on those rows, more steps could change little, and a round is brief.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tercet.ensemble.folds import Fold
from tercet.ensemble.stacking import in_turn
from tercet.tabular.fitting.pilots import run_pilots
from tercet.tabular.fitting.planning import TargetPlan
from tercet.tabular.fitting.plans import PROCESS, MemberPlan
from tercet.tabular.fitting.running import Run
from tercet.tabular.fitting.weighing import Entrant, disagreement, evened, mixture_loss, weigh
from tercet.tabular.fitting.workers import Workers

_LEAST_GAIN = 0.2  # in one leg of a trial, for there to be another: errors smaller by a tenth
_AGREEMENT = 0.025  # nats a row: chains that lie about a fifth of the noise's sd from their mean
_FEWEST_RUNS = 2  # in a fold, where exact members take most of the weight and networks need fewer
_LEAST_SHARE_TO_GO_ON = 0.05  # with less, a network ships as it was judged


class Standings(NamedTuple):
    """The trials' entrants and their shares, and the same entrants as they ship."""

    trials: list[Entrant]
    shares: np.ndarray
    finals: list[Entrant]


class Race:
    """The pilots run once, and the later rounds at each temperature."""

    def __init__(self, plan: TargetPlan, workers: Workers) -> None:
        self.plan, self.workers = plan, workers
        self.pilots, self.assumption, self._kernels = run_pilots(plan, workers)

    def at(self, temperature: float) -> Standings:
        trials = self._trials(temperature)
        shares = self._shares(trials)
        if (final := self.plan.recipe.schedule.final) is None:
            return Standings(trials, shares, trials)
        epochs = self._epochs(final, trials, shares)
        teams = [
            self._final(entrant, epochs, temperature) if share >= _LEAST_SHARE_TO_GO_ON else []
            for entrant, share in zip(trials, shares, strict=True)
        ]
        finals = [  # so does a chain that goes wrong only now
            Entrant(trial.plan, [each for each in own if each and not each.fault] or trial.outcomes)
            for trial, own in zip(trials, self.workers.outcomes(teams), strict=True)
        ]
        return Standings(trials, shares, finals)

    def _shares(self, entrants: list[Entrant]) -> np.ndarray:
        shares = weigh(entrants, self.plan.held_out_weight)
        return evened(shares, entrants) if self.plan.split else shares

    def _epochs(self, usual: int, entrants: list[Entrant], shares: np.ndarray) -> int:
        """Of the round that follows the one of these entrants."""
        brief = self.plan.recipe.schedule.brief
        if brief is None or disagreement(entrants, shares, self.plan.held_out_weight) > _AGREEMENT:
            return usual
        return min(brief, usual)

    def _trials(self, temperature: float) -> list[Entrant]:
        schedule, weight = self.plan.recipe.schedule, self.plan.held_out_weight
        before = [each for each in self.pilots if each.plan.is_network]
        shares, most = weigh(self.pilots, weight), self.plan.recipe.runs_in_a_fold
        count = min(most, max(_FEWEST_RUNS, math.ceil(most * shares[: len(before)].sum())))
        places = places_in_trials(before, self._shares(before), count) if before else []
        epochs = self._epochs(schedule.trial, self.pilots, shares)
        teams = [
            self._leg(before[place], epochs, temperature, goes_on=place not in places[:turn])
            for turn, place in enumerate(places)
        ]
        teams += [self._leg(each, epochs, temperature) for each in self.pilots[len(before) :]]
        ran = self.workers.entrants(teams)
        networks, exact = ran[: len(places)], ran[len(places) :]
        for _ in range(1, schedule.most_legs):
            gain = mixture_loss(before + exact, weight) - mixture_loss(networks + exact, weight)
            if gain < _LEAST_GAIN:
                break
            before, shares = networks, self._shares(networks + exact)
            going = [
                each
                for each, share in zip(before, shares, strict=False)
                if share >= _LEAST_SHARE_TO_GO_ON
            ]
            teams = [self._leg(each, schedule.trial, temperature) for each in going]
            later = dict(zip(going, self.workers.entrants(teams), strict=True))
            networks = [later.get(each, each) for each in before]
        return networks + exact

    def _leg(
        self, entrant: Entrant, epochs: int, temperature: float, goes_on: bool = True
    ) -> list[Run]:
        """A kind's first chains go on from its pilots, and any others start afresh."""
        epochs += 0 if goes_on else self.plan.recipe.schedule.pilot
        starts = [each.end if each and goes_on else None for each in entrant.outcomes]
        return [
            replace(self._run(entrant.plan, fold, epochs, temperature, start), is_only_judged=True)
            for fold, start in zip(self.plan.folds, starts, strict=True)
        ]

    def _final(self, trial: Entrant, epochs: int, temperature: float) -> list[Run]:
        """Only a chain that samples its noise can take in more rows as it goes."""
        kind = trial.plan
        starts = [each.end if kind.samples_noise else None for each in trial.finished]
        if not kind.is_network:
            starts = [self._kernels if kind.kind == PROCESS else None]
        return [self._run(kind, self.plan.all_rows, epochs, temperature, each) for each in starts]

    def _run(
        self, kind: MemberPlan, fold: Fold, epochs: int, temperature: float, start: Any
    ) -> Run:
        run = self.plan.run(kind, self.assumption, fold, epochs, temperature)
        return replace(run, start=start)


def places_in_trials(pilots: list[Entrant], shares: np.ndarray, count: int) -> list[int]:
    """Which of the networks go on from their pilots; one may do so several times.

    Kinds that disagree are the doubt away from the data, so places go by the roots of the
    shares. But chains with periodic features differ so much from each other that they do far
    better together than alone, so if those lead, places go by the squares.
    """
    leader = pilots[shares.argmax()].plan
    return in_turn(shares ** (2 if leader.prior.ripple and leader.shape.waves else 0.5), count)

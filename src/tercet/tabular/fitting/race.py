"""Spend a fit's steps where they pay, in three rounds.

1. Pilots: every kind runs briefly on each fold. They choose the scale, the noise and the kinds.
2. Trials: the kinds that earn weight go on, still without their folds, which then weigh them. They
   go on for longer while their scores still rise, as they do where there is little noise.
3. Finals: those members go on with all the rows, and ship.

So each chain is scored on rows that it has not seen, and yet no row is lost to it in the end.
"""

from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from tercet.ensemble.folds import Fold
from tercet.ensemble.stacking import apportion, in_turn
from tercet.likelihoods import Warp
from tercet.predictive import Predictive
from tercet.predictive.scores import log_scores, pit_range
from tercet.rows import Rows
from tercet.tabular.detecting.support import as_trained, with_natural_limits
from tercet.tabular.fitting.exact_members import is_a_line
from tercet.tabular.fitting.planning import TargetPlan
from tercet.tabular.fitting.plans import LINE, PROCESS, MemberPlan, Recipe
from tercet.tabular.fitting.running import Run
from tercet.tabular.fitting.weighing import Entrant, evened, mixture_loss, weigh
from tercet.tabular.fitting.workers import Workers
from tercet.tabular.model.assumption import Assumption
from tercet.tabular.model.ensemble import pool
from tercet.terms.member import Draws, Member, thinned

_SURVEYED_ROWS, _SURVEYED_DRAWS = 1000, 64
_LEAST_GAIN = 0.2  # in one leg of a trial, for there to be another: errors smaller by a tenth
# A pilot is too short to learn how far groups differ. So with groups, a tie between the scales goes
# to the warp, which is tried only if a line prefers it.
_HEAD_START_OF_A_WARP = 0.05
_LEAST_SHARE_TO_GO_ON = 0.05  # with less, a network ships as it was judged
_FLOORS_OF_ROUNDING = 4
# How often Gaussian noise gets a mixture. On weaker evidence, its six further heads gain nothing.
_NORMALITY_LEVEL = 0.003
_FEWEST_TESTED, _MOST_TESTED = 20, 5000


class Standings(NamedTuple):
    """The trials' entrants and their shares, and the same entrants as they ship."""

    trials: list[Entrant]
    shares: np.ndarray
    finals: list[Entrant]


class Race:
    """The pilots run once, and the later rounds at each temperature."""

    def __init__(self, plan: TargetPlan, workers: Workers) -> None:
        self.plan, self.workers = plan, workers
        self._kernels: dict[Warp | None, Any] = {}
        self.recipe, scales = _field(plan)
        recipe, (scale, first) = self.recipe, self._best_scale(scales)
        others = self._entrants(self._pilots(recipe.networks[recipe.judges_of_a_scale :], scale))
        self.pilots = sorted(first + others, key=lambda each: not each.plan.is_network)
        self.assumption = self._assumption(scale)

    def at(self, temperature: float) -> Standings:
        trials = self._trials(temperature)
        shares = self._shares(trials)
        if self.plan.recipe.schedule.final is None:
            return Standings(trials, shares, trials)
        teams = [
            self._final(entrant, temperature) if share >= _LEAST_SHARE_TO_GO_ON else []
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

    def _places(self, pilots: list[Entrant]) -> list[int]:
        """Which of the networks go on from their pilots; one may do so several times.

        Kinds that disagree are the doubt away from the data, so places go by the roots of the
        shares. But chains with periodic features differ so much from each other that they do far
        better together than alone, so if those have a majority, places go by the squares.
        """
        shares = self._shares(pilots)
        leader = pilots[shares.argmax()].plan
        has_majority = shares.max() > 1 / 2 and leader.prior.ripple and leader.shape.waves
        return in_turn(shares ** (2 if has_majority else 0.5), self.recipe.runs_in_a_fold)

    def _trials(self, temperature: float) -> list[Entrant]:
        recipe, weight = self.recipe, self.plan.held_out_weight
        before, exact = self.pilots[: len(recipe.networks)], self.pilots[len(recipe.networks) :]
        places = self._places(before) if before else []
        teams = [
            self._leg(before[place], temperature, goes_on=place not in places[:turn])
            for turn, place in enumerate(places)
        ]
        ran = self._entrants(teams + [self._leg(each, temperature) for each in exact])
        networks, exact = ran[: len(places)], ran[len(places) :]
        for _ in range(1, recipe.schedule.most_legs):
            gain = mixture_loss(before + exact, weight) - mixture_loss(networks + exact, weight)
            if gain < _LEAST_GAIN:
                break
            before = networks
            networks = self._entrants([self._leg(each, temperature) for each in before])
        return networks + exact

    def _entrants(self, teams: list[list[Run]]) -> list[Entrant]:
        ran = self.workers.outcomes(teams)
        return [Entrant(team[0].plan, outcomes) for team, outcomes in zip(teams, ran, strict=True)]

    def _pilots(self, kinds: list[MemberPlan], scale: Assumption) -> list[list[Run]]:
        plan, epochs = self.plan, self.plan.recipe.schedule.pilot
        return [
            [
                replace(
                    plan.run(kind, scale, fold, epochs, plan.settings.temperature),
                    start=self._first_start(kind, scale),
                )
                for fold in plan.folds
            ]
            for kind in kinds
        ]

    def _first_start(self, kind: MemberPlan, scale: Assumption) -> Any:
        return self._kernels.get(scale.warp) if kind.kind == PROCESS else None

    def _sample_kernels(self, scales: list[Assumption]) -> None:
        """Search once, on all the rows, for the mode where each fold's process starts its chain."""
        plan = self.plan
        for kind in (each for each in self.recipe.exact if each.kind == PROCESS):
            runs = [plan.run(kind, scale, plan.all_rows, 0, 1.0) for scale in scales]
            [outcomes] = self.workers.outcomes([runs])
            pairs = zip(scales, outcomes, strict=True)
            self._kernels = {scale.warp: each and each.end for scale, each in pairs}

    def _leg(self, entrant: Entrant, temperature: float, goes_on: bool = True) -> list[Run]:
        """A kind's first chains go on from its pilots, and any others start afresh."""
        plan, schedule = self.plan, self.plan.recipe.schedule
        epochs = schedule.trial + (0 if goes_on else schedule.pilot)
        starts = [each.end if each and goes_on else None for each in entrant.outcomes]
        return [
            self._later_run(entrant.plan, fold, epochs, temperature, start)
            for fold, start in zip(plan.folds, starts, strict=True)
        ]

    def _final(self, trial: Entrant, temperature: float) -> list[Run]:
        """Only a chain that samples its noise can take in more rows as it goes."""
        plan, kind = self.plan, trial.plan
        starts = [each.end if kind.samples_noise else None for each in trial.finished]
        epochs = plan.recipe.schedule.final or 0
        return [
            self._later_run(kind, plan.all_rows, epochs, temperature, start)
            for start in (starts if kind.is_network else [self._first_start(kind, self.assumption)])
        ]

    def _later_run(
        self, kind: MemberPlan, fold: Fold, epochs: int, temperature: float, start: Any
    ) -> Run:
        run = self.plan.run(kind, self.assumption, fold, epochs, temperature)
        return replace(run, start=start, ships=True)

    def _best_scale(self, scales: list[Assumption]) -> tuple[Assumption, list[Entrant]]:
        """The scale on which the first pilots and the exact members do best; and those."""
        plan, recipe = self.plan, self.recipe
        self._sample_kernels(scales)
        kinds = [*recipe.networks[: recipe.judges_of_a_scale], *recipe.exact]
        ran = self._entrants([team for scale in scales for team in self._pilots(kinds, scale)])
        by_scale = [ran[at : at + len(kinds)] for at in range(0, len(ran), len(kinds))]
        if len(scales) == 1:
            return scales[0], ran
        losses = [mixture_loss(each, plan.held_out_weight) for each in by_scale]
        if plan.layout.groups is not None:
            new = np.array(list(map(self._nll_of_new_groups, scales, by_scale)))
            new -= _HEAD_START_OF_A_WARP * np.array([each.warp is not None for each in scales])
            losses = (losses + 2 * new).tolist()  # twice, as the loss of known groups has two terms
        best = int(np.argmin(losses))
        return scales[best], by_scale[best]

    def _survey(self, pilots: list[Entrant], scale: Assumption, rows: Rows) -> Draws:
        """The draws of the first fold's pilots, as they would be mixed."""
        members = fold_members(pilots, weigh(pilots, self.plan.held_out_weight), 0, _SURVEYED_DRAWS)
        return pool(members, self.plan.views, scale, rows)

    def _nll_of_new_groups(self, scale: Assumption, pilots: list[Entrant]) -> float:
        """Of training rows, had their groups been new: a scale must suit the groups' spread too."""
        rows = replace(self.plan.some.take(slice(_SURVEYED_ROWS)), group=None)
        outputs, loadings = self._survey(pilots, scale, rows)
        assert loadings is not None
        variance = outputs.variance + np.sum(loadings**2, axis=0)
        dist = scale.likelihood.distribution(*outputs._replace(variance=variance)).pooled()
        return -float(np.average(log_scores(dist, rows.y, rows.side), weights=rows.weight))

    def _assumption(self, scale: Assumption) -> Assumption:
        """`scale`, with the bounds and the kind of noise that its pilots show."""
        if scale.exposure is not None:
            return scale
        plan, assumption = self.plan, scale
        trained = as_trained(scale, plan.rows.y)
        unrounded, some = replace(trained, step=0.0), plan.some.take(slice(_SURVEYED_ROWS))
        outputs = self._survey(self.pilots, unrounded, some).outputs
        if plan.settings.bounds == "auto":
            dist = unrounded.likelihood.distribution(*outputs).pooled()
            assumption = with_natural_limits(assumption, plan.kept, dist)
        # Only a sampler can find a mixture's shape from a Gaussian start. And noise that is mere
        # rounding gets none, since its narrow parts would pile density on the recorded values.
        is_rounding = np.median(outputs.variance) < _FLOORS_OF_ROUNDING * plan.floor(scale)
        if not self.recipe.samples_noise or is_rounding or scale.noise == "mixture":
            return assumption
        if plan.rows.y_sd is not None:  # a mixture's wide parts would multiply the known errors
            return assumption
        tested = plan.some.take(slice(_MOST_TESTED))
        outputs = self._survey(self.pilots, trained, tested).outputs
        was_seen = ~np.isin(plan.all_rows.training[: len(tested)], plan.folds[0].held_out)
        draws = trained.likelihood.distribution(*outputs)
        scores = _normal_scores(draws, tested, was_seen, plan.generator)
        is_gaussian = _look_gaussian(scores[outputs.mean.mean(axis=0).argsort()])
        return assumption if is_gaussian else replace(assumption, noise="mixture")


def _field(plan: TargetPlan) -> tuple[Recipe, list[Assumption]]:
    """The kinds and the scales that enter the race. A line that is exact has no rival."""
    recipe, scales = plan.recipe, list(map(plan.assumption, plan.warps()))
    for line, scale in product((each for each in recipe.exact if each.kind == LINE), scales):
        if is_a_line(plan.run(line, scale, plan.all_rows, 0, 1.0)):
            return replace(recipe, networks=[], exact=[line]), [scale]
    if plan.support.hurdle and recipe.samples_noise and recipe.schedule.pilot:
        # What lies beside an atom is seldom Gaussian, and the atom's rows would hide that.
        return recipe, [replace(scale, noise="mixture") for scale in scales]
    return recipe, scales


def fold_members(
    entrants: list[Entrant], shares: np.ndarray, fold: int, draws: int
) -> list[Member]:
    """The members that left out this fold, with so many draws between them."""
    pairs = zip(entrants, apportion(shares, draws), strict=True)
    return [thinned(each.finished[fold].member, count) for each, count in pairs if count]


def _normal_scores(
    draws: Predictive, rows: Rows, was_seen: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Standard normal if `draws` are right, for rounded and censored targets too.

    A network can call an outlier that it has seen a noisy place. Weighing its draws by one over
    their likelihood of the row undoes that, well enough for a test of shape.
    """
    y, side = (np.broadcast_to(each, draws.shape) for each in (rows.y, rows.side))
    weights = special.softmax(-log_scores(draws, y, side) * was_seen, axis=0)
    low, high = (weights * np.array(pit_range(draws, y, side))).sum(axis=1)
    return special.ndtri((low + (high - low) * generator.random(len(low))).clip(1e-12, 1 - 1e-12))


def _look_gaussian(scores: np.ndarray) -> bool:
    """The Shapiro-Wilk test of scores in the order of their rows' means, and of each half of them.

    Near two opposite limits the noise is skewed in opposite ways, which cancel in the whole.
    """
    if np.ptp(scores) < 1:  # there is no noise to speak of
        return True
    tested = [each for each in (scores, *np.array_split(scores, 2)) if len(each) >= _FEWEST_TESTED]
    return all(stats.shapiro(each).pvalue > _NORMALITY_LEVEL / len(tested) for each in tested)

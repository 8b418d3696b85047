"""The first round of the race: every kind of member runs briefly on each fold.

Besides ranking the kinds, these pilots choose the target's scale, its bounds and its kind of noise.
"""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from tercet.likelihoods import Warp
from tercet.predictive import Predictive
from tercet.predictive.scores import log_scores, pit_range
from tercet.rows import Rows
from tercet.tabular.detecting.support import as_trained, with_natural_limits
from tercet.tabular.fitting.exact_members import KernelDraws, is_a_line, sample_kernels
from tercet.tabular.fitting.planning import TargetPlan
from tercet.tabular.fitting.plans import LINE, PROCESS, MemberPlan
from tercet.tabular.fitting.running import Run
from tercet.tabular.fitting.weighing import Entrant, fold_members, mixture_loss, weigh
from tercet.tabular.fitting.workers import Workers
from tercet.tabular.model.assumption import Assumption
from tercet.tabular.model.ensemble import pool
from tercet.terms.member import Member

_MIXTURE = "skewed mixture"
_SURVEYED_ROWS, _SURVEYED_DRAWS = 1000, 64
# A pilot is too short to learn how far groups differ. So with groups, a tie between the scales goes
# to the warp, which is tried only if a line prefers it.
_HEAD_START_OF_A_WARP = 0.05
_FLOORS_OF_ROUNDING = 4
# How often Gaussian noise gets a mixture. On weaker evidence, its six further heads gain nothing.
_NORMALITY_LEVEL = 0.003
_LEAST_MISFIT = 0.004  # 1 less Shapiro and Wilk's W; with less, a mixture gains under 0.01 nats
_LEAST_SIZE = 0.01  # of a normal score, so that its logarithm is finite
# A network can call an outlier a noisy place, so the test holds its noisiest rows to the others'.
_SUSPECT_SHARE = 0.05
_FEWEST_TESTED, _MOST_TESTED = 20, 5000


class Pilots(NamedTuple):
    """The networks and then the exact members, and what they make of the target.

    Attributes:
        kernels: If a process is among them, its chain on all the rows.
    """

    entrants: list[Entrant]
    assumption: Assumption
    kernels: KernelDraws | None


def run_pilots(plan: TargetPlan, workers: Workers) -> Pilots:
    """The first few networks and the exact members try each scale, and the others only the best."""
    networks, exact, scales = _field(plan)
    judges = plan.recipe.judges_of_a_scale
    kernels: dict[Warp | None, KernelDraws] = {}
    for kind in (each for each in exact if each.kind == PROCESS):
        runs = [plan.run(kind, scale, plan.all_rows, 0, 1.0) for scale in scales]
        chains = workers.map(sample_kernels, runs)
        kernels = {scale.warp: chain for scale, chain in zip(scales, chains, strict=True)}

    def team(kind: MemberPlan, scale: Assumption) -> list[Run]:
        start = kernels[scale.warp] if kind.kind == PROCESS else None
        settings = plan.recipe.schedule.pilot, plan.settings.temperature
        runs = [plan.run(kind, scale, fold, *settings) for fold in plan.folds]
        return [replace(run, start=start, is_only_judged=True) for run in runs]

    kinds = [*networks[:judges], *exact]
    ran = workers.entrants([team(kind, scale) for scale in scales for kind in kinds])
    by_scale = [ran[at : at + len(kinds)] for at in range(0, len(ran), len(kinds))]
    best = _best_scale(plan, scales, by_scale)
    scale = scales[best]
    entrants = by_scale[best] + workers.entrants([team(kind, scale) for kind in networks[judges:]])
    entrants.sort(key=lambda each: not each.plan.is_network)
    return Pilots(entrants, _assumption(plan, scale, entrants), kernels.get(scale.warp))


def _field(plan: TargetPlan) -> tuple[list[MemberPlan], list[MemberPlan], list[Assumption]]:
    """The networks, the exact members and the scales that enter. An exact line has no rival."""
    recipe, scales = plan.recipe, list(map(plan.assumption, plan.warps()))
    for line, scale in product((each for each in recipe.exact if each.kind == LINE), scales):
        if is_a_line(plan.run(line, scale, plan.all_rows, 0, 1.0)):
            return [], [line], [scale]
    if plan.support.hurdle and recipe.schedule.pilot:
        # What lies beside an atom is seldom Gaussian, and the atom's rows would hide that.
        scales = [replace(scale, noise=_MIXTURE) for scale in scales]
    return recipe.networks, recipe.exact, scales


def _best_scale(plan: TargetPlan, scales: list[Assumption], by_scale: list[list[Entrant]]) -> int:
    if len(scales) == 1:
        return 0
    losses = np.array([mixture_loss(each, plan.held_out_weight) for each in by_scale])
    if plan.layout.groups is not None:
        for place, (scale, pilots) in enumerate(zip(scales, by_scale, strict=True)):
            head_start = 0 if scale.warp is None else _HEAD_START_OF_A_WARP
            # Twice, as the loss of known groups has two terms.
            losses[place] += 2 * (_nll_of_new_groups(plan, scale, pilots) - head_start)
    return int(losses.argmin())


def _mixed(plan: TargetPlan, pilots: list[Entrant]) -> list[Member]:
    """The first fold's pilots, as they would be mixed."""
    return fold_members(pilots, weigh(pilots, plan.held_out_weight), 0, _SURVEYED_DRAWS)


def _nll_of_new_groups(plan: TargetPlan, scale: Assumption, pilots: list[Entrant]) -> float:
    """Of training rows, had their groups been new: a scale must suit the groups' spread too."""
    rows = replace(plan.some.take(slice(_SURVEYED_ROWS)), group=None)
    outputs, loadings = pool(_mixed(plan, pilots), plan.views, scale, rows)
    assert loadings is not None
    variance = outputs.variance + np.sum(loadings**2, axis=0)
    dist = scale.likelihood.distribution(*outputs._replace(variance=variance)).pooled()
    return -float(np.average(log_scores(dist, rows.y, rows.side), weights=rows.weight))


def _assumption(plan: TargetPlan, scale: Assumption, pilots: list[Entrant]) -> Assumption:
    """`scale`, with the bounds and the kind of noise that its pilots show."""
    if scale.exposure is not None:
        return scale
    assumption, trained, members = scale, as_trained(scale, plan.rows.y), _mixed(plan, pilots)
    some, unrounded = plan.some.take(slice(_SURVEYED_ROWS)), replace(trained, step=0.0)
    outputs = pool(members, plan.views, trained, some).outputs
    if plan.settings.bounds == "auto":
        dist = unrounded.likelihood.distribution(*outputs).pooled()
        assumption = with_natural_limits(assumption, plan.kept, dist)
    # Only a sampler can find a mixture's shape from a Gaussian start. And noise that is mere
    # rounding gets none, since its narrow parts would pile density on the recorded values.
    is_sampled = any(each.plan.samples_noise for each in pilots)
    is_rounding = np.median(outputs.variance) < _FLOORS_OF_ROUNDING * plan.floor(scale)
    if not is_sampled or is_rounding or scale.noise == _MIXTURE:
        return assumption
    if plan.rows.y_sd is not None:  # a mixture's wide parts would multiply the known errors
        return assumption
    tested = plan.some.take(slice(_MOST_TESTED))
    if len(tested) > len(some):
        outputs = pool(members, plan.views, trained, tested).outputs
    was_seen = ~np.isin(plan.all_rows.training[: len(tested)], plan.folds[0].held_out)
    most = np.quantile(outputs.variance, 1 - _SUSPECT_SHARE, axis=1, keepdims=True)
    capped = outputs._replace(variance=np.minimum(outputs.variance, most))
    draws = trained.likelihood.distribution(*capped)
    scores = _normal_scores(draws, tested, was_seen, plan.generator)
    if not plan.recipe.schedule.pilot:
        scores = _at_one_spread(scores, plan.views[-1](tested.inputs))
    is_gaussian = _look_gaussian(scores[outputs.mean.mean(axis=0).argsort()])
    return assumption if is_gaussian else replace(assumption, noise=_MIXTURE)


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


def _at_one_spread(scores: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Divided by the exponential of a line in the inputs, fitted to their logarithmic sizes.

    A warm start's noise reads only what its mean has learnt, so it misses an input that moves the
    noise alone. A chain will find that input, and its effect must not be taken for heavy tails.
    """
    sizes = abs(scores - np.median(scores))
    centred, logs = inputs - inputs.mean(axis=0), np.log(sizes + _LEAST_SIZE)
    return scores / np.exp(centred @ np.linalg.lstsq(centred, logs)[0])


def _look_gaussian(scores: np.ndarray) -> bool:
    """The Shapiro-Wilk test of scores in the order of their rows' means, and of each half of them.

    Near two opposite limits the noise is skewed in opposite ways, which cancel in the whole.
    """
    if np.ptp(scores) < 1:  # there is no noise to speak of
        return True
    tested = [each for each in (scores, *np.array_split(scores, 2)) if len(each) >= _FEWEST_TESTED]
    return all(
        pvalue > _NORMALITY_LEVEL / len(tested) or (1 - w) * len(each) < _LEAST_MISFIT * len(scores)
        for each, (w, pvalue) in zip(tested, map(stats.shapiro, tested), strict=True)
    )

"""Find how fast each part wanders: a few hypotheses, which differ where the rows leave it open.

A hypothesis is a vector of logarithms: of the noise, the shared paces, and the series' own. Each is
the mode of the posterior under its own normal prior. One pass of the filter takes many vectors for
little more than the cost of one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tercet.terms.time.dynamics import Dynamics, Paces
from tercet.terms.time.filtering import Cells, Errors, Layer, States, take_in

# The prior's median, and the sd of its logarithm. They were set on the tables of
# `benchmarks/series.py`. The search can lower a pace that starts too high, but cannot raise one
# that starts too low to matter.
_NOISE = (0.63, 0.5)
_PACES = {
    "level": (0.5, 1.2),
    "slope": (0.15, 1.5),
    "slope_life": (10.0, 1.0),
    "trend": (0.03, 2.0),
    "swing": (0.7, 1.2),
    "swing_life": (4.0, 1.2),
    "shock": (0.4, 1.5),
    "season": (0.1, 1.2),
    "first_season": (0.3, 1.5),
}
# Errors one date ahead say little of how long a slope or a swing lasts, on which far forecasts
# depend most. So the hypotheses' priors differ in that, and forecasts average over them.
_BRIEF_SLOPE = {"slope": (0.3, 1.2), "slope_life": (3.0, 0.3)}
_LASTING_LEVEL = {"level": (0.8, 0.7), "swing_life": (1.5, 0.4)}
_LASTING_SWING = {"swing_life": (15.0, 0.7), "trend": (0.1, 1.5)}
_PRIORS = [
    _PACES | each for each in ({}, _BRIEF_SLOPE, _LASTING_LEVEL, _BRIEF_SLOPE | _LASTING_SWING)
]
HYPOTHESES = len(_PRIORS)
_ABSENT = 1e-4  # the pace of a part that the rows cannot tell from another
_MEMORY = 300.0  # dates; one that is so many before the last counts for 1 / e
_NUDGE, _LONGEST_STEP = 1e-3, 1.0  # in the prior's sds
_MAY_LACK = "level", "slope", "trend", "swing"
_GONE = -6.0  # so many of its sds below its mode, a part is as good as absent
_TRENDS_START = 1.5  # sds above its median, or a steady rise may be taken for a slope that fades
_RETREAT = 3  # a step that loses is divided by this
_MOST_ROUNDS, _SETTLED = 12, 0.15  # the search ends when a step promises fewer nats than this


class Hypotheses(NamedTuple):
    """`noise` is the sd of a cell's. `own` is None for a single series."""

    noise: np.ndarray
    shared: Dynamics
    own: Dynamics | None


def first_layers(
    hypotheses: Hypotheses, cells: Cells, scales: np.ndarray
) -> tuple[Layer, Layer | None]:
    """Before any date. `scales` has an entry for each series, and each of those has cells.

    The shared level may lie anywhere. Series' levels differ as do those that start one after the
    other.
    """
    draws, residuals = cells.residual.shape[-1], cells.residual.mean(axis=(1, 2))
    anywhere = 10 * (1 + float(np.mean(residuals**2)))
    states = States.first(hypotheses.shared, cells.time[:1], draws, anywhere, np.ones(1))
    if hypotheses.own is None:
        return Layer(hypotheses.shared, states), None
    firsts = np.unique(cells.series, return_index=True)[1]
    apart = float(np.sum(np.diff(residuals[np.sort(firsts)]) ** 2)) / 2 / max(1, len(firsts) - 1)
    own = States.first(hypotheses.own, cells.time[firsts], draws, apart, scales)
    return Layer(hypotheses.shared, states), Layer(hypotheses.own, own)


def find_hypotheses(
    cells: Cells,
    scales: np.ndarray,
    seasons: list[np.ndarray],
    first_season: float,
    has_replicates: bool,
) -> Hypotheses:
    """From cells that hold one residual each.

    Args:
        seasons: Those of the shared layer, and of the series' own if there is such a layer.
        first_season: That pace of the shared layer, which the cells cannot show.
        has_replicates: Whether a cell has several rows. Their noise is then known, and what is left
            of it is a shock. If not, the last layer's shock is the noise.
    """
    priors = np.array([[_NOISE, *list(each.values()) * len(seasons)] for each in _PRIORS])
    given: list[float | None] = [_ABSENT if has_replicates else None]
    for layer, harmonics in enumerate(seasons):
        known = {} if len(harmonics) else {"season": _ABSENT, "first_season": _ABSENT}
        if layer == 0:
            known["first_season"] = max(first_season, _ABSENT)
        if layer == len(seasons) - 1 and not has_replicates:
            known["shock"] = _ABSENT
        given += [known.get(name) for name in _PACES]
    is_free = [each is None for each in given]

    def hypotheses_at(prior: np.ndarray, places: np.ndarray) -> Hypotheses:
        """Each place is a vector of the free parameters, in its prior's sds from the centre."""
        medians, sds = priors[prior][:, is_free].T
        values = np.repeat(np.array(given, float)[:, None], len(places), axis=1)
        values[is_free] = medians * np.exp(sds * places.T)
        paces = map(Paces._make, np.split(values[1:], len(seasons)))
        shared, own, *_ = *map(Dynamics, paces, seasons), None
        assert shared is not None
        return Hypotheses(values[0], shared, own)

    def errors_at(prior: np.ndarray, places: np.ndarray) -> Errors:
        found = hypotheses_at(prior, places)
        return take_in(cells, found.noise, *first_layers(found, cells, scales), may_jump=False)

    weight = np.exp(-np.arange(len(np.unique(cells.time)))[::-1] / _MEMORY)
    names = np.array(["noise", *list(_PACES) * len(seasons)])[is_free]
    modes = _find_modes(errors_at, _TRENDS_START * (names == "trend"), weight)
    pruned = _pruned(errors_at, modes, np.isin(names, _MAY_LACK), weight)
    # A short history cannot rule out a level that moves slowly, so one hypothesis keeps it.
    kept = _PRIORS.index(_PACES | _LASTING_LEVEL), list(names).index("level")
    pruned[kept] = modes[kept]
    return hypotheses_at(np.arange(HYPOTHESES), pruned)


def _pruned(
    errors_at: Callable[[np.ndarray, np.ndarray], Errors],
    modes: np.ndarray,
    may_lack: np.ndarray,
    weight: np.ndarray,
) -> np.ndarray:
    """Without the parts that the rows are likelier without.

    A prior on a logarithm never lets a pace reach zero. What it leaves of a part that is not there
    hardly shows one date ahead, and yet it would widen every far forecast and every total.
    Two parts can each stand in for the other, so only one goes at a time.
    """
    gone = np.vstack([0 * modes[0], np.where(np.eye(len(may_lack))[may_lack], _GONE, 0)])
    places, is_open = modes, np.ones((HYPOTHESES, len(gone)), bool)
    for _ in gone[1:]:
        which, part = np.nonzero(is_open)
        found = errors_at(which, places[which] + gone[part])
        values = np.full(is_open.shape, -np.inf)
        values[is_open] = weight @ found.log_evidence
        places = places + gone[best := values.argmax(axis=1)]
        is_open &= (values > values[:, :1]) & (np.arange(len(gone)) != best[:, None])
        if not is_open.any():
            break
        is_open[:, 0] = True
    return places


def _find_modes(
    errors_at: Callable[[np.ndarray, np.ndarray], Errors], start: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Fisher scoring under standard normal priors, for all the hypotheses at once."""
    nudges = np.vstack([0 * start, _NUDGE * np.eye(len(start))])
    best, step = np.tile(start, (HYPOTHESES, 1)), np.zeros((HYPOTHESES, len(start)))
    best_value, moving = np.full(HYPOTHESES, -np.inf), list(range(HYPOTHESES))
    for _ in range(_MOST_ROUNDS):
        places = (best + step)[moving, None] + nudges
        found = errors_at(np.repeat(moving, len(nudges)), np.vstack(places))
        values = (weight @ found.log_evidence).reshape(len(moving), -1)
        values -= np.sum(places**2, axis=2) / 2
        for at, which in enumerate(list(moving)):
            if not values[at, 0] > best_value[which]:
                step[which] /= _RETREAT
                continue
            best[which], best_value[which] = places[at, 0], values[at, 0]
            own = slice(at * len(nudges), (at + 1) * len(nudges))
            information = _information(
                found.errors[:, own], found.variances[:, own], weight[found.date]
            )
            slopes = (values[at, 1:] - values[at, 0]) / _NUDGE
            whole = np.linalg.solve(information, slopes)
            step[which] = whole / max(1, abs(whole).max() / _LONGEST_STEP)
            if slopes @ whole / 2 < _SETTLED:
                moving.remove(which)
        if not moving:
            break
    return best


def _information(errors: np.ndarray, variances: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """From errors e and their variances v, at a place and then after each nudge:

    I + sum of weight (de de' / v + dv dv' / (2 v^2))     (Harvey, 1989, section 3.4).
    """
    moves = (errors[:, 1:] - errors[:, :1]) / np.sqrt(variances[:, :1]) / _NUDGE
    widenings = np.log(variances[:, 1:] / variances[:, :1]) / _NUDGE
    of_rows = moves.T * weight @ moves + widenings.T * weight @ widenings / 2
    return np.eye(len(of_rows)) + of_rows

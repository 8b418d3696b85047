"""Find where the mean of a stream of scores has moved, with a bound on false alarms.

With no change, each score has mean b and variance 1, where b ~ N(0, s^2) is the model's own small
error. A change adds d ~ N(0, 1/2 + (4 s)^2) from some step k on. Rows may err together, in one of
several ways h with covariance C_h, and the stream itself shows which. The evidence after t steps is

    E_t = sum over h, k of p(h) p(k) f(scores to t | h, change at k)
          / sum over h of p(h) f(scores to t | h, no change).

With no change this is a martingale of mean 1, so the chance that it ever passes 1 / alpha is at
most alpha (Ville's inequality), however often one looks. Leaving terms out of the upper sum only
lowers it. Those of changes too small to matter are left out, and those of unlikely h.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.special

LARGEST_SCORE, _FEWEST_ROWS = 5.0, 3  # so that one wild row is no change
_STEP_GROWTH = 60  # a step spans this fraction of the times before it, which bounds the work
# p(k): a change comes after time t with chance sum of weight / sqrt(1 + t / scale). The rest is
# for a model that is wrong from the start.
_START_WEIGHTS_BY_SCALE = {20: 0.3, 300: 0.5}
# Neighbouring times share some of their variance, and forget it over so many times.
_SERIAL_SHARES, _MEMORIES = (0.02, 0.1, 0.4, 0.9, 0.99), (0.5, 2, 8, 30, 200, 1500)
_RANDOM_WALK = np.inf
# A long memory, above all of a small share, looks like a change and would explain it away. So it
# is allowed only if the model claims it: the variance that it gives the mean of
# `_WANDER_TIMES` times is at most 2 (s^2 - `_USUAL_OWN_SD`^2).
_LONG_MEMORY_PER_SHARE, _WANDER_TIMES, _USUAL_OWN_SD = 100, 1000, 0.12
_KNOWN_GROUP_SHARES, _NEW_GROUP_SHARES = (0.05, 0.3, 0.9), (0.03, 0.3, 0.5, 0.7, 0.95)
_OTHER_VARIANCE_PRIOR = 0.05
_SHIFT_VARIANCE = 0.5  # it favours small changes, since a large one soon shows anyway
_SHIFT_PER_OWN_SD = 4.0  # only a large change can show beside a large s


@dataclass(frozen=True, kw_only=True)
class Signal:
    """What is watched.

    Attributes:
        scores: One for each row, NaN where there is none.
        own_sd: s.
        least: The smallest mean that matters. It also has to pass 2 s.
        rising_only: Whether a fall is harmless.
        persistence: The prior chance that neighbouring times err together.
        variances: Others than 1 that the scores may have.
        alpha: The bound on the chance of ever raising a false alarm.
    """

    scores: np.ndarray
    own_sd: float
    least: float
    rising_only: bool = False
    persistence: float
    variances: tuple[float, ...] = ()
    alpha: float


class Change(NamedTuple):
    """Places among the rows: its first, the one that proved it, and its last."""

    first: int
    proved: int
    last: int


class _Dependence(NamedTuple):
    """One h: shares of the variance, and its size."""

    prior: float
    new_group: float
    known_group: float = 0.0
    serial: float = 0.0
    memory: float = 1.0
    variance: float = 1.0


def find_change(
    signal: Signal, time: np.ndarray, group: np.ndarray, is_new: np.ndarray
) -> Change | None:
    """The clearest change, if the evidence ever passed its limit.

    Args:
        time: Never falling. Rows of one time may share a shock.
        group: Each row's, as a number from 0.
        is_new: Whether the model has yet to meet that group.
    """
    if not (rows := np.flatnonzero(~np.isnan(signal.scores))).size:
        return None
    scores = signal.scores[rows].clip(-LARGEST_SCORE, LARGEST_SCORE)
    steps = _Steps(np.unique(time[rows], return_inverse=True)[1], group[rows], is_new[rows])
    sums = np.bincount(steps.of_row, scores)
    counts, means = _window_sums(steps.sizes), _window_sums(sums)
    means /= np.maximum(counts, 1)
    limit, size = -np.log(signal.alpha), means if signal.rising_only else abs(means)
    matters = (size >= max(signal.least, 2 * signal.own_sd)) & (counts * means**2 / 2 > limit)
    if not (matters := matters & (counts >= _FEWEST_ROWS)).any():
        return None

    terms = _log_terms(signal, steps, sums / steps.sizes, np.sign(means) * matters)
    evidence = scipy.special.logsumexp(terms, axis=1)
    if evidence.max() < limit:
        return None
    last, first = np.unravel_index(terms.argmax(), terms.shape)
    ends = np.cumsum(steps.sizes) - 1
    start = _first_row(scores[: ends[last] + 1], steps, int(first), means[last, first])
    proved = ends[max(int(first), np.argmax(evidence >= limit))]
    return Change(*rows[[start, max(start, proved), ends[last]]].tolist())


@dataclass(frozen=True)
class _Steps:
    """Runs of whole times. They do not depend on later rows, so neither does E_t.

    Attributes:
        rank: Each row's time, counted from 0.
    """

    rank: np.ndarray
    group: np.ndarray
    is_new: np.ndarray

    @cached_property
    def edges(self) -> np.ndarray:
        edges, end = [0], self.rank[-1] + 1
        while edges[-1] < end:
            edges.append(min(end, edges[-1] + 1 + edges[-1] // _STEP_GROWTH))
        return np.array(edges)

    @cached_property
    def of_row(self) -> np.ndarray:
        return np.searchsorted(self.edges, self.rank, "right") - 1

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.of_row)

    @cached_property
    def within_groups(self) -> list[np.ndarray]:
        """For new groups, then known ones: the covariance that a share of 1 would add."""
        found = []
        for own in (self.is_new, ~self.is_new):
            share = own / self.sizes[self.of_row]
            parts = scipy.sparse.csr_array((share, (self.of_row, self.group)))
            found.append((parts @ parts.T).toarray() - np.diag(np.bincount(self.of_row, share**2)))
        return found

    def covariance(self, h: _Dependence) -> np.ndarray:
        """Of the steps' mean scores."""
        new, known = self.within_groups
        whole = np.diag(1 / self.sizes) + h.new_group * new + h.known_group * known
        if h.serial:
            whole = (1 - h.serial) * whole + h.serial * self._serial(h.memory)
        return h.variance * whole

    def _serial(self, memory: float) -> np.ndarray:
        """Of a random walk over its sd, or of an Ornstein-Uhlenbeck process's means by step."""
        starts, ends = self.edges[:-1], self.edges[1:]
        if memory == _RANDOM_WALK:
            return np.sqrt(np.minimum.outer(ends, ends) / np.maximum.outer(ends, ends))
        length = (ends - starts) / memory
        reach, gaps = -np.expm1(-length) / length, np.subtract.outer(starts, ends)
        between = np.outer(reach, reach) * np.exp(-np.maximum(gaps, gaps.T).clip(0) / memory)
        np.fill_diagonal(between, 2 * (1 - reach) / length)
        return between

    def start_priors(self) -> np.ndarray:
        parts = _START_WEIGHTS_BY_SCALE.items()
        later = sum(weight / np.sqrt(1 + self.edges[1:] / scale) for scale, weight in parts)
        return -np.diff(later, prepend=1)


def _dependences(signal: Signal, steps: _Steps) -> Iterator[_Dependence]:
    has_new, has_known = (abs(each).max() > 1e-12 for each in steps.within_groups)
    serial = [
        (share, memory)
        for share, memory in product(_SERIAL_SHARES, (*_MEMORIES, _RANDOM_WALK))
        if memory <= _LONG_MEMORY_PER_SHARE * share
        or share * min(1, 2 * memory / _WANDER_TIMES) <= 2 * (signal.own_sd**2 - _USUAL_OWN_SD**2)
    ]
    for new in _NEW_GROUP_SHARES if has_new else [0.0]:
        yield _Dependence(1 - signal.persistence, new)
        for variance in signal.variances:
            yield _Dependence(_OTHER_VARIANCE_PRIOR, new, variance=variance)
        for known in _KNOWN_GROUP_SHARES if has_known else []:
            yield _Dependence(1 / len(_KNOWN_GROUP_SHARES), new, known)
        for share, memory in serial if signal.persistence else []:
            yield _Dependence(signal.persistence / len(serial), new, 0.0, share, memory)


def _log_terms(signal: Signal, steps: _Steps, means: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """The logarithm of each start's part of E_t, `(t, k)`, for changes with these `signs`.

    With C = L L', let e = L^-1 means, and u_k = L^-1 (1 from step k on). Both depend only on
    the steps so far. A shift N(0, v) along u multiplies the density by `_shift_factor`.
    """
    from_k_on = np.tri(len(means))
    shift = _SHIFT_VARIANCE + (_SHIFT_PER_OWN_SD * signal.own_sd) ** 2

    def whitened(h: _Dependence, shifts: np.ndarray) -> tuple[np.ndarray, ...]:
        """The log of p(h) f(no change), then S = e'u and I = u'u once b is allowed for."""
        # b and h's own shares are parts of one variance of 1, or they would explain any error.
        unshared = (1 - h.serial) * (1 - max(h.new_group, h.known_group))
        own = min(signal.own_sd**2, max(unshared, _USUAL_OWN_SD**2))
        lower = np.linalg.cholesky(steps.covariance(h))
        both = scipy.linalg.solve_triangular(lower, np.c_[means, shifts], lower=True)
        e, u = both[:, :1], both[:, 1:]
        score, shared, information = (np.cumsum(u * each, axis=0) for each in (e, u[:, :1], u))
        density = np.log(h.prior) - np.cumsum(np.log(lower.diagonal()) + e[:, 0] ** 2 / 2)
        density += _shift_factor(score[:, 0], information[:, 0], own)
        taken_by_b = shared * own / (1 + own * information[:, :1])
        return density, score - taken_by_b * score[:, :1], information - taken_by_b * shared

    dependences = list(_dependences(signal, steps))
    at_the_start = zip(*(whitened(h, from_k_on[:, :1]) for h in dependences), strict=True)
    unchanged, score, information = map(np.array, at_the_start)
    always_off = unchanged + _shift_factor(score, information, shift)[..., 0]
    terms = np.full(signs.shape, -np.inf)
    for likeliest in np.union1d(unchanged.argmax(axis=0), always_off.argmax(axis=0)):
        density, score, information = whitened(dependences[likeliest], from_k_on)
        counts = score * signs > 0
        changed = (density[:, None] + _shift_factor(score, information, shift))[counts]
        terms[counts] = np.logaddexp(terms[counts], changed)
    total = scipy.special.logsumexp(unchanged, axis=0)
    return terms + np.log(steps.start_priors()) - total[:, None]


def _shift_factor(score: np.ndarray, information: np.ndarray, variance: float) -> np.ndarray:
    """The logarithm of the mean of exp(d S - d^2 I / 2), over d ~ N(0, variance)."""
    ratio = 1 + variance * information
    return (variance * score**2 / ratio - np.log(ratio)) / 2


def _window_sums(values: np.ndarray) -> np.ndarray:
    """`(t, k)`: the sum from step k to step t, and 0 if k comes later."""
    totals = np.cumsum(values, dtype=float)
    return np.tril(np.subtract.outer(totals, totals - values))


def _first_row(scores: np.ndarray, steps: _Steps, step: int, shift: float) -> int:
    """The likeliest start of this shift, among the times in and just before `step`."""
    near = np.arange(steps.edges[max(step - 1, 0)], steps.edges[step + 1])
    starts = np.searchsorted(steps.rank, near)
    fit = np.cumsum((shift * (scores - shift / 2))[::-1])[::-1]
    return int(starts[fit[starts].argmax()])

"""Kalman's filter for what all series share, and for what is each one's own:

    residual(series, t) = shared(t) + own(series, t) + noise.

At each date, the two are updated together and exactly. Their covariance with each other is then
dropped, so that the work grows only in step with the series (assumed-density filtering).

Three departures suit real series. A series' variances have a `scale` that follows its recent errors
(West and Harrison, 1997, section 10.8). One wild value has a bounded pull, as in Huber's estimate.
And errors that stay far off on one side free the level to jump.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from tercet.terms.time.dynamics import CLIMB, GOAL, Dynamics

MOST_PULL = 2.5  # sds
MOST_SQUARED_ERROR = 9.0  # in variances, that counts towards a scale
# A slope far beyond the usual, as in a crash, seldom lasts. Forecasts take it at no more than this,
# and allow for the rest in their variance.
_MOST_CLIMB = 0.9  # sds
_SCALE_MEMORY = 16.0  # dates
_SCALE_RETURN = 0.02  # the share of the way back to its usual value that a scale goes at each date
# The lean is a running mean of errors in sds. Two wild ones in a row make a jump, and one does not.
_LEAN_RATE, _MOST_LEANING_ERROR, _LEAN_OF_A_JUMP = 0.3, 4.0, 1.6
# Errors are scored as Student's t, so that a few wild ones do not set the paces. At this width, the
# variance that scores best on Gaussian errors is their own: E (degrees + 1) u^2/(width + u^2) = 1.
_DEGREES, _WIDTH = 8.0, 6.49


class Cells(NamedTuple):
    """The mean of the rows of each series and date, in the order of the dates.

    Attributes:
        residual: `(cells, hypotheses, draws)`; either of the last two may be 1.
        noisiness, known: Its noise has the variance scale * noise^2 * noisiness + known.
    """

    time: np.ndarray
    series: np.ndarray
    residual: np.ndarray
    noisiness: np.ndarray
    known: np.ndarray

    def take(self, index: np.ndarray) -> "Cells":
        return Cells(*(each[index] for each in self))


@dataclass(frozen=True, kw_only=True)
class States:
    """What is known of some series, each at its last date. The first axis is the series'.

    Attributes:
        mean: `(series, hypotheses, draws, size)`: for each draw of the networks, given that draw.
        covariance: `(series, hypotheses, size, size)`, to be multiplied by the scale.
        scale, usual_scale, lean: `(series, hypotheses)`.
    """

    time: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    scale: np.ndarray
    usual_scale: np.ndarray
    lean: np.ndarray

    @classmethod
    def first(
        cls, dynamics: Dynamics, time: np.ndarray, draws: int, level: float, scale: np.ndarray
    ) -> Self:
        """Before anything is seen. `level` is the variance of each level."""
        covariance = np.repeat(dynamics.first_covariance()[None], len(time), axis=0)
        scale = np.repeat(scale[:, None], covariance.shape[1], axis=1)
        covariance[..., GOAL, GOAL] += level / scale
        return cls(
            time=np.array(time, float),
            mean=np.zeros((*scale.shape, draws, dynamics.size)),
            covariance=covariance,
            scale=scale,
            usual_scale=scale.copy(),
            lean=np.zeros_like(scale),
        )

    def take(self, index: np.ndarray) -> Self:
        return replace(self, **{name: array[index] for name, array in vars(self).items()})

    def put(self, index: np.ndarray, states: Self) -> None:
        for name, array in vars(self).items():
            array[index] = getattr(states, name)

    def joined(self, more: Self) -> Self:
        pairs = vars(self).items()
        return replace(self, **{n: np.concatenate([a, getattr(more, n)]) for n, a in pairs})


class Layer(NamedTuple):
    """What all series share, or what each has of its own."""

    dynamics: Dynamics
    states: States

    def forecast(self, series: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Means `(rows, hypotheses, draws)` and variances `(rows, hypotheses)`, without noise.

        A date before a series' last is given its present state, and is as unsure as one so far
        ahead.
        """
        states = self.states.take(series)
        steps, design = times - states.time, self.dynamics.design(times)[:, None]
        factor, gained = self.dynamics.passage(abs(steps), design)
        reach = design * factor
        carried = np.sum(reach * (states.covariance @ reach[..., None])[..., 0], axis=-1)
        climb, most = states.mean[..., CLIMB], _MOST_CLIMB * self.dynamics.climb_sd[:, None]
        excess = (climb - climb.clip(-most, most)) * (1 - factor[..., CLIMB, None])
        mean = (states.mean @ reach[..., None])[..., 0] - excess
        return mean, states.scale * np.maximum(carried + gained, 0) + np.mean(excess**2, axis=-1)

    def copy(self) -> "Layer":
        return Layer(self.dynamics, self.states.take(np.arange(len(self.states.time))))


class Errors(NamedTuple):
    """Of forecasts one date ahead: each date's mean error, and each cell's departure from that.

    Attributes:
        log_evidence: `(dates, hypotheses)`.
        date, errors, variances: `(count,)`, and two of `(count, hypotheses)`.
    """

    log_evidence: np.ndarray
    date: np.ndarray
    errors: np.ndarray
    variances: np.ndarray


class _Step:
    """Some series of a layer, moved on to the date at which they are about to be seen."""

    def __init__(self, dynamics: Dynamics, states: States, time: float, design: np.ndarray) -> None:
        factor, outer, gained = dynamics.matrices(time - states.time)
        self.before, self.time = states, time
        self.mean = states.mean * factor[:, :, None]
        self.covariance = states.covariance * outer + gained
        self.with_value = self.covariance @ design
        self.value, self.variance = self.mean @ design, states.scale * (self.with_value @ design)

    def seen(
        self, error: np.ndarray, variance: np.ndarray, known: np.ndarray, may_jump: bool
    ) -> States:
        """`error` is each draw's. Of its `variance`, the part `known` has no scale to learn."""
        before, with_value, covariance = self.before, self.with_value, self.covariance
        usual = error.mean(axis=-1)
        squared, unscaled = usual**2 / variance, variance / before.scale
        pull, lean = np.minimum(1, MOST_PULL / np.sqrt(squared + 1e-12)), before.lean
        if may_jump:
            sds = np.sign(usual) * np.minimum(np.sqrt(squared), _MOST_LEANING_ERROR)
            lean = lean + _LEAN_RATE * (sds - lean)
            if (jumps := abs(lean) > _LEAN_OF_A_JUMP).any():
                freed = jumps * usual**2 / before.scale
                covariance[..., GOAL, GOAL] += freed
                with_value[..., GOAL] += freed
                unscaled, pull, lean = unscaled + freed, np.where(jumps, 1, pull), lean * ~jumps
        gain = with_value * (pull / unscaled)[..., None]
        surprise = (np.minimum(squared, MOST_SQUARED_ERROR) - 1) * (1 - known / variance)
        scale = before.scale * (1 + surprise / _SCALE_MEMORY)
        return States(
            time=np.full(len(gain), self.time),
            mean=self.mean + error[..., None] * gain[:, :, None],
            covariance=covariance - gain[..., None] * with_value[..., None, :],
            scale=scale * (before.usual_scale / scale) ** _SCALE_RETURN,
            usual_scale=before.usual_scale,
            lean=lean,
        )


def take_in(
    cells: Cells, noise: np.ndarray, shared: Layer | None, own: Layer | None, may_jump: bool = True
) -> Errors:
    """Update the layers' states in place. Without `own`, a date has one cell.

    With e_i and v_i the error and variance that a cell would have if the shared value were known,
    the date's mean error is V sum_i e_i / v_i, where 1 / V = sum_i 1 / v_i. That is all that the
    shared layer learns. A series learns from its error against the others' view of that layer.

    Args:
        noise: `(hypotheses,)`: the sd of a cell's noise.
    """
    dates, starts = np.unique(cells.time, return_index=True)
    designs = [layer and layer.dynamics.design(dates) for layer in (shared, own)]
    noises, log_evidence = np.outer(cells.noisiness, noise**2), np.zeros((len(dates), len(noise)))
    common, found = shared and shared.states, []
    for at, here in enumerate(map(slice, starts, np.r_[starts[1:], len(cells.time)])):
        error, series, known = cells.residual[here], cells.series[here], cells.known[here, None]
        if own:
            step = _Step(own.dynamics, own.states.take(series), dates[at], designs[1][at])  # type: ignore[index]
            error = error - step.value
            variance = step.variance + step.before.scale * noises[here] + known
        if shared and common:
            whole = _Step(shared.dynamics, common, dates[at], designs[0][at])  # type: ignore[index]
            error = mean_error = error - whole.value
            pooled = variance if own else common.scale * noises[here] + known
            if own:
                weighted = error / variance[..., None]
                pooled = 1 / np.sum(1 / variance, axis=0, keepdims=True)
                mean_error = pooled[..., None] * weighted.sum(axis=0, keepdims=True)
            total = whole.variance + pooled
            common = whole.seen(mean_error, total, pooled if own else known, may_jump)
            found.append((at, mean_error[..., 0], total))
            if own and len(series) > 1:
                found.append((at, (error - mean_error)[..., 0], variance))
                log_evidence[at] += np.log(pooled[0]) / 2  # the mean takes one degree of freedom
            if own:
                doubt = 1 / (1 / whole.variance + np.maximum(1 / pooled - 1 / variance, 0))
                error = error - doubt[..., None] * (mean_error / pooled[..., None] - weighted)
                variance, known = variance + doubt, known + doubt
        if own:
            own.states.put(series, step.seen(error, variance, known, may_jump))
    if not (shared and common and found):
        return Errors(log_evidence, np.zeros(0, int), *np.zeros((2, 0, len(noise))))
    shared.states.put(np.zeros(1, int), common)
    places, errors, variances = zip(*found, strict=True)
    date = np.repeat(places, list(map(len, errors)))
    errors, variances = np.concatenate(errors), np.concatenate(variances)
    surprise = (_DEGREES + 1) * np.log1p(errors**2 / variances / _WIDTH)
    np.add.at(log_evidence, date, -(np.log(variances) + surprise) / 2)
    return Errors(log_evidence, date, errors, variances)

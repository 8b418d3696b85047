"""One target's draws at some rows, and those draws carried forward in time."""

from typing import NamedTuple

import numpy as np

from tercet.likelihoods import Outputs
from tercet.predictive.shared_effects import SharedEffects
from tercet.predictive.shared_paths import Paths
from tercet.rows import Rows
from tercet.tabular.model.assumption import NOISES, Assumption
from tercet.terms.time.noise import reshaped, typical
from tercet.terms.time.term import SOURCES, TimeTerm

_LEAST_NOISE = 0.1  # of the variance between the draws; with less, their mixture is a row of spikes
_FAR_DOUBT = 4.0  # times a forecast's own variance


class Drift(NamedTuple):
    """The paths that forecasts share, and the draws as they would be without them."""

    without_paths: Outputs
    paths: Paths


class Prediction(NamedTuple):
    """
    Attributes:
        outputs: Every draw's, on the networks' scale.
        effects, drift: What only some rows share; None unless it was asked for.
        extrapolating: `(rows,)`.
    """

    outputs: Outputs
    effects: SharedEffects | None
    extrapolating: np.ndarray
    drift: Drift | None = None


def carried_forward(
    term: TimeTerm, assumption: Assumption, found: Prediction, rows: Rows
) -> Prediction:
    """The drift goes into each draw's variance: it is noise, which no more rows would remove."""
    (outputs, effects, is_far, _), noise = found, NOISES[assumption.noise]
    is_in = term.applies(rows)
    if not is_in.any() and effects is None:
        return found
    part = Outputs(*(None if each is None else each[..., is_in] for each in outputs))
    centre, variance = typical(noise, part)
    ahead = term.forecast(rows.take(is_in), variance)
    centre, drift = centre + ahead.mean, ahead.variances.sum(axis=0)
    doubt = centre.var(axis=0)
    own = np.maximum(ahead.noise, _LEAST_NOISE * doubt - drift)
    shift = 0.0 if assumption.exposure is None else drift / 2  # the log of a lognormal's mean
    whole = _with_part(outputs, is_in, reshaped(noise, part, centre + shift, own, drift))
    # At their last date the networks are at their least sure, and the term has made up for that.
    is_far[is_in] &= doubt > _FAR_DOUBT * np.mean(own + drift, axis=0)
    is_far |= term.is_unchecked(rows) | (rows.unknown is not None and rows.unknown.any(axis=1))
    if effects is None:
        return Prediction(whole, None, is_far)

    sds = np.zeros((SOURCES, *outputs.mean.shape))
    labels, places = np.zeros((2, SOURCES, 1, len(rows)))
    sds[..., is_in] = np.sqrt(ahead.variances)
    labels[:, 0, is_in], places[:, 0, is_in] = ahead.labels, ahead.places
    without_paths = _with_part(outputs, is_in, reshaped(noise, part, centre, own, 0))
    # A known series' level has made up for each draw's effects, so they are not drawn again.
    is_open = ~is_in | (term.numbers(rows.series) == 0)
    effects = SharedEffects(effects.held * is_open, effects.loadings * is_open, effects.labels)
    paths = Paths(sds, labels, places, term.roots)
    return Prediction(whole, effects, is_far, Drift(without_paths, paths))


def _with_part(outputs: Outputs, is_in: np.ndarray, part: Outputs) -> Outputs:
    merged = [None if each is None else np.array(each) for each in outputs]
    for whole, own in zip(merged, part, strict=True):
        if whole is not None:
            whole[..., is_in] = own
    return Outputs(*merged)

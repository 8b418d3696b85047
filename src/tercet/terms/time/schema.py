"""The term for time in a model file."""

from typing import Any

import numpy as np

from tercet.storage.fields import Fields, within
from tercet.terms.time.cells import Reckoning
from tercet.terms.time.dynamics import Dynamics, Paces
from tercet.terms.time.filtering import Layer, States
from tercet.terms.time.term import AsOf, TimeTerm

_MAX_HARMONICS, _MAX_HYPOTHESES = 32, 16
_POSITIVE = ("step", "stretch", "fitted_scale")
_NUMBERS = ("origin", "horizon", "fitted_series", "last_time", *_POSITIVE)
_BY_HYPOTHESIS = ("scale", "usual_scale", "lean")


def write_term(term: TimeTerm) -> dict[str, Any]:
    plain = (*_NUMBERS, "noise", "keys", "since", "usual_noise")
    return {name: getattr(term, name) for name in plain} | {
        **term.reckoning._asdict(),
        "held": term.as_of.held,
        "held_values": term.as_of.values,
        "rates": term.as_of.rates,
        "shared": _write_layer(term.shared),
        "own": term.own and _write_layer(term.own),
    }


def read_term(fields: Fields, encoded: int, draws: int) -> TimeTerm:
    numbers = {name: fields.number(name) for name in _NUMBERS}
    noise, keys = fields.array("noise", (None,)), fields.array("keys", (None,), np.int64)
    held, slots = fields.array("held", (None,), int), fields.array("slots", (draws,), int)
    hypotheses = within("hypotheses", len(noise), _MAX_HYPOTHESES)
    shape = hypotheses, -(-draws // hypotheses)
    size = fields.number("size")
    if (
        min(size, *map(numbers.__getitem__, _POSITIVE)) <= 0
        or len(np.unique(keys[1:])) != len(keys) - 1
    ):
        raise ValueError("its term for time is impossible")
    if not (len(held) and np.isin(held, range(encoded)).all()) or slots.max() >= np.prod(shape):
        raise ValueError("its parts disagree on the term for time")
    own = fields.optional("own", fields.part)
    return TimeTerm(
        as_of=AsOf(
            held, fields.array("held_values", held.shape), fields.array("rates", (encoded,))
        ),
        reckoning=Reckoning(size, slots, fields.number("replicate_share")),
        noise=noise,
        shared=_read_layer(fields.part("shared"), 1, *shape),
        own=_read_layer(own, len(keys), *shape) if own else None,
        keys=keys,
        since=fields.array("since", keys.shape),
        usual_noise=fields.array("usual_noise", keys.shape),
        **numbers,
    )


def _write_layer(layer: Layer) -> dict[str, Any]:
    arrays = ("time", "mean", "covariance", *_BY_HYPOTHESIS)
    return {"paces": layer.dynamics.paces._asdict(), "seasons": layer.dynamics.seasons} | {
        name: getattr(layer.states, name) for name in arrays
    }


def _read_layer(fields: Fields, series: int, hypotheses: int, draws: int) -> Layer:
    paces, seasons = fields.part("paces"), fields.array("seasons", (None, 2))
    within("harmonics", len(seasons), _MAX_HARMONICS, least=0)
    dynamics = Dynamics(Paces(*(paces.array(n, (hypotheses,)) for n in Paces._fields)), seasons)
    states = States(
        time=fields.array("time", (series,)),
        mean=fields.array("mean", (series, hypotheses, draws, dynamics.size)),
        covariance=fields.array("covariance", (series, hypotheses, dynamics.size, dynamics.size)),
        **{name: fields.array(name, (series, hypotheses)) for name in _BY_HYPOTHESIS},
    )
    return Layer(dynamics, states)

"""Format 2, field by field: each kind of member."""

from collections.abc import Callable
from typing import Any

from tercet.networks.activations import ACTIVATIONS
from tercet.networks.perceptron import Weights
from tercet.tabular.encoding.views import View
from tercet.tabular.model.fields import Fields, within
from tercet.tabular.model.member import Member
from tercet.tabular.model.networks import LinearisedMember, NetworkMember
from tercet.tabular.model.schema_process import read_process, write_process

MAX_DRAWS = 4096
_MAX_LAYERS, _MAX_UNITS_IN_A_LAYER, _MAX_PERIODIC_FEATURES, _MAX_HEADS = 8, 1024, 8192, 32


def write_member(member: Member) -> dict[str, Any]:
    return {"kind": member.kind, "view": member.view} | _WRITERS[member.kind](member)


def read_member(fields: Fields, views: list[View], units: int) -> Member:
    view = fields.count("view", len(views) - 1)
    return _READERS[fields.choice("kind", _READERS)](fields, view, views[view].width, units)


def _write_network(member: Any) -> dict[str, Any]:
    return {
        "activation": member.activation,
        "weights": write_weights(member.weights),
        "noise_floor": member.noise_floor,
        "shape_size": member.shape_size,
        "fixed_noise": member.fixed_noise and write_weights(member.fixed_noise),
        "effects": member.effects,
    }


def _read_network(fields: Fields, view: int, inputs: int, units: int) -> NetworkMember:
    weights = _read_weights(fields.part("weights"), None, inputs)
    fixed = fields.optional("fixed_noise", fields.part)
    draws, heads, _ = weights.heads.shape
    shape_size = fields.count("shape_size", _MAX_HEADS)
    loadings = within("loadings", heads - 1 - (fixed is None) - shape_size, _MAX_HEADS, least=0)
    return NetworkMember(
        view=view,
        activation=fields.choice("activation", ACTIVATIONS),
        weights=weights,
        noise_floor=fields.number("noise_floor"),
        shape_size=shape_size,
        fixed_noise=_read_weights(fixed, 1, inputs, least_heads=2) if fixed else None,
        effects=fields.array("effects", (draws, units, loadings)) if units else None,
    )


def _write_linearised(member: Any) -> dict[str, Any]:
    return _write_network(member) | {"anchor": write_weights(member.anchor)}


def _read_linearised(fields: Fields, view: int, inputs: int, units: int) -> LinearisedMember:
    anchor = _read_weights(fields.part("anchor"), 1, inputs)
    return LinearisedMember(anchor=anchor, **vars(_read_network(fields, view, inputs, units)))


def write_weights(weights: Weights) -> dict[str, Any]:
    layers = zip(weights.kernels, weights.biases, strict=True)
    return {
        "frequencies": weights.frequencies,
        "phases": weights.phases,
        "layers": [{"kernel": kernel, "bias": bias} for kernel, bias in layers],
        "heads": weights.heads,
        "lines": weights.lines,
        "intercepts": weights.intercepts,
    }


def _read_weights(fields: Fields, draws: int | None, inputs: int, least_heads: int = 1) -> Weights:
    lines = fields.array("lines", (draws, None, inputs))
    draws, heads = within("draws", len(lines), MAX_DRAWS), lines.shape[1]
    within("heads", heads, _MAX_HEADS, least_heads)
    frequencies = fields.optional("frequencies", fields.array, (draws, None, None, 1))
    if frequencies is not None:
        within("inputs with waves", frequencies.shape[2], inputs)
    phases = None if frequencies is None else fields.array("phases", frequencies.shape)
    periodic = 0 if frequencies is None else frequencies[0].size
    width = inputs + within("periodic features", periodic, _MAX_PERIODIC_FEATURES, least=0)
    kernels, biases = [], []
    for layer in fields.parts("layers", _MAX_LAYERS):
        kernels.append(layer.array("kernel", (draws, None, width)))
        width = within("units in a layer", kernels[-1].shape[1], _MAX_UNITS_IN_A_LAYER)
        biases.append(layer.array("bias", (draws, width, 1)))
    return Weights(
        kernels=tuple(kernels),
        biases=tuple(biases),
        heads=fields.array("heads", (draws, heads, width)),
        lines=lines,
        intercepts=fields.array("intercepts", (draws, heads, 1)),
        frequencies=frequencies,
        phases=phases,
    )


_WRITERS = {
    "network": _write_network,
    "linearised network": _write_linearised,
    "process": write_process,
}
_READERS: dict[str, Callable[..., Member]] = {
    "network": _read_network,
    "linearised network": _read_linearised,
    "process": read_process,
}

"""A network's weights in a model file, field by field."""

from typing import Any

from tercet.storage.fields import Fields, within
from tercet.terms.member import MAX_DRAWS
from tercet.terms.network.perceptron import Weights

MAX_HEADS = 128
_MAX_LAYERS, _MAX_LAYER_WIDTH, _MAX_PERIODIC_FEATURES = 8, 1024, 8192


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


def read_weights(fields: Fields, draws: int | None, inputs: int, least_heads: int = 1) -> Weights:
    lines = fields.array("lines", (draws, None, inputs))
    draws, heads = within("draws", len(lines), MAX_DRAWS), lines.shape[1]
    within("heads", heads, MAX_HEADS, least_heads)
    frequencies = fields.optional("frequencies", fields.array, (draws, None, None, 1))
    if frequencies is not None:
        within("inputs with waves", frequencies.shape[2], inputs)
    phases = None if frequencies is None else fields.array("phases", frequencies.shape)
    periodic = 0 if frequencies is None else frequencies[0].size
    width = inputs + within("periodic features", periodic, _MAX_PERIODIC_FEATURES, least=0)
    kernels, biases = [], []
    for layer in fields.parts("layers", _MAX_LAYERS):
        kernels.append(layer.array("kernel", (draws, None, width)))
        width = within("units in a layer", kernels[-1].shape[1], _MAX_LAYER_WIDTH)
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

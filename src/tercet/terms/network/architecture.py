"""The size of one of the estimator's networks, and its prior."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """What decides the compiled code.

    Attributes:
        waves: Learnt periodic features for an input, which let a network follow fine detail.
        waved: How many of the inputs, from the first, have them.
        groups: How many groups have effects.
        effects: How many each group has, from 1 to 3.
        curves: How many monotone curves add to the mean.
    """

    inputs: int
    widths: tuple[int, ...]
    waves: int = 0
    waved: int = 0
    dropout: float = 0.0
    groups: int = 0
    effects: int = 0
    curves: int = 0


@dataclass(frozen=True, kw_only=True)
class NetworkPrior:
    """What a network expects before it sees data. It is held in arrays, and so compiles nothing.

    Attributes:
        first_sd, hidden_sd, output_sd, line_sd, noise_sd: The sd of what the first layer, each
            later one, the output, the straight path and the noise head make of unit inputs.
        layer_spread: The sd of the logarithm of each layer's scale; 0 fixes the scales.
        input_spread: The same for each input's scale, as in automatic relevance determination.
        ripple: The usual size of the periodic features, beside that of the inputs themselves.
        frequency: The sd of the highest frequency among them.
    """

    activation: str
    first_sd: float
    hidden_sd: float
    output_sd: float
    noise_sd: float
    line_sd: float = 0.0
    layer_spread: float = 0.0
    input_spread: float = 0.0
    ripple: float = 0.0
    frequency: float = 10.0

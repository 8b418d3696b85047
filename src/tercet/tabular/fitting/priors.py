"""The kinds of member, each a prior over networks, and the order in which they are run."""

from dataclasses import replace

from tercet.terms.network.architecture import NetworkPrior

# Learnt scales for each layer and input, which switch off what the rows do not need.
_SPARSE = NetworkPrior(
    activation="relu",
    first_sd=2,
    hidden_sd=2,
    output_sd=2,
    noise_sd=2,
    line_sd=0.5,
    layer_spread=1,
    input_spread=0.7,
)
# Periodic units turn back where the others go straight on, so the kinds disagree out there.
_WAVY = replace(
    _SPARSE, activation="wave", hidden_sd=1.5, output_sd=1.5, layer_spread=0.5, input_spread=0.5
)
# Slow periodic features of each input, for a large table's fine detail.
_DETAILED = replace(_SPARSE, layer_spread=0.5, input_spread=0.5, ripple=1, frequency=6)

PRIORS = {
    # A wide, fixed prior: finds kinks and steps, and keeps its doubt where rows are few.
    "sharp": NetworkPrior(activation="relu", first_sd=2.8, hidden_sd=4, output_sd=4, noise_sd=4),
    "sparse": _SPARSE,
    # The same without kinks, for physical laws.
    "smooth": replace(_SPARSE, activation="squareplus"),
    "wavy": _WAVY,
    # Close to a line with constant noise, which is often all that a few rows can support.
    "gentle": NetworkPrior(
        activation="wave",
        first_sd=0.7,
        hidden_sd=1,
        output_sd=1,
        noise_sd=0.7,
        line_sd=0.4,
        layer_spread=0.8,
        input_spread=1,
    ),
    # Periodic features follow fine detail, such as a batch that an input happens to name.
    "rippled": replace(_WAVY, ripple=1),
    "detailed": _DETAILED,
    # Fast ones, for an input that acts almost as a label.
    "fine": replace(_DETAILED, frequency=40),
}

_PLAIN, _COMPRESSED = 0, 1  # the views of the inputs
# Each gets a pilot run, and less effort tries only the first few. The first two also try each
# scale of the target.
SMALL_TABLE_KINDS = [
    ("sharp", _COMPRESSED),
    ("smooth", _PLAIN),
    ("wavy", _COMPRESSED),
    ("gentle", _COMPRESSED),
    ("rippled", _COMPRESSED),
    ("sparse", _PLAIN),
    ("sharp", _PLAIN),
]
# A sharp network could tell groups apart by any column that differs between them.
GROUPED_TABLE_KINDS = [
    ("wavy", _COMPRESSED),
    ("smooth", _PLAIN),
    ("gentle", _COMPRESSED),
    ("rippled", _COMPRESSED),
]
LARGE_TABLE_KINDS = [
    ("detailed", _COMPRESSED),
    ("smooth", _PLAIN),
    ("fine", _COMPRESSED),
    ("wavy", _COMPRESSED),
]

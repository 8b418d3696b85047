"""Which members a table gets, and how long each runs. Only the table's size decides."""

import math
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from tercet.inference.bayes_by_backprop import BayesByBackprop
from tercet.inference.dropout import MCDropout
from tercet.inference.laplace import Laplace
from tercet.inference.mclmc import MCLMC
from tercet.inference.problem import InferenceMethod
from tercet.inference.psgld import PreconditionedSGLD
from tercet.inference.sghmc import SGHMC
from tercet.networks.tabular import Architecture, Character

EPOCH_STEPS, WARM_EPOCH_STEPS = 500, 200
SMALL_ROWS = 3000
"""Up to here a table is small: every step sees all of it, and no row is set aside."""
_LARGEST_ERROR = 0.04

KINDS = {
    # A wide, fixed prior: finds kinks and steps, and keeps its doubt where rows are few.
    "sharp": Character("relu", first=2.8, hidden=4, output=4, noise=4),
    "sparse": Character("relu", 2, 2, 2, line=0.5, noise=2, learnt=1, selective=0.7),
    "smooth": Character("squareplus", 2, 2, 2, line=0.5, noise=2, learnt=1, selective=0.7),
    # Periodic units turn back where the others go straight on, so the kinds disagree out there.
    "wavy": Character("wave", 2, 1.5, 1.5, line=0.5, noise=2, learnt=0.5, selective=0.5),
    "gentle": Character("wave", 0.7, 1, 1, line=0.4, noise=0.7, learnt=0.8, selective=1),
    # Periodic features follow fine detail, such as a batch that an input happens to name.
    "rippled": Character("wave", 2, 1.5, 1.5, 0.5, 2, learnt=0.5, selective=0.5, ripple=1),
    "detailed": Character("relu", 2, 2, 2, 0.5, 2, 0.5, 0.5, ripple=1, frequency=6),
    "fine": Character("relu", 2, 2, 2, 0.5, 2, 0.5, 0.5, ripple=1, frequency=40),
}
_PLAIN, _COMPRESSED = 0, 1
# Less effort takes the first few of a list, and more goes round it again.
_SMALL_MEMBERS = [
    ("sharp", _COMPRESSED),
    ("smooth", _PLAIN),
    ("wavy", _COMPRESSED),
    ("gentle", _COMPRESSED),
    ("rippled", _COMPRESSED),
    ("sharp", _PLAIN),
    ("rippled", _COMPRESSED),
    ("sparse", _PLAIN),
    ("rippled", _COMPRESSED),
    ("rippled", _COMPRESSED),
]
_LARGE_MEMBERS = [
    ("detailed", _COMPRESSED),
    ("smooth", _PLAIN),
    ("fine", _COMPRESSED),
    ("wavy", _COMPRESSED),
    ("detailed", _COMPRESSED),
    ("fine", _COMPRESSED),
    ("detailed", _COMPRESSED),
    ("smooth", _PLAIN),
]


class _Effort(NamedTuple):
    members: float
    steps: float
    draws: int


_EFFORTS = {
    "quick": _Effort(1 / 3, 1 / 3, 128),
    "standard": _Effort(1, 1, 256),
    "thorough": _Effort(2, 2.5, 512),
}


@dataclass(frozen=True)
class Plan:
    """One member.

    Attributes:
        view: The index of the view that it reads.
        method: None stops after the variance stage.
        draws: How many draws it keeps until the members are weighed.
    """

    kind: str
    view: int
    shape: Architecture
    batch_size: int
    warm_epochs: int
    method: InferenceMethod | None
    noise: str
    epochs: int
    draws: int

    @property
    def character(self) -> Character:
        return KINDS[self.kind]

    @property
    def full_batch(self) -> bool:
        return isinstance(self.method, MCLMC)

    @property
    def single_sweep(self) -> bool:
        return isinstance(self.method, Laplace)

    @property
    def is_chain(self) -> bool:
        return isinstance(self.method, MCLMC | SGHMC | PreconditionedSGLD)

    @property
    def samples_noise(self) -> bool:
        """If not, the noise is corrected on held-out rows, since training residuals run small."""
        return self.is_chain and self.noise == "averaged"


@dataclass(frozen=True)
class Recipe:
    """`held_out` rows are set aside to weigh the members, which end with `draws` between them."""

    plans: list[Plan]
    held_out: int
    draws: int


def choose(rows: int, width: int, views: int, effort: str, method: str, noise: str) -> Recipe:
    """The recipe for `rows` rows, seen through `views` views of `width` columns."""
    small, budget = rows <= SMALL_ROWS, _EFFORTS[effort]
    method = method if method != "auto" else "mclmc" if small else "sghmc"
    listed = _SMALL_MEMBERS if small else _LARGE_MEMBERS
    plans = [
        _plan(kind, min(view, views - 1), rows, width, budget.steps, method, noise)
        for kind, view in islice(cycle(listed), 2 * math.ceil(len(listed) * budget.members / 2))
    ]
    if not small:
        held_out = int(np.clip(rows // 20, 400, 5000))
    else:
        # Leave-one-out scores need draws from the real posterior.
        held_out = 0 if plans[0].samples_noise else math.ceil(rows / 6)
    draws = 1 if method == "none" else budget.draws // (1 if small else 4)
    return Recipe(plans, held_out, draws)


def _plan(
    kind: str, view: int, rows: int, width: int, length: float, method: str, noise: str
) -> Plan:
    if rows <= SMALL_ROWS:
        shape, batch_size, warm_steps, draws = Architecture(width, (16, 16)), 128, 600.0, 64
        steps = 4000 * length
        if rows > 256:
            shape = Architecture(width, (16, 16, 16), waves=min(2, 32 // width))
    else:
        batch_size, draws = 256, 32
        steps = length * float(np.clip(100 * rows**0.5, 10_000, 30_000))
        warm_steps = steps / 5
        shape = Architecture(width, (32, 32))
        if KINDS[kind].ripple:
            widths = (64, 64) if rows < 20_000 else (96, 96, 96)
            shape = Architecture(width, widths, waves=min(12, 64 // width))
    if method == "mclmc" and rows > SMALL_ROWS:
        shape, steps = Architecture(width, (32, 32)), length * max(2000, 2e7 / rows)
    if method == "dropout":
        shape = replace(shape, dropout=0.1)
    if method == "laplace":
        shape = Architecture(width, shape.widths if rows <= SMALL_ROWS else (32, 32))
    epochs = {"laplace": 1, "none": 0}.get(method, math.ceil(steps / EPOCH_STEPS))
    inference = _method(method, rows, width, epochs * EPOCH_STEPS, draws)
    warm_epochs = math.ceil(warm_steps / WARM_EPOCH_STEPS)
    return Plan(kind, view, shape, batch_size, warm_epochs, inference, noise, epochs, draws)


def _method(name: str, rows: int, width: int, steps: int, draws: int) -> InferenceMethod | None:
    match name:
        case "mclmc":
            # The error heats the directions that the data pin down, and few columns pin down few.
            # Where rows are scarce, that heat keeps a chain from fitting them by heart.
            error = _LARGEST_ERROR if rows < 8 * width else (width / 32) ** 3
            return MCLMC(EPOCH_STEPS, energy_error=min(error, _LARGEST_ERROR))
        case "sghmc":
            return SGHMC(heat=0.15, burn_in_heat=0.75, friction=0.02)
        case "psgld":
            return PreconditionedSGLD(0.3 / (rows + 100), steps // 2, steps // 2 // draws)
        case "bbb":
            return BayesByBackprop(initial_std=0.01)
        case "laplace":
            return Laplace()
        case "dropout":
            return MCDropout()
    return None

"""What is to be run for a table. `recipe.py` chooses it."""

from dataclasses import dataclass, replace
from typing import Self

from tercet.inference.laplace import Laplace
from tercet.inference.mclmc import MCLMC
from tercet.inference.problem import InferenceMethod
from tercet.inference.psgld import PreconditionedSGLD
from tercet.inference.sghmc import SGHMC
from tercet.networks.architecture import Architecture, NetworkPrior
from tercet.tabular.fitting.priors import PRIORS

EPOCH_STEPS, WARM_EPOCH_STEPS = 500, 200
PROCESS = "Gaussian process"
"""The kind of the one member that is no network."""


@dataclass(frozen=True, kw_only=True)
class MemberPlan:
    """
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

    def at_most(self, epochs: int) -> Self:
        return replace(self, epochs=min(epochs, self.epochs))

    @property
    def prior(self) -> NetworkPrior:
        return PRIORS[self.kind]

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


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """
    Attributes:
        plans: A full run of each kind of network.
        pilots: A short run of each. With held-out rows to judge it on, it is the warm start alone.
        process: The Gaussian process, if the table gets one.
        is_lean: Whether the process alone picks the scale, and no fold checks the networks' scores.
        runs: How many full runs the kinds share out, by the weights of their pilots.
        held_out: How many rows are set aside to weigh the members.
        folds, auditors_of_a_fold: The further members that judge a table with units or dates.
        draws: How many the members end with between them.
    """

    plans: list[MemberPlan]
    pilots: list[MemberPlan]
    process: MemberPlan | None
    is_lean: bool
    runs: int
    held_out: int
    folds: int
    auditors_of_a_fold: int
    draws: int

"""What is to be run for a table. `recipe.py` chooses it."""

from dataclasses import dataclass

from tercet.inference.laplace import Laplace
from tercet.inference.mclmc import MCLMC
from tercet.inference.problem import InferenceMethod
from tercet.tabular.fitting.priors import PRIORS
from tercet.terms.network.architecture import Architecture, NetworkPrior

EPOCH_STEPS, FULL_BATCH_EPOCH_STEPS, WARM_EPOCH_STEPS = 500, 250, 200
PROCESS, LINE = "Gaussian process", "line"
"""The kinds of member that are no networks, and whose posteriors are exact."""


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
    draws: int

    @property
    def is_network(self) -> bool:
        return self.kind in PRIORS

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
        return getattr(self.method, "samples", False)

    @property
    def samples_noise(self) -> bool:
        """If not, the stages' safeguards set rows aside, since training residuals run small."""
        return self.is_chain and self.noise == "averaged"


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The epochs of the posterior stage in each round of the race.

    Attributes:
        pilot: 0 where the warm start alone is judged.
        trial, most_legs: The epochs of one leg, and how many legs there may be.
        final: None where the trial's members ship as they are, since their fold is small.
        brief: Of a trial or a final that follows chains which agree; None if none is cut short.
        check: Of the further members that judge a table with groups or dates.
    """

    pilot: int
    trial: int
    most_legs: int
    final: int | None
    check: int
    brief: int | None = None


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """
    Attributes:
        networks, exact: The kinds that enter the race: networks, and any process and line.
        judges_of_a_scale: How many of the networks help the exact members to choose the scale.
        folds, fold_share: How many folds of random rows there are, and what each holds out.
        runs_in_a_fold: How many networks go on from the pilots.
        check_folds, checks_in_a_fold: The same for the members that judge groups or dates.
        draws: How many the members end with between them.
    """

    networks: list[MemberPlan]
    exact: list[MemberPlan]
    judges_of_a_scale: int
    schedule: Schedule
    folds: int
    fold_share: float
    runs_in_a_fold: int
    check_folds: int
    checks_in_a_fold: int
    draws: int

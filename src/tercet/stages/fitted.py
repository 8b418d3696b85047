"""What a `StagedNetwork` has learnt, and the predictions that it makes."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np
from flax import nnx

from tercet.ensemble.conformal import Conformal
from tercet.inference.posteriors import FinitePosterior, pooled_predictive
from tercet.likelihoods import Outputs
from tercet.networks.input_scaling import InputScaling
from tercet.networks.inputs import Columns, Inputs, finite_arrays, in_order
from tercet.predictive import Predictive
from tercet.predictive.shared_noise import SharedNoise
from tercet.stages.novelty import Novelty
from tercet.stages.recalibration import Recalibration, with_shared_doubt
from tercet.stages.training_record import TrainingRecord


class FittedMember(NamedTuple):
    """The modules as their own stages left them, and the posterior, chain after chain."""

    mean: nnx.Module
    variance: nnx.Module
    draws: FinitePosterior


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedNetworks:
    """The result of the three stages. `mean`, `variance` and `draws` are the first member's.

    Attributes:
        shares: Each member's weight.
        chains: Of each member; None if the draws are independent.
        history: `"stage/split/metric"` to one float per epoch, for the first member.
        probe: Made-up inputs, at which a file records what the modules compute.
        outputs: The targets' axis of outputs, if they have one.
        columns: Those of any data frames among the training inputs.
        noise_loadings: Those of `SharedNoise`, if the outputs of a row err together.
    """

    members: list[FittedMember]
    shares: np.ndarray
    chains: int | None
    history: dict[str, list[float]]
    probe: Inputs
    outputs: tuple[int, ...]
    columns: Columns
    scaling: InputScaling = field(default_factory=lambda: InputScaling({}))
    recalibration: Recalibration = field(default_factory=Recalibration)
    novelty: Novelty | None = None
    noise_loadings: np.ndarray | None = None
    record: TrainingRecord = field(default_factory=TrainingRecord)
    conformal: Conformal | None = None

    @property
    def mean(self) -> nnx.Module:
        return self.members[0].mean

    @property
    def variance(self) -> nnx.Module:
        return self.members[0].variance

    @property
    def draws(self) -> FinitePosterior:
        return self.members[0].draws

    def read(self, inputs: Inputs) -> Inputs:
        """New inputs as the checked arrays that the modules take."""
        return self.scaling(finite_arrays(in_order(inputs, self.columns)))

    def predict(self, inputs: Inputs) -> Predictive:
        inputs, kept = self.read(inputs), in_proportion(self.shares, self.draws.num_draws)
        members = [member.draws.outputs(inputs) for member in self.members]
        loadings, (_, rows, *shape) = self.noise_loadings, members[0].mean.shape
        if loadings is not None and list(loadings.shape[1:]) != shape:
            loadings = None  # sequences of another length
        outputs = pooled_outputs([with_shared_doubt(each, loadings) for each in members], kept)
        outputs = self.recalibration.applied(outputs, list(map(len, kept)))
        if self.novelty is not None:
            outputs = self.novelty.widened(outputs, inputs)
        shared = None if loadings is None else SharedNoise.of(loadings, rows)
        return pooled_predictive(self.draws.family.likelihood.value, outputs, shared).to_numpy()


def in_proportion(shares: np.ndarray, count: int) -> list[np.ndarray]:
    """Which of each member's `count` draws to keep: all of the heaviest's, and fewer of others."""
    counts = np.rint(count * shares / shares.max()).astype(int)
    return [np.linspace(0, count - 1, each).astype(int) for each in counts]


def pooled_outputs(members: list[Outputs], kept: list[np.ndarray]) -> Outputs:
    """The `kept` draws of each member, along one axis."""
    if len(members) == 1:
        return members[0]

    def taken(outputs: Outputs, draws: np.ndarray) -> Outputs:
        variance = np.broadcast_to(outputs.variance, outputs.mean.shape)
        shape = None if outputs.shape is None else np.moveaxis(outputs.shape, 0, -1)[draws]
        return Outputs(outputs.mean[draws], variance[draws], shape)

    parts = [taken(*each) for each in zip(members, kept, strict=True)]
    joined: Outputs = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
    return (
        joined if joined.shape is None else joined._replace(shape=np.moveaxis(joined.shape, -1, 0))
    )

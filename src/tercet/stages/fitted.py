"""What a `StagedNetwork` has learnt, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
from flax import nnx

from tercet.errors import TercetError
from tercet.inference.family import warm_started_family
from tercet.inference.posteriors import FinitePosterior
from tercet.likelihoods import Likelihood, Normal
from tercet.networks.functional import ModelPair, assign, named_leaves
from tercet.networks.heads import SharedShape
from tercet.networks.inputs import Columns, Inputs, finite_arrays, in_order
from tercet.networks.twin import Twin
from tercet.stages import identity, saving
from tercet.stages.implied import implied_likelihood
from tercet.stages.safeguards import output_shape
from tercet.storage.archive import Archive, read_archive, write_archive
from tercet.storage.stores import Checkpoint
from tercet.training.feed import Survey
from tercet.training.state import TrainingState

_KIND = "network"


@dataclass(frozen=True, eq=False, repr=False)
class FittedNetworks:
    """The result of the three stages.

    Attributes:
        mean, variance: The modules as their own stages left them.
        draws: The posterior, chain after chain.
        chains: None if the draws are independent.
        history: `"stage/split/metric"` to one float per epoch.
        probe: Made-up inputs, at which a file records what the modules compute.
        outputs: The targets' axis of outputs, if they have one.
        columns: Those of any data frames among the training inputs.
    """

    mean: nnx.Module
    variance: nnx.Module
    draws: FinitePosterior
    chains: int | None
    history: dict[str, list[float]]
    probe: Inputs
    outputs: tuple[int, ...]
    columns: Columns

    @classmethod
    def of(
        cls,
        state: TrainingState,
        draws: FinitePosterior,
        chains: int | None,
        survey: Survey,
        columns: Columns,
    ) -> Self:
        mean, variance = (state.model_components[name] for name in ("mean_model", "variance_model"))
        probe = jax.tree.map(identity.probe_inputs, survey.sample.inputs)
        history, outputs = state.metric_history, output_shape(survey)
        return cls(mean, variance, draws, chains, history, probe, outputs, columns)

    def read(self, inputs: Inputs) -> Inputs:
        """New inputs as checked arrays."""
        return finite_arrays(in_order(inputs, self.columns))

    def save(self, path: Path) -> None:
        family, pair = self.draws.family, ModelPair(self.mean, self.variance)
        parts = {
            "mean": saving.model_checkpoint(ModelPair(self.mean), "mean_model", self.probe),
            "variance": saving.model_checkpoint(pair, "variance_model", self.probe),
            "posterior": saving.posterior_checkpoint(self.draws, self.probe),
        }
        metadata: dict[str, Any] = {name: part.metadata for name, part in parts.items()}
        metadata |= {
            "likelihood": identity.without_addresses(family.likelihood.value),
            "default_variance": isinstance(self.variance, Twin),
            "inferred": list(named_leaves(family.network.parameters["mean_model"])),
            "inferred_size": len(family.start),
            "infers_noise": family.frozen is None,
            "chains": self.chains,
            "history": self.history,
            "outputs": self.outputs,
            "columns": self.columns,
        }
        arrays = {
            f"{name}/{key}": array for name in parts for key, array in parts[name].arrays.items()
        }
        write_archive(path, _KIND, Archive(metadata, arrays))

    @classmethod
    def load(cls, path: Path, modules: ModelPair, likelihood: Likelihood) -> Self:
        """The file's weights in copies of `modules`, if those compute what the saved ones did."""
        archive = read_archive(path, _KIND)
        try:
            return cls._restored(archive, nnx.clone(modules), likelihood)
        except identity.MisfitError as error:
            raise TercetError(f"{path} does not fit the {error.stage}: {error.reason}") from None

    @classmethod
    def _restored(cls, archive: Archive, modules: ModelPair, likelihood: Likelihood) -> Self:
        saved, outputs = archive.metadata, tuple(archive.metadata["outputs"])
        mean, variance, shape_model = (
            modules.mean_model,
            modules.variance_model,
            modules.shape_model,
        )
        if saved["default_variance"] != (variance is None):
            had = "no variance module" if saved["default_variance"] else "a variance module"
            raise identity.MisfitError(
                "modules", f"it was fitted with {had}, so load it with {had}"
            )

        def part(name: str) -> Checkpoint:
            return Checkpoint(saved[name], saving.under(f"{name}/", archive.arrays))

        assign(mean, saving.saved_weights("mean", ModelPair(mean), "mean_model", part("mean")))
        variance = Twin(mean, outputs) if variance is None else variance
        pair = ModelPair(mean, variance)
        assign(variance, saving.saved_weights("variance", pair, "variance_model", part("variance")))
        pair.eval()

        probe = saving.probe_inputs(posterior := part("posterior"))
        if likelihood == Normal() and saved["likelihood"] != repr(likelihood):
            likelihood = implied_likelihood(mean, probe)
        if (given := identity.without_addresses(likelihood)) != saved["likelihood"]:
            reason = f"it is {given} here; pass likelihood={saved['likelihood']}"
            raise identity.MisfitError("likelihood", reason)
        if likelihood.shape_size and shape_model is None:
            target = posterior.arrays["probe/outputs"][0]
            shape_model = SharedShape(np.zeros((*target.shape, likelihood.shape_size)))
        family = warm_started_family(
            mean,
            variance,
            inferred=lambda path, _: "/".join(map(str, path)) in saved["inferred"],
            infer_noise=saved["infers_noise"],
            likelihood=likelihood,
            shape_model=shape_model if likelihood.shape_size else None,
        )
        if len(family.start) != saved["inferred_size"]:
            raise identity.MisfitError("shape_model", "pass one like that it was fitted with")
        draws = saving.saved_posterior(family, posterior).draws()
        chains, history, columns = saved["chains"], saved["history"], saved["columns"]
        return cls(mean, variance, draws, chains, history, probe, outputs, columns)

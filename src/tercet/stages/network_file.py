"""A fitted `StagedNetwork` as one file of arrays and JSON, which holds no code and no row."""

from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx

from tercet.ensemble.conformal import Conformal
from tercet.ensemble.fingerprints import Fingerprints
from tercet.errors import TercetError
from tercet.inference.family import warm_started_family
from tercet.likelihoods import Likelihood, Normal
from tercet.networks.functional import ModelPair, assign, named_leaves
from tercet.networks.heads import SharedShape
from tercet.networks.input_scaling import InputScaling
from tercet.networks.noise_layer import NoiseLayer
from tercet.networks.twin import Twin
from tercet.stages import identity, saving
from tercet.stages.fitted import FittedMember, FittedNetworks
from tercet.stages.implied import implied_likelihood
from tercet.stages.novelty import Novelty
from tercet.stages.recalibration import Recalibration
from tercet.stages.training_record import TrainingRecord
from tercet.storage.archive import Archive, read_archive, write_archive
from tercet.storage.stores import Checkpoint

_KIND = "network"


def write_network(path: Path, fitted: FittedNetworks) -> None:
    family, record = fitted.draws.family, fitted.record
    parts: dict[str, Checkpoint] = {}
    for index, (mean, variance, draws) in enumerate(fitted.members):
        pair, prefix = ModelPair(mean, variance), _prefix(index)
        parts |= {
            f"{prefix}mean": saving.model_checkpoint(ModelPair(mean), "mean_model", fitted.probe),
            f"{prefix}variance": saving.model_checkpoint(pair, "variance_model", fitted.probe),
            f"{prefix}posterior": saving.posterior_checkpoint(draws, fitted.probe),
        }
        if isinstance(variance, NoiseLayer):
            parts[f"{prefix}variance"].metadata["noise_layer"] = list(variance.names)
    metadata: dict[str, Any] = {name: part.metadata for name, part in parts.items()}
    metadata |= {
        "likelihood": identity.without_addresses(family.likelihood.value),
        "default_variance": isinstance(fitted.variance, Twin | NoiseLayer),
        "inferred": list(named_leaves(family.network.parameters["mean_model"])),
        "inferred_size": len(family.start),
        "infers_noise": family.frozen is None,
        "chains": fitted.chains,
        "history": fitted.history,
        "outputs": fitted.outputs,
        "columns": fitted.columns,
        "target_names": record.target_names,
        "shares": fitted.shares.tolist(),
        "recalibration": fitted.recalibration._asdict(),
    }
    arrays: dict[str, Any] = {name: part.arrays for name, part in parts.items()}
    arrays |= {
        "scaling": fitted.scaling.arrays,
        "novelty": fitted.novelty and fitted.novelty.arrays(),
        "noise_loadings": fitted.noise_loadings,
        "conformal": fitted.conformal and vars(fitted.conformal),
        "fingerprints": record.fingerprints and vars(record.fingerprints),
        "past_results": record.past_results,
    }
    write_archive(path, _KIND, Archive(metadata, named_leaves(arrays)))


def read_network(path: Path, modules: ModelPair, likelihood: Likelihood) -> FittedNetworks:
    """The file's weights in copies of `modules`, if those compute what the saved ones did.

    A file of format 2 has one member and none of the later parts, and predicts without them.
    """
    archive = read_archive(path, _KIND)
    saved, arrays = archive.metadata, archive.arrays
    shares = np.array(saved.get("shares", [1.0]))
    try:
        members = [
            _member(archive, _prefix(index), nnx.clone(modules), likelihood)
            for index in range(len(shares))
        ]
    except identity.MisfitError as error:
        raise TercetError(f"{path} does not fit the {error.stage}: {error.reason}") from None
    novelty, conformal, bloom = (
        saving.under(f"{name}/", arrays) for name in ("novelty", "conformal", "fingerprints")
    )
    fingerprints = None
    if bloom:
        fingerprints = Fingerprints(bits=bloom["bits"], repeat_share=float(bloom["repeat_share"]))
    return FittedNetworks(
        members=members,
        shares=shares,
        chains=saved["chains"],
        history=saved["history"],
        probe=saving.probe_inputs(_part(archive, "posterior")),
        outputs=tuple(saved["outputs"]),
        columns=saved["columns"],
        scaling=InputScaling(saving.under("scaling/", arrays)),
        recalibration=Recalibration(**saved.get("recalibration", {})),
        novelty=Novelty.from_arrays(members[0].mean, novelty) if novelty else None,
        noise_loadings=arrays.get("noise_loadings"),
        record=TrainingRecord(saved.get("target_names"), fingerprints, arrays.get("past_results")),
        conformal=Conformal(**conformal) if conformal else None,
    )


def _prefix(member: int) -> str:
    return f"member {member}/" if member else ""


def _part(archive: Archive, name: str) -> Checkpoint:
    return Checkpoint(archive.metadata[name], saving.under(f"{name}/", archive.arrays))


def _member(
    archive: Archive, prefix: str, modules: ModelPair, likelihood: Likelihood
) -> FittedMember:
    saved, mean, variance = archive.metadata, modules.mean_model, modules.variance_model
    if saved["default_variance"] != (variance is None):
        had = "no variance module" if saved["default_variance"] else "a variance module"
        raise identity.MisfitError("modules", f"it was fitted with {had}, so load it with {had}")
    first, second, posterior = (
        _part(archive, prefix + stage) for stage in ("mean", "variance", "posterior")
    )
    assign(mean, saving.saved_weights("mean", ModelPair(mean), "mean_model", first))
    if variance is None:
        outputs, names = tuple(saved["outputs"]), second.metadata.get("noise_layer")
        variance = NoiseLayer(mean, names, outputs) if names else Twin(mean, outputs)
    pair = ModelPair(mean, variance)
    assign(variance, saving.saved_weights("variance", pair, "variance_model", second))
    pair.eval()

    if likelihood == Normal() and saved["likelihood"] != repr(likelihood):
        likelihood = implied_likelihood(mean, saving.probe_inputs(posterior))
    if (given := identity.without_addresses(likelihood)) != saved["likelihood"]:
        reason = f"it is {given} here; pass likelihood={saved['likelihood']}"
        raise identity.MisfitError("likelihood", reason)
    shape_model = modules.shape_model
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
    return FittedMember(mean, variance, saving.saved_posterior(family, posterior).draws())

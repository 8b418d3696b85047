"""The migration from model format 1 to format 2.

Format 1 left many constants in the code. They are repeated here as they were, and must not follow
later changes to the recipe.
"""

from typing import Any

import numpy as np
import scipy.special

from tercet.storage.archive import Archive
from tercet.storage.fields import named_arrays, within
from tercet.tabular.encoding.format_1 import migrate_encoder
from tercet.terms.member import MAX_DRAWS
from tercet.terms.network.assembling import assemble

_ACTIVATIONS = ("relu", "squareplus", "wave")
_FARTHEST = 1e6
# The arrays that were settings or measurements, and so no part of a draw's position.
_NOT_INFERRED = {"activation", "frequencies", "gains", "log_spreads", "ripple"}
_NOT_INFERRED |= {"dropout", "floor", "gain", "scale"}


def migrate(archive: Archive) -> Archive:
    content = _with_arrays(archive.metadata["fitted"]["ensembles"], dict(archive.arrays))
    old, arrays = archive.metadata["fitted"], {}  # type: ignore[var-annotated]
    pairs = zip(content, old["diagnostics"]["targets"], strict=True)
    fitted = {
        "encoder": migrate_encoder(old["encoder"]),
        "flat": old["flat"],
        "notes": old["diagnostics"]["notes"],
        "units": None,
        "fingerprints": None,
        "conformal_scores": None,
        "past_results": None,
        "targets": [_ensemble(each) | {"assessment": _assessment(said)} for each, said in pairs],
    }
    # These models assumed no bounds and no rounding, and a refit with their settings does the same.
    parameters = archive.metadata["parameters"] | {"bounds": None, "resolution": 0}
    metadata = archive.metadata | {"parameters": parameters}
    return Archive(metadata | {"fitted": named_arrays(fitted, "model", arrays)}, arrays)


def _with_arrays(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Every text among the ensembles is the name of an array, which serves once."""
    if isinstance(value, dict):
        return {key: _with_arrays(item, arrays) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_arrays(item, arrays) for item in value]
    return arrays.pop(value) if isinstance(value, str) else value


def _ensemble(old: dict[str, Any]) -> dict[str, Any]:
    scaling, beyond = old["scaling"], old["beyond"]
    centre, unit = scaling["centre"], scaling["unit"]
    draws = sum(len(member["draws"]["positions"]) for member in old["members"])
    index = np.arange(within("draws", draws, MAX_DRAWS))
    multiples = scipy.special.ndtri((index + 0.5) / draws)[np.argsort(index * (5**0.5 - 1) / 2 % 1)]
    limits = {"doubt": old["doubt_limit"]}
    limits |= dict.fromkeys(["noise", "lowest_mean", "highest_mean", "variance"])
    warp = None
    if scaling["log"]:
        reach = 200 + abs(centre)
        limits["lowest_mean"], limits["highest_mean"] = (
            (-reach - centre) / unit,
            (reach - centre) / unit,
        )
        limits["variance"] = (max(2.0, 1.5 * unit) / unit) ** 2
        warp = {"kind": "log", "origin": 0.0, "straight_below": None, "straight_above": None}
    return {
        "assumption": {"noise": "normal", "centre": centre, "unit": unit, "warp": warp}
        | {"low": None, "high": None, "hurdle": None, "step": 0.0, "origin": 0.0},
        "views": list(map(_view, old["views"])),
        "members": list(map(_member, old["members"])),
        "extrapolation": {
            "gaps": beyond["voids"],
            "unit": beyond["unit"],
            "farthest": _FARTHEST,
            "drift": np.zeros_like(beyond["unit"]),
            "linear": beyond["growth"],
            "quadratic": beyond["curl"],
            "unknown_sd": np.hypot(beyond["effects"], beyond["noise"]),
            "new_unit_excess": 0.0,
            "multiples": multiples,
            "unit_multiples": multiples[::-1],
            "damped": False,
            "median": None,
            "knee": None,
            "reverting": index % 4 == 1,
        },
        "limits": limits,
        "baseline": old["baseline"],
        "importances": beyond["effects"],
        "tilt": 0.0,
    }


def _view(old: dict[str, Any]) -> dict[str, Any]:
    used = len(old["columns"]) + old["components"].shape[1]
    sizes = {"farthest": _FARTHEST, "width": 4 * max(1, -(-used // 4))}
    return old["scaling"] | sizes | {"columns": old["columns"], "components": old["components"]}


def _member(old: dict[str, Any]) -> dict[str, Any]:
    arrays, draws, masks = old["weights"], old["draws"], None
    own = {p: a for p, a in arrays.items() if old["averaged"] or p.startswith("mean_model/")}
    inferred = [path for path in own if path.split("/")[1] not in _NOT_INFERRED]
    inferred.sort(key=lambda path: path.split("/"))
    if draws["positions"].shape[1:] != (sum(own[path].size for path in inferred),):
        raise ValueError("its parts disagree on the draws")
    if "dropout_seeds" in draws:
        keep, width = 1 - old["shape"]["dropout"], arrays["mean_model/output"].shape[1]
        masks = np.stack([_uniform(seed, width) < keep for seed in draws["dropout_seeds"]]) / keep
    member = assemble(
        own,
        inferred,
        draws["positions"],
        frozen=None if old["averaged"] else arrays,
        anchor=draws.get("anchor"),
        masks=masks,
        view=old["view"],
        activation=_ACTIVATIONS[int(arrays["mean_model/activation"])],
    )
    return {"kind": member.kind, "view": member.view} | member.write()


def _uniform(seed: np.ndarray, count: int) -> np.ndarray:
    """The numbers behind a dropout mask, as training's generator and Flax then made them."""

    def mix(x: np.ndarray) -> np.ndarray:
        x = (x ^ (x >> 16)) * np.uint32(0x21F0AAAD)
        x = (x ^ (x >> 15)) * np.uint32(0x735A2D97)
        return x ^ (x >> 15)

    def hashed(key: np.ndarray, counters: np.ndarray) -> np.ndarray:
        return mix(mix(counters ^ key[0]) + key[1])

    key = seed.astype(np.uint32)
    for index in (1, 0):  # the stream's place in the module, and then its first call
        key = hashed(key, ~np.array([2 * index, 2 * index + 1], np.uint32))
    high, low = (
        hashed(key, np.arange(2 * count, dtype=np.uint32)).reshape(2, count).astype(np.uint64)
    )
    return (((high << 32) | low) >> 12) / 2.0**52


def _assessment(old: dict[str, Any]) -> dict[str, Any]:
    def record(member: dict[str, Any]) -> dict[str, Any]:
        verdict, _, fault = member["status"].partition(": ")
        return {name: member[name] for name in ("kind", "weight", "nll")} | {
            "fault": {"": None, "interpolates": "overfits"}.get(fault, fault),
            "rerun": verdict.endswith("after a rerun"),
        }

    return old | {"members": list(map(record, old["members"])), "remarks": []}

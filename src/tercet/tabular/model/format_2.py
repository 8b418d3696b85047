"""The migration from model format 2 to format 3. Its arrays stay as they are."""

import re
from typing import Any

import numpy as np

from tercet.ensemble.conformal import CLAIMS
from tercet.storage.archive import Archive
from tercet.tabular.encoding.format_2 import migrate_encoder

# These remarks gave a training row's label and value, which are now neither kept nor shown.
_NAMED_ROWS = re.compile(r"(?<=target|.noise): row .*\)(?: and [\d,]+ more)?(?=\. C)", re.DOTALL)
_BASES = {"held-out units": "held-out groups"}
_NOISES = {"mixture": "unlimited mixture"}
_NOTHING_KNOWN = {"exposure": None, "prior_mean": None, "monotone": None, "known_errors": False}
_FOLD_SHARE = 0.1  # of the rows, on which the basis "held-out fold" rested


def migrate(archive: Archive) -> Archive:
    fitted = _renamed(archive.metadata["fitted"], units="groups")
    fitted["encoder"] = migrate_encoder(fitted["encoder"])
    fitted["groups"] = fitted["groups"] and _renamed(fitted["groups"], declared="expects_new")
    fitted["correlation"] = None
    fitted["targets"] = list(map(_target, fitted["targets"]))
    arrays, scores = dict(archive.arrays), fitted.pop("conformal_scores")
    fitted["conformal"] = scores and {"scores": scores, "breaches": "breaches"}
    if scores:  # its intervals were trimmed by every bound and step
        arrays["breaches"] = np.zeros((len(CLAIMS), len(fitted["targets"])))
    return Archive(archive.metadata | {"fitted": fitted}, arrays)


def _target(old: dict[str, Any]) -> dict[str, Any]:
    noise = old["assumption"]["noise"]
    return old | {
        "assumption": _renamed(old["assumption"], unit="sd")
        | {"noise": _NOISES.get(noise, noise)}
        | _NOTHING_KNOWN,
        "extrapolation": _renamed(
            old["extrapolation"],
            unit="length",
            new_unit_excess="new_group_excess",
            unit_multiples="group_multiples",
        )
        | {"rare_value": None, "rare_sd": None},
        "members": [member | {"noise_factor": 1.0} for member in old["members"]],
        "limits": old["limits"] | {"excess_is_doubt": True},
        "assessment": _assessment(old["assessment"]),
        "rare": None,
    }


def _assessment(old: dict[str, Any]) -> dict[str, Any]:
    basis, rows = _BASES.get(old["basis"], old["basis"]), old["rows"]
    if basis == "held-out fold":
        basis, rows = "held-out", round(_FOLD_SHARE * rows)
    remarks = [
        each | {"sentence": _NAMED_ROWS.sub("", each["sentence"])} for each in old["remarks"]
    ]
    return old | {"basis": basis, "rows": rows, "remarks": remarks}


def _renamed(old: dict[str, Any], **names: str) -> dict[str, Any]:
    return {names.get(name, name): value for name, value in old.items()}

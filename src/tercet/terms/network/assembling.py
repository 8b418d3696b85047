"""Make a member from the arrays of trained modules and the positions of their draws."""

from typing import Any

import numpy as np

from tercet.terms.monotone import step_shares
from tercet.terms.network.member import LinearisedMember, NetworkMember
from tercet.terms.network.perceptron import Weights, map_weights
from tercet.terms.network.scaled import weights_of_draws

_STEP = 1e-5  # of a central difference, whose error is then about its square


def assemble(
    arrays: dict[str, np.ndarray],
    inferred: list[str],
    positions: np.ndarray,
    *,
    frozen: dict[str, np.ndarray] | None,
    anchor: np.ndarray | None,
    masks: np.ndarray | None,
    **settings: Any,
) -> NetworkMember:
    """The first three arguments are those of `weights_of_draws`, and `settings` the member's own.

    Args:
        frozen: With fixed noise, the arrays of the trained mean and noise networks.
        anchor: The position at which the draws are linearised, if they are.
        masks: `(draws, last units)`: what dropout multiplies the last layer by, if it is on.
    """

    def weights_at(positions: np.ndarray) -> Weights:
        return _stacked(weights_of_draws(arrays, inferred, positions))

    def draws_of(path: str) -> np.ndarray:
        start = sum(arrays[each].size for each in inferred[: inferred.index(path)])
        own = positions[:, start : start + arrays[path].size]
        return own.reshape(-1, *arrays[path].shape).astype(float)

    if frozen is not None:
        settings["fixed_noise"] = _stacked(weights_of_draws(frozen, [], np.zeros((1, 0))))
    settings["noise_floor"] = float((frozen or arrays)["variance_model/floor"])
    if "mean_model/effects" in inferred:
        settings["effects"] = draws_of("mean_model/effects")
    if "mean_model/curves" in inferred:
        settings["curves"] = step_shares(draws_of("mean_model/curves"))
    if anchor is not None:
        centre = anchor.astype(float)[None]
        ahead, behind = (weights_at(centre + h * (positions - centre)) for h in (_STEP, -_STEP))
        changes = map_weights(lambda a, b: (a - b) / (2 * _STEP), ahead, behind)
        return LinearisedMember(weights=changes, anchor=weights_at(centre), **settings)
    weights = weights_at(positions)
    if masks is not None:
        weights = weights._replace(heads=weights.heads * masks[:, None])
    return NetworkMember(weights=weights, **settings)


def _stacked(draws: list[Weights]) -> Weights:
    return map_weights(lambda *arrays: np.stack(arrays), *draws)

"""Refuse a predictive, targets or weights that a check cannot use."""

from typing import Any

import numpy as np

from tercet.ensemble.protocol import require_model
from tercet.errors import TercetError
from tercet.predictive import Predictive, require_same_shape
from tercet.predictive.joined import Joined
from tercet.predictive.layers import by_kind, simple_parts, unrecorded
from tercet.predictive.observation import sides_of


def proper(name: str, dist: Any) -> Predictive:
    """`dist` in float64, once it is known to have a finite mean and some spread everywhere."""
    if not isinstance(dist, Predictive):
        raise TercetError(
            f"{name} must be a predictive distribution, such as model.predict_distribution(X); "
            f"got {type(dist).__name__}"
        )
    dist = dist.to_numpy()
    usable = _usable(dist)
    if not usable.all():
        raise TercetError(
            f"{name} needs a finite centre and a variance above zero in every row; "
            f"row {_first(~usable)} has not"
        )
    return dist


def _usable(dist: Predictive) -> np.ndarray:
    """Judged before recording, which may well put all of a draw's mass on one value."""
    if isinstance(dist, Joined):
        usable = np.empty(dist.shape, bool)
        for own, part in by_kind(dist):
            usable[own] = _usable(part)
        return usable
    parts, latent = simple_parts(dist), unrecorded(dist)[0]
    with np.errstate(all="ignore"):
        each = np.isfinite(parts.mean()) & (parts.variance() > 0)
        has_weights = ~np.isnan(latent.cdf(0.0))
    return each.all(axis=tuple(range(each.ndim - len(dist.shape)))) & has_weights


def require_posterior(model: Any) -> None:
    require_model(model)
    if getattr(model, "method", None) == "none":
        raise TercetError("method='none' stops before the posterior stage, which this check tests")


def targets(dist: Predictive, y: Any) -> np.ndarray:
    """Finite targets, shaped like `dist`."""
    values = numbers("y", y)
    require_same_shape(values.shape, dist.shape, "the distribution")
    if values.ndim not in (1, 2) or values.size == 0:
        raise TercetError(f"y must have shape (n,) or (n, k), with n >= 1; got {values.shape}")
    if not np.isfinite(values).all():
        row = _first(~np.isfinite(values))
        raise TercetError(f"y must be finite; row {row} is {values[row]}")
    return values


def flags(name: str, given: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A mask of `shape`, from None, one flag per row, or one flag per row and target."""
    if given is None:
        return np.zeros(shape, dtype=bool)
    values = numbers(name, given)
    if values.shape not in (shape, shape[:1]):
        raise TercetError(f"{name} must have one flag per row, {shape[:1]}; got {values.shape}")
    if (odd := (values != 0) & (values != 1)).any():
        row = _first(odd)
        raise TercetError(f"{name} must be true or false; row {row} is {values[row]}")
    return np.broadcast_to(values.T == 1, shape[::-1]).T


def censoring(censored: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Where each truth lies beside its record, once some of each target are known to be exact."""
    sides = sides_of(censored, shape)
    if sides.all(axis=0).any():
        raise TercetError("every row is censored; a check needs some targets that were observed")
    return sides


def row_weights(sample_weight: Any, rows: int) -> np.ndarray:
    """Weights that sum to one."""
    weights = np.ones(rows) if sample_weight is None else numbers("sample_weight", sample_weight)
    if weights.shape != (rows,):
        raise TercetError(f"sample_weight must have shape ({rows},); got {weights.shape}")
    if (odd := ~np.isfinite(weights) | (weights < 0)).any():
        row = _first(odd)
        raise TercetError(f"sample_weight must be finite and >= 0; row {row} is {weights[row]}")
    if not weights.any():
        raise TercetError("sample_weight is zero in every row; some rows must count")
    return weights / weights.sum()


def numbers(name: str, values: Any) -> np.ndarray:
    """`values` in float64."""
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise TercetError(f"{name} must hold numbers: {error}") from None


def _first(mask: np.ndarray) -> int:
    return int(np.argwhere(np.atleast_1d(mask))[0, 0])

"""The estimator's parameters, checked."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from tercet.errors import TercetError, require_choice, require_positive
from tercet.tabular.encoding.roles import Roles
from tercet.terms.monotone import MAX_COLUMNS

_CHOICES = {
    "effort": ("quick", "standard", "thorough"),
    "method": ("auto", "mclmc", "sghmc", "psgld", "bbb", "laplace", "dropout", "none"),
    "noise": ("averaged", "fixed"),
    "target_scale": ("auto", "linear", "log"),
    "outliers": ("auto", "keep", "drop"),
}
# Any other limit or scale would break the proportion, and only a sampler learns the dispersion.
_WITH_AN_EXPOSURE: dict[str, tuple[Any, ...]] = {
    "method": ("auto", "mclmc", "sghmc", "psgld"),
    "noise": ("averaged",),
    "target_scale": ("auto",),
    "bounds": ("auto", (0, None)),
    "resolution": ("auto", 0, 1),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The parameters as a fit reads them. `bounds` is `"auto"` or a pair."""

    effort: str
    method: str
    noise: str
    temperature: float
    target_scale: str
    bounds: str | tuple[float | None, float | None]
    resolution: str | float
    outliers: str
    roles: Roles
    time: Any
    seed: int
    n_jobs: int | None
    verbose: Any

    @classmethod
    def of(cls, model: Any) -> Self:
        check_parameters(model)
        return cls(
            effort=model.effort,
            method=model.method,
            noise=model.noise,
            temperature=model.temperature,
            target_scale=model.target_scale,
            bounds=_read_bounds(model.bounds),
            resolution=model.resolution,
            outliers=model.outliers,
            roles=Roles.of(model),
            time=model.time,
            seed=check_random_state(model.random_state).randint(2**31),
            n_jobs=model.n_jobs,
            verbose=model.verbose,
        )


def check_parameters(model: Any) -> None:
    for name, choices in _CHOICES.items():
        require_choice(name, getattr(model, name), choices)
    require_positive("temperature", model.temperature)
    _read_bounds(model.bounds)
    _check_roles(model)
    if not isinstance(model.time, str | Integral | None) or isinstance(model.time, bool):
        raise TercetError(
            f"time must be 'auto', the name of a column of X, or None; got {model.time!r:.60}"
        )
    step = model.resolution
    if not (0 <= float(step) < math.inf if isinstance(step, Real) else str(step) == "auto"):
        raise TercetError(f"resolution must be 'auto', a step such as 1, or 0; got {step!r}")
    if model.n_jobs is not None and not (isinstance(model.n_jobs, Integral) and model.n_jobs):
        raise TercetError(f"n_jobs must be a whole number other than 0; got {model.n_jobs!r}")
    if model.verbose != "auto" and not isinstance(model.verbose, Integral):
        raise TercetError(f"verbose must be 'auto', True or False; got {model.verbose!r}")


def _check_roles(model: Any) -> None:
    roles = Roles.of(model)
    if len(roles.monotone) > MAX_COLUMNS:
        raise TercetError(f"monotone takes up to {MAX_COLUMNS} columns; got {len(roles.monotone)}")
    if roles.monotone and model.method == "laplace":
        raise TercetError("monotone cannot go with method='laplace', whose draws are tangents")
    for name, allowed in _WITH_AN_EXPOSURE.items() if roles.exposure is not None else ():
        given = _read_bounds(model.bounds) if name == "bounds" else getattr(model, name)
        if given not in allowed:
            raise TercetError(
                f"an exposure cannot go with {name}={getattr(model, name)!r}; it takes "
                f"{' or '.join(map(repr, allowed))}"
            )


def _read_bounds(bounds: Any) -> str | tuple[float | None, float | None]:
    if bounds is None:
        return None, None
    if isinstance(bounds, str) and bounds == "auto":
        return bounds
    is_pair = isinstance(bounds, tuple | list | np.ndarray) and len(bounds) == 2
    if is_pair and all(isinstance(each, Real | None) for each in bounds):
        low = -math.inf if bounds[0] is None else float(bounds[0])
        high = math.inf if bounds[1] is None else float(bounds[1])
        if low < high:
            return None if math.isinf(low) else low, None if math.isinf(high) else high
    raise TercetError(
        "bounds must be 'auto', None, or (low, high) with low < high, where either may be None; "
        f"got {bounds!r}"
    )

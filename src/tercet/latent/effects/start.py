"""Where the fit starts."""

from typing import NamedTuple

import numpy as np

from tercet.errors import TercetError
from tercet.latent.effects.groups import ROUNDING, Projection, within_directions
from tercet.predictive.numerics import Array

_LEAST_BETWEEN = 0.05  # A variance that starts next to zero is slow to leave it.
_COUNT_BETWEEN = 0.5  # on the scale of the link


class StartingValues(NamedTuple):
    """The model is fitted to (y - x @ centre) / scale, from these values."""

    centre: Array
    scale: float
    beta: Array
    between: float
    noise: dict[str, float]


def gaussian_start(x: Array, w: Array, y: Array, codes: Array) -> StartingValues:
    """Least squares, with the residuals' variance split between and within groups."""
    beta, projection = np.linalg.lstsq(x, y)[0], Projection(w, codes)
    residuals, directions = y - x @ beta, within_directions(projection, x)
    within = projection.split(residuals[:, None])[1][:, 0]
    noise = within - directions @ (directions.T @ within)
    if (rows := len(y) - projection.seen.sum()) == 0:
        raise TercetError(
            f"random slopes need groups of more than {w.shape[1]} rows: each group's own intercept "
            "and slopes fit its rows exactly, so they cannot be told from the noise"
        )
    if noise.std() <= ROUNDING * residuals.std() + 1e-14 * np.abs(y).max():
        raise TercetError(
            "'noise_variance' is estimated at zero: the columns and groups explain the outcome "
            "exactly, so no standard error exists"
        )
    noise_share = noise @ noise / rows / residuals.var()
    return StartingValues(
        centre=beta,
        scale=float(residuals.std()),
        beta=np.zeros_like(beta),
        between=max(1 - noise_share, _LEAST_BETWEEN),
        noise={"noise_variance": noise_share},
    )


def count_start(family: str, x: Array, y: Array, offset: Array, trials: Array) -> StartingValues:
    """Least squares on the empirical logits or logs."""
    failures = trials - y + 0.5 if family == "binomial" else 1.0
    beta = np.linalg.lstsq(x, np.log((y + 0.5) / failures) - offset)[0]
    return StartingValues(
        np.zeros_like(beta), scale=1.0, beta=beta, between=_COUNT_BETWEEN, noise={}
    )

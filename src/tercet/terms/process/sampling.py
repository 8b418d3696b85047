"""Sample a Gaussian process's hyperparameters, by Hamiltonian Monte Carlo from their mode.

A rounded, censored or bounded target stands for a stretch of the line. Its exact value z is sampled
too, in turn with the hyperparameters. It is all in NumPy: compiling would take longer than the run.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import optimize, special

from tercet.predictive.observation import Observation
from tercet.terms.process.evidence import Covariance, Design

# The rows can often be read as signal or as noise, so the search for the mode starts from each.
_STARTING_NOISES = (1e-3, 0.3)
_MOST_SEARCH_STEPS, _SEARCH_TOLERANCE = 60, 1e-4
_REACH = 25.0  # from the prior's mean, in logarithms: nothing overflows within it
_KEPT_PER_WARM_UP_STEP, _LEAPS = 4, 4
_SWEEPS = 3  # over z, in each step: neighbours hold each other back
_FIRST_STEP, _WANTED_ACCEPTANCE = 0.4, 0.8  # a step is in units of the posterior's sd


def sample_chain(
    design: Design,
    seen: Observation,
    count: int,
    generator: np.random.Generator,
    start: np.ndarray | None = None,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """`count` successive draws of the position and of z, from `start` or else from the mode."""
    z, (low, high) = seen.value, seen.ends()
    state, step = Covariance(design, _mode(design, z) if start is None else start), _FIRST_STEP
    warm_up = count // _KEPT_PER_WARM_UP_STEP
    for index in range(-warm_up, count):
        z = _redraw_stretches(state.precision, z, low, high, generator)
        if index in (-warm_up, -warm_up // 2):
            curvatures, axes = np.linalg.eigh(state.information(z))
            spread = axes / np.sqrt(curvatures)
        proposal, acceptance = _leap(
            state, z, step * generator.uniform(0.5, 1.5) * spread, generator
        )
        if generator.random() < acceptance:
            state = proposal
        if index < 0:
            step *= math.exp((acceptance - _WANTED_ACCEPTANCE) / 2)
        else:
            yield state.position, z


def _covariance(design: Design, position: np.ndarray) -> Covariance | None:
    """None at a position that floating point cannot reach."""
    if not abs(position - design.prior_mean).max() < _REACH:
        return None
    try:
        return Covariance(design, position)
    except np.linalg.LinAlgError:
        return None


def _mode(design: Design, z: np.ndarray) -> np.ndarray:
    def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
        if (state := _covariance(design, position)) is None:
            return 1e10, np.zeros_like(position)
        value, gradient = state.log_posterior(z)
        return -value, -gradient

    options = {"maxiter": _MOST_SEARCH_STEPS, "ftol": _SEARCH_TOLERANCE}
    starts = [np.r_[design.prior_mean[:-1], math.log(noise)] for noise in _STARTING_NOISES]
    found = [
        optimize.minimize(loss, x, jac=True, method="L-BFGS-B", options=options) for x in starts
    ]
    return min(found, key=lambda result: result.fun).x


def _leap(
    start: Covariance, z: np.ndarray, step: np.ndarray, generator: np.random.Generator
) -> tuple[Covariance, float]:
    """The end of a leapfrog path, and its chance of acceptance. `step` maps momenta to moves."""
    state, (value, gradient) = start, start.log_posterior(z)
    momentum = generator.standard_normal(len(gradient))
    energy = momentum @ momentum / 2 - value
    for _ in range(_LEAPS):
        momentum += gradient @ step / 2
        if (moved := _covariance(start.design, state.position + step @ momentum)) is None:
            return start, 0.0
        state, (value, gradient) = moved, moved.log_posterior(z)
        momentum += gradient @ step / 2
    return state, math.exp(min(0.0, float(energy - (momentum @ momentum / 2 - value))))


def _redraw_stretches(
    precision: np.ndarray,
    z: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    generator: np.random.Generator,
) -> np.ndarray:
    """Gibbs sweeps: given the others, each z is a Gaussian cut to its stretch."""
    z = z.copy()
    for row in np.tile(np.flatnonzero(low < high), _SWEEPS):
        sd = precision[row, row] ** -0.5
        mean = z[row] - precision[row] @ z * sd**2
        score = _cut_normal((low[row] - mean) / sd, (high[row] - mean) / sd, generator.random())
        z[row] = min(max(mean + sd * score, low[row]), high[row])
    return z


def _cut_normal(start: float, stop: float, share: float) -> float:
    """A quantile of the standard normal between two scores, however far out they lie."""
    if start > -stop:  # the cdf keeps its digits in the lower tail
        return -_cut_normal(-stop, -start, 1 - share)
    below_start, below_stop = special.log_ndtr(start), special.log_ndtr(stop)
    fraction = share + (1 - share) * math.exp(below_start - below_stop)
    return special.ndtri_exp(below_stop + math.log(fraction))

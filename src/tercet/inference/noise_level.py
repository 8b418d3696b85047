"""How large the noise must be, for noise and doubt together to fit some rows. NumPy only."""

import numpy as np

from tercet.likelihoods import Likelihood, Outputs
from tercet.predictive.numerics import log_sum_exp
from tercet.predictive.observation import EXACT, Observation

# Each pass searches the logarithm of the factor in 17 steps, around the best of the pass before.
_STEPS = (2.0, 0.25, 0.03, 0.004)
_OFFSETS = sorted(range(-8, 9), key=abs)  # so that rows which say nothing leave a factor of 1


def best_noise_factor(
    noise: Likelihood, draws: Outputs, seen: Observation, weight: np.ndarray
) -> np.ndarray:
    """For each output, the factor on the draws' variance under which the rows are likeliest.

    The draws' means differ by their epistemic doubt, and that explains part of each error. So the
    factor measures the errors less their epistemic part. For one Gaussian draw it is the mean of
    (y - mean)^2 / variance.

    Args:
        noise: A kind of noise, such as `Normal()`.
        draws: Shaped `(draws, rows, ...)`; the variance may lack the first axis.
        seen, weight: Shaped `(rows, ...)`, on the networks' scale.

    >>> from tercet.likelihoods import Normal
    >>> draws, y = Outputs(np.zeros((1, 2)), np.ones(2)), np.array([1.0, -3.0])
    >>> round(float(best_noise_factor(Normal(), draws, Observation(y), np.ones(2))), 1)
    5.0
    """
    mean = np.asarray(draws.mean, float)
    variance = np.broadcast_to(np.asarray(draws.variance, float), mean.shape)
    shape = None if draws.shape is None else np.asarray(draws.shape, float)
    if seen.side is not None:  # half lines alone are likeliest with no noise, or with endless noise
        weight = weight * ((seen.side == EXACT) & (weight > 0)).any(axis=0, keepdims=True)
    seen = seen._replace(value=np.asarray(seen.value, float))
    seen = Observation(*(None if a is None else np.broadcast_to(a, mean.shape) for a in seen))

    def log_score(log_factor: np.ndarray) -> np.ndarray:
        each = seen.log_score(noise.distribution(mean, variance * np.exp(log_factor), shape))
        return (weight * np.where(weight > 0, log_sum_exp(each, 0), 0)).sum(axis=0)

    best = np.zeros(mean.shape[2:])
    for step in _STEPS:
        scores = [log_score(best + step * offset) for offset in _OFFSETS]
        best = best + step * np.take(_OFFSETS, np.argmax(scores, axis=0))
    return np.exp(best)


def held_out_noise_factor(
    noise: Likelihood, draws: Outputs, seen: Observation, weight: np.ndarray
) -> np.ndarray:
    """`best_noise_factor` on n unseen rows, times 1 + 2 / n.

    Few rows measure a variance badly, and too small is the worse mistake: that is about what a
    Student's t of n degrees of freedom adds to a variance.
    """
    rows = np.count_nonzero(weight, axis=0)
    factor = best_noise_factor(noise, draws, seen, weight)
    return np.where(rows > 0, factor * (1 + 2 / np.maximum(rows, 1)), 1)

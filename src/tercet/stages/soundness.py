"""Refuse a posterior that has plainly lost the fit that it started from."""

from dataclasses import replace

import numpy as np

from tercet.errors import TrainingError
from tercet.inference.posteriors import FinitePosterior, Posterior, warm_start
from tercet.inference.priors import DefaultPrior, IsotropicGaussianPrior
from tercet.inference.problem import PosteriorProblem

_DRAWS = 16
# A sampler whose loss has been this many times the warm start's has been thrown off the posterior.
_EXCURSION = 1e4


def require_sound(
    problem: PosteriorProblem, posterior: Posterior, losses: list[float], advice: str
) -> None:
    """Compare the posterior's mean with the warm start, on a sample of the training rows.

    Every test is relative to the warm start's own error, so an unconverged run passes.
    """
    if isinstance(posterior, FinitePosterior):
        draws = posterior.thinned(_DRAWS)
    else:
        draws = posterior.draws(0, _DRAWS)
    start, sample = problem.start, problem.sample

    def root_mean_square(values: np.ndarray) -> float:
        return float(np.average(values.astype(float) ** 2, weights=sample.sample_weight) ** 0.5)

    def error(means: np.ndarray) -> float:
        residuals = sample.targets - means.mean(axis=0, dtype=float)
        if sample.censored is not None:
            residuals = np.where(sample.censored * residuals < 0, 0, residuals)
        return root_mean_square(residuals)

    warm_means, variance = warm_start(problem.family).moments(sample.inputs)
    before, after = error(warm_means), error(draws.moments(sample.inputs)[0])
    size = root_mean_square(sample.targets)
    spread = root_mean_square(sample.targets - sample.targets.mean(axis=0))
    change = f"its error on the training rows grew from {before:.3g} to {after:.3g}"

    # On targets of ordinary size, a tight prior that the user chose is meant to pull.
    prior = problem.prior.value
    unintended = size > 10 or prior in (DefaultPrior(), IsotropicGaussianPrior())
    fits_the_weights = problem.family.adapts(prior) or problem.family.rescaling
    if unintended and not fits_the_weights and after > max(2 * before, 0.05 * spread):
        centre = draws.positions.mean(axis=0)
        gain = float(problem.log_prior(centre) - problem.log_prior(start))
        if gain > len(start) + 20:
            raise TrainingError(
                f"posterior stage: the prior {prior!r} dragged the network away from its warm "
                f"start: {change}. The trained weights are too large for this prior, as happens "
                f"when the data are not on a unit scale (the targets' is {size:.3g}). Standardise "
                "the inputs and the targets, pass a wider prior, or leave the prior to the stage"
            )
    expected = (before**2 + float(np.mean(variance)) / problem.temperature) ** 0.5
    if not after <= max(5 * expected, spread):
        raise TrainingError(f"posterior stage: the run diverged: {change}. {advice}")
    # It may even find its way back, but whatever it adapted on the way no longer fits.
    if isinstance(posterior, FinitePosterior) and (worst := max(losses, default=0)) > _EXCURSION:
        on_sample = replace(problem, batch_scale=problem.sample_scale)
        at_start = float(problem.loss(on_sample.log_density(start, sample))["loss"])
        if worst > _EXCURSION * abs(at_start):
            raise TrainingError(
                f"posterior stage: the run diverged: its loss rose from {at_start:.3g} to "
                f"{worst:.3g}. {advice}"
            )

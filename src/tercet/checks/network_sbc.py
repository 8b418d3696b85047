"""Simulation-based calibration, for a `StagedNetwork`."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from tercet.checks.simulation import SBC, sbc
from tercet.errors import TercetError
from tercet.inference.posteriors import FinitePosterior
from tercet.likelihoods import Outputs
from tercet.networks.inputs import Inputs, take_rows
from tercet.predictive.numerics import Key, numpy_generator
from tercet.stages.network import StagedNetwork


def sbc_network(
    model: StagedNetwork,
    X: Inputs,
    *,
    n_simulations: int,
    seed: int = 0,
    n_jobs: int = 1,
    alpha: float = 0.05,
) -> SBC:
    """Test whether a fitted `StagedNetwork`'s method finds its own posterior, on inputs `X`.

    Each simulation draws a network from the prior that the fit used, simulates targets under the
    noise that it found, and runs the mean and posterior stages on them. The prior and the noise
    stay the same throughout, so the safeguards, which fit those to the rows, are not tested.

    The quantities ranked are the log-likelihood, the mean at the first row, and its average.

    Args:
        seed, n_jobs, alpha: as in `sbc`.
    """
    if not isinstance(model, StagedNetwork):
        raise TercetError(f"model must be a fitted StagedNetwork; got {type(model).__name__}")
    family, inputs = model.fitted.draws.family.with_fixed_noise(), model.fitted.read(X)
    likelihood = family.likelihood.value

    def by_draw(draws: FinitePosterior) -> Outputs:
        """With the draws first in every array, the shape's too."""
        mean, variance, shape = jax.tree.map(np.float64, draws.outputs(inputs))
        shape = None if shape is None else np.moveaxis(shape, 0, 1)
        return Outputs(mean, np.broadcast_to(variance, mean.shape), shape)

    def simulate(key: Key) -> tuple[Outputs, np.ndarray]:
        generator = numpy_generator(key)
        position = family.draw_from(model.prior, generator)
        truth = take_rows(by_draw(FinitePosterior(family, position[None])), 0)
        return truth, likelihood.distribution(*truth).sample(int(generator.integers(2**31)))

    def fit(key: Key, y: np.ndarray) -> Outputs:
        seed = int(numpy_generator(key).integers(2**31))
        return by_draw(model.posterior_of(X, y, seed))

    quantities: dict[str, Callable[[Outputs, Any], Any]] = {
        "log-likelihood": lambda f, y: likelihood.distribution(*f).log_prob(y).sum(),
        "mean at the first row": lambda f, _: f.mean[0].mean(),
        "average mean": lambda f, _: f.mean.mean(),
    }
    settings: dict[str, Any] = {"seed": seed, "n_jobs": n_jobs, "alpha": alpha}
    return sbc(simulate, fit, quantities, n_simulations=n_simulations, **settings)

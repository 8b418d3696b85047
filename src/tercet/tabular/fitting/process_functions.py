"""Draw whole functions from a Gaussian process's posterior, by Matheron's rule:

    f(x) = g(x) + k(x, X) C^-1 (z - g(X) - e),

for a function g from the prior and a draw e of the rows' noise. Only g is approximate: it is a sum
of waves whose frequencies come from the kernel's spectrum.
"""

import numpy as np
from scipy import special

from tercet.tabular.fitting.process_evidence import LEVEL_VARIANCE, Covariance
from tercet.tabular.model.process import Functions, Kernels, ProcessMember

# Where rows have no noise, all the doubt that is left lies in the spectrum's far tail, which a
# plain sample would miss. So each wave stands for one stratum of the chance of a higher frequency,
# and the strata shrink toward the tail.
_STRATA = np.r_[np.linspace(1, 0.2, 20, endpoint=False), np.geomspace(0.2, 1e-10, 45)]
_MATERN_DEGREES = 5  # its spectrum is Student's t, with twice its smoothness of 5/2
_USUAL_SHARE = 0.99


def draw_member(
    chain: list[tuple[Covariance, np.ndarray]], each: int, view: int, generator: np.random.Generator
) -> ProcessMember:
    """`each` functions for every draw of the covariance and of z."""
    kernels, functions, inputs = [], [], chain[0][0].design.inputs
    for index, (covariance, z) in enumerate(chain):
        lengths, smooth, rough, line, noise = covariance.hyperparameters
        frequencies = _frequencies(len(lengths), generator) / lengths
        phases = generator.uniform(0, 2 * np.pi, len(frequencies))
        variances = np.outer([smooth, rough], -np.diff(_STRATA)).ravel()

        amplitudes = generator.normal(0, np.sqrt(2 * variances), (each, len(phases)))
        slopes = generator.normal(0, line**0.5, (each, len(lengths)))
        level = generator.normal(0, LEVEL_VARIANCE**0.5, each)
        prior = amplitudes @ np.cos(inputs @ frequencies.T + phases).T
        prior += slopes @ inputs.T + level[:, None]
        noisy = generator.normal(prior, np.sqrt(covariance.row_noise))
        corrections = covariance.solve((z - noisy).T).T
        # The correction's own line and constant join those of g.
        slopes += line * corrections @ inputs
        level += LEVEL_VARIANCE * corrections.sum(axis=1)
        kernels.append((lengths, smooth, rough, noise, frequencies, phases))
        functions.append((np.full(each, index), amplitudes, corrections, slopes, level))
    doubts = np.sqrt(np.mean([covariance.left_out_doubt() for covariance, _ in chain], axis=0))
    return ProcessMember(
        view=view,
        centres=inputs,
        kernels=Kernels(*map(np.array, zip(*kernels, strict=True))),
        functions=Functions(*map(np.concatenate, zip(*functions, strict=True))),
        unseen_doubt=float(np.quantile(doubts, _USUAL_SHARE)),
    )


def _frequencies(width: int, generator: np.random.Generator) -> np.ndarray:
    """At unit lengths, one in each stratum of the smooth spectrum and then of the rough one.

    |w|^2 is chi-squared for the first, and for the second nu / (nu + |w|^2) is Beta(nu/2, width/2).
    """
    tail = generator.uniform(_STRATA[1:], _STRATA[:-1])
    beta = special.betaincinv(_MATERN_DEGREES / 2, width / 2, tail)
    radii = np.sqrt(np.r_[special.chdtri(width, tail), _MATERN_DEGREES * (1 / beta - 1)])
    directions = generator.standard_normal((len(radii), width))
    return directions * (radii / np.linalg.norm(directions, axis=1))[:, None]

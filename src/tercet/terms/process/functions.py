"""Draw whole functions from a Gaussian process's posterior, by Matheron's rule:

    f(x) = g(x) + q(x, X) (q(X, X) + noise)^-1 (z - g(X) - e),

for a function g from the prior and a draw e of the rows' noise. With q = k this is exact, but f
then holds the rows X. So q is Nystrom's approximation on made-up centres c,

    q(x, x') = k(x, c) k(c, c)^-1 k(c, x') + line x.x' + level,

and f holds only those. Whatever q misses of k is still in g, and so shows as doubt. That g is a sum
of waves whose frequencies come from the kernel's spectrum, moved to be exact at the centres.
"""

import numpy as np
from scipy import linalg, special

from tercet.terms.process.evidence import LEVEL_VARIANCE, Covariance
from tercet.terms.process.member import Correlations, Functions, Kernels, ProcessMember

# Where rows have no noise, all the doubt that is left lies in the spectrum's far tail, which a
# plain sample would miss. So each wave stands for one stratum of the chance of a higher frequency,
# and the strata shrink toward the tail.
_STRATA = np.r_[np.linspace(1, 0.2, 20, endpoint=False), np.geomspace(0.2, 1e-10, 45)]
_MATERN_DEGREES = 5  # its spectrum is Student's t, with twice its smoothness of 5/2
_USUAL_SHARE = 0.99
_CENTRES_PER_ROW, _FEWEST_CENTRES, _MOST_CENTRES = 3, 64, 400
# Of k - q at the rows. With none, a rough function swings wildly between too few centres.
_MISSED_AS_NOISE = 0.03
_CENTRE_SPREAD = 1.2  # times the rows' own, so that centres surround them
# Centres lie close together beside a long length, so k(c, c) gets a little more on its diagonal:
# this share of the noise, which no row can feel, and at least this share of itself.
_JITTER_OF_NOISE, _LEAST_JITTER = 1e-3, 1e-11


def draw_member(
    chain: list[tuple[Covariance, np.ndarray]], each: int, view: int, generator: np.random.Generator
) -> ProcessMember:
    """`each` functions for every draw of the covariance and of z."""
    centres = _made_up_centres(chain[0][0].design.inputs, generator)
    kernels, functions = [], []
    for index, (covariance, z) in enumerate(chain):
        lengths, smooth, rough, _, noise = covariance.hyperparameters
        frequencies = _frequencies(len(lengths), generator) / lengths
        phases = generator.uniform(0, 2 * np.pi, len(frequencies))
        kernel = Kernels(*map(np.asarray, (lengths, smooth, rough, noise, frequencies, phases)))
        kernels.append(kernel)
        drawn = _draw_functions(covariance, z, kernel, centres, each, generator)
        functions.append((np.full(each, index), *drawn))
    doubts = np.sqrt(np.mean([covariance.left_out_doubt() for covariance, _ in chain], axis=0))
    return ProcessMember(
        view=view,
        centres=centres,
        kernels=Kernels(*map(np.array, zip(*kernels, strict=True))),
        functions=Functions(*map(np.concatenate, zip(*functions, strict=True))),
        unseen_doubt=float(np.quantile(doubts, _USUAL_SHARE)),
    )


def _made_up_centres(inputs: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Gaussian points that know only the rows' mean and covariance."""
    count = int(np.clip(_CENTRES_PER_ROW * len(inputs), _FEWEST_CENTRES, _MOST_CENTRES))
    centre = inputs.mean(axis=0)
    mixing = generator.standard_normal((count, len(inputs))) / len(inputs) ** 0.5
    return centre + _CENTRE_SPREAD * mixing @ (inputs - centre)


def _draw_functions(
    covariance: Covariance,
    z: np.ndarray,
    kernel: Kernels,
    centres: np.ndarray,
    count: int,
    generator: np.random.Generator,
) -> tuple[np.ndarray, ...]:
    """The fields of `Functions` after the first, for one kernel."""
    inputs, line = covariance.design.inputs, covariance.hyperparameters.line

    def to_centres(points: np.ndarray) -> np.ndarray:
        near = Correlations.between(centres / kernel.lengths, points / kernel.lengths)
        return kernel.smooth * near.smooth + kernel.rough * near.rough

    jitter = _JITTER_OF_NOISE * kernel.noise + _LEAST_JITTER * (kernel.smooth + kernel.rough)
    root = linalg.cholesky(to_centres(centres) + jitter * np.eye(len(centres)), lower=True)
    # q is the product of these features with themselves, and their coefficients are N(0, 1).
    whitened = linalg.solve_triangular(root, to_centres(inputs), lower=True)
    level = np.full((1, len(inputs)), LEVEL_VARIANCE**0.5)
    features = np.vstack([whitened, line**0.5 * inputs.T, level])
    coefficients = generator.standard_normal((len(features), count))

    variances = np.outer([kernel.smooth, kernel.rough], -np.diff(_STRATA)).ravel()
    amplitudes = generator.normal(0, np.sqrt(2 * variances), (count, len(variances)))
    at_centres, at_rows = (
        np.cos(points @ kernel.frequencies.T + kernel.phases) @ amplitudes.T
        for points in (centres, inputs)
    )
    coefficients[: len(centres)] -= linalg.solve_triangular(root, at_centres, lower=True)
    row_sd = np.sqrt(covariance.row_noise)[:, None]
    noisy = generator.normal(at_rows + features.T @ coefficients, row_sd)
    gram = features.T @ features + np.diag(covariance.row_noise)
    gram += _MISSED_AS_NOISE * (covariance.matrix - gram)
    coefficients += features @ np.linalg.solve(gram, z[:, None] - noisy)

    on_centres, slopes, [levels] = np.split(coefficients, [len(centres), -1])
    corrections = linalg.solve_triangular(root, on_centres, lower=True, trans="T")
    return amplitudes, corrections.T, line**0.5 * slopes.T, LEVEL_VARIANCE**0.5 * levels


def _frequencies(width: int, generator: np.random.Generator) -> np.ndarray:
    """At unit lengths, one in each stratum of the smooth spectrum and then of the rough one.

    |w|^2 is chi-squared for the first, and for the second nu / (nu + |w|^2) is Beta(nu/2, width/2).
    """
    tail = generator.uniform(_STRATA[1:], _STRATA[:-1])
    beta = special.betaincinv(_MATERN_DEGREES / 2, width / 2, tail)
    radii = np.sqrt(np.r_[special.chdtri(width, tail), _MATERN_DEGREES * (1 / beta - 1)])
    directions = generator.standard_normal((len(radii), width))
    return directions * (radii / np.linalg.norm(directions, axis=1))[:, None]

"""The member that is a Gaussian process. Each of its draws is a whole function.

With r the distance between two rows, in units of a length for each input,

    k(x, x') = smooth exp(-r^2 / 2) + rough (1 + s + s^2 / 3) exp(-s) + line x.x' + level,

where s = sqrt(5) r: a squared exponential, a Matern 5/2, a straight line and a constant. A draw is
a function from that prior, corrected to agree with the training rows (Wilson et al., 2020):

    f(x) = sum_m a_m cos(w_m.x + b_m) + sum_i v_i (smooth and rough k)(x, c_i) + slopes.x + level.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from tercet.likelihoods import Outputs
from tercet.rows import Rows
from tercet.storage.fields import Fields, within
from tercet.terms.member import Draws, with_known

_MAX_CENTRES, _MAX_KERNELS, _MAX_WAVES = 4096, 64, 1024
_ROWS_IN_A_PASS = 128  # so few stay in the processor's cache
# Draws with next to no noise would make the density a comb of spikes, with no tails. So a draw that
# lies z doubts from the average has an sd of at least this many doubts, times 1 + z^2 / 2.
_LEAST_BLUR = 0.15


class Correlations(NamedTuple):
    """The two stationary parts of k, without their variances, and the rough one's slope in r^2."""

    smooth: np.ndarray
    rough: np.ndarray
    rough_slope: np.ndarray

    @classmethod
    def between(cls, first: np.ndarray, second: np.ndarray) -> Self:
        """Of rows that are already divided by the lengths."""
        from scipy.spatial.distance import cdist  # it loads slowly, and most models do without it

        squared = cdist(first, second, "sqeuclidean")
        s = np.sqrt(5 * squared)
        decay = np.exp(-s)
        leading = (1 + s) * decay
        return cls(np.exp(-squared / 2), leading + 5 / 3 * squared * decay, -5 / 6 * leading)


class Kernels(NamedTuple):
    """Draws of the hyperparameters, along a first axis, each with its own Fourier features.

    Attributes:
        lengths: `(kernels, inputs)`.
        smooth, rough, noise: Variances.
        frequencies, phases: w, `(kernels, waves, inputs)`, and b, `(kernels, waves)`.
    """

    lengths: np.ndarray
    smooth: np.ndarray
    rough: np.ndarray
    noise: np.ndarray
    frequencies: np.ndarray
    phases: np.ndarray


class Functions(NamedTuple):
    """The coefficients of f, along a first axis of draws.

    Attributes:
        kernel: The index of each draw's kernel.
        amplitudes, corrections: a, `(draws, waves)`, and v, `(draws, centres)`.
    """

    kernel: np.ndarray
    amplitudes: np.ndarray
    corrections: np.ndarray
    slopes: np.ndarray
    level: np.ndarray


@dataclass(frozen=True, kw_only=True)
class ProcessMember:
    """
    Attributes:
        centres: c_i, as the view scales them.
        unseen_doubt: The epistemic sd that few training rows would pass if they were left out.
            At the rows themselves there may be none.
    """

    kind: ClassVar[str] = "process"

    view: int
    centres: np.ndarray
    kernels: Kernels
    functions: Functions
    unseen_doubt: float

    @property
    def num_draws(self) -> int:
        return len(self.functions.kernel)

    def select(self, draws: np.ndarray) -> Self:
        return replace(self, functions=Functions(*(array[draws] for array in self.functions)))

    def draws(self, rows: Rows) -> Draws:
        mean = self.means(rows.inputs[:, : self.centres.shape[1]])
        noise = self.kernels.noise[self.functions.kernel, None]
        return Draws(with_known(Outputs(mean, np.maximum(noise, _blur(mean) ** 2)), rows))

    def means(self, inputs: np.ndarray) -> np.ndarray:
        """f, `(draws, rows)`."""
        if len(inputs) > _ROWS_IN_A_PASS:
            blocks = np.array_split(inputs, -(-len(inputs) // _ROWS_IN_A_PASS))
            return np.hstack(list(map(self.means, blocks)))
        functions = self.functions
        mean = functions.slopes @ inputs.T + functions.level[:, None]
        for index in np.unique(functions.kernel):
            lengths, smooth, rough, _, frequencies, phases = (a[index] for a in self.kernels)
            waves = np.cos(frequencies @ inputs.T + phases[:, None])
            near = Correlations.between(self.centres / lengths, inputs / lengths)
            own = functions.kernel == index
            mean[own] += functions.amplitudes[own] @ waves
            mean[own] += functions.corrections[own] @ (smooth * near.smooth + rough * near.rough)
        return mean

    def write(self) -> dict[str, Any]:
        return {
            "centres": self.centres,
            "kernels": self.kernels._asdict(),
            "functions": self.functions._asdict(),
            "unseen_doubt": self.unseen_doubt,
        }

    @classmethod
    def read(cls, fields: Fields, view: int, inputs: int, groups: int, curves: int) -> Self:
        if groups or curves:
            raise ValueError("a Gaussian process has no effects for groups, and no monotone curves")
        centres = fields.array("centres", (None, None))
        within("centres", len(centres), _MAX_CENTRES)
        kernels = _read_kernels(fields.part("kernels"), within("inputs", centres.shape[1], inputs))
        return cls(
            view=view,
            centres=centres,
            kernels=kernels,
            functions=_read_functions(fields.part("functions"), kernels, len(centres)),
            unseen_doubt=fields.number("unseen_doubt"),
        )


def _blur(mean: np.ndarray) -> np.ndarray:
    """Far from the rows, the doubt counts only up to the target's own sd."""
    doubt = np.maximum(mean.std(axis=0), np.finfo(float).tiny)
    z = (mean - mean.mean(axis=0)) / doubt
    return _LEAST_BLUR * np.minimum(doubt, 1) * (1 + z**2 / 2)


def _read_kernels(fields: Fields, inputs: int) -> Kernels:
    frequencies = fields.array("frequencies", (None, None, inputs))
    count = within("kernels", len(frequencies), _MAX_KERNELS)
    waves = within("waves", frequencies.shape[1], _MAX_WAVES)
    return Kernels(
        lengths=fields.array("lengths", (count, inputs)),
        smooth=fields.array("smooth", (count,)),
        rough=fields.array("rough", (count,)),
        noise=fields.array("noise", (count,)),
        frequencies=frequencies,
        phases=fields.array("phases", (count, waves)),
    )


def _read_functions(fields: Fields, kernels: Kernels, centres: int) -> Functions:
    kernel, (count, waves, inputs) = fields.array("kernel", (None,), int), kernels.frequencies.shape
    if not len(kernel) or kernel.min() < 0 or kernel.max() >= count:
        raise ValueError("its Gaussian process has no draws, or one whose kernel is missing")
    return Functions(
        kernel=kernel,
        amplitudes=fields.array("amplitudes", (len(kernel), waves)),
        corrections=fields.array("corrections", (len(kernel), centres)),
        slopes=fields.array("slopes", (len(kernel), inputs)),
        level=fields.array("level", (len(kernel),)),
    )

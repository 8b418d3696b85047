"""Rare events: targets far beyond all others, which no input foretells.

Members learn from the ordinary rows alone, so those keep their medians and widths. Every row then
gets the same small chance of a rare event, which reaches its mean, its far quantiles and totals.

A short table cannot tell luck from a narrow peak, such as a campaign is after. So there, half of
the draws also rise to the event's value around its inputs.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import scipy.special

from tercet.predictive import Gaussian, Mixture, Predictive, Recorded
from tercet.predictive.inflated import Inflated
from tercet.predictive.warps import Line

_SIZE_RATIO = 4  # events within about this factor of each other are of one kind
_SDS_FROM_THE_REST = 3  # a kind's sd is as wide as can be while it stays clear of ordinary values
_STRIDE = 3**0.5 - 1  # its multiples fall evenly, and unlike those in `extrapolation.py`
_NARROWEST_PEAK = 0.5  # of its reach
_CENTRES_IN_A_REACH = 4  # a peak's centre is rounded so, to keep the row out of a model's file


class Peak(NamedTuple):
    """On the networks' scale, in their first view. `reach` is the way to the nearest other row."""

    centre: np.ndarray
    reach: float
    height: float


def peaks_at(inputs: np.ndarray, z: np.ndarray, others: np.ndarray) -> list[Peak]:
    """One for each event, unless another row has the same inputs."""
    peaks = []
    for row, height in zip(inputs, z, strict=True):
        if reach := _roughly(np.linalg.norm(others - row, axis=1).min()):
            grid = reach / _CENTRES_IN_A_REACH
            peaks.append(Peak(np.round(row / grid) * grid, reach, _roughly(height)))
    return peaks


@dataclass(frozen=True, kw_only=True)
class RareEvents:
    """A few kinds of event, each a Gaussian on the networks' scale.

    Attributes:
        chances, means, sds: `(kinds,)`.
        evidence: The effective number of events seen, (sum of sizes)^2 / sum of their squares.
            From draw to draw the chances vary as a Gamma variable of this shape.
    """

    chances: np.ndarray
    means: np.ndarray
    sds: np.ndarray
    evidence: float
    peaks: list[Peak] = field(default_factory=list)

    @classmethod
    def of(cls, z: np.ndarray, share: np.ndarray, ordinary: np.ndarray) -> Self:
        """From the events' values and shares of the weight, and the other rows' values."""
        size = np.sign(z) * (1 + np.floor(np.log1p(abs(z)) / np.log(_SIZE_RATIO)))
        kind = np.unique(size, return_inverse=True)[1]
        chances = np.bincount(kind, share)
        means = np.array(list(map(_roughly, np.bincount(kind, share * z) / chances)))
        distances = abs(means - np.where(means > 0, ordinary.max(), ordinary.min()))
        sizes = share * abs(z) / abs(z).max()
        return cls(
            chances=chances,
            means=means,
            sds=distances / _SDS_FROM_THE_REST,
            evidence=float(sizes.sum() ** 2 / (sizes @ sizes)),
        )

    def factors(self, draws: int) -> np.ndarray:
        """Each draw's multiple of the chances. They average 1."""
        quantiles = scipy.special.gammaincinv(self.evidence, (np.arange(draws) + 0.5) / draws)
        return (quantiles / quantiles.mean())[np.argsort(np.arange(draws) * _STRIDE % 1)]

    def with_peaks(self, means: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """`means` is `(draws, rows)`. Every other draw has the peaks, at a width of its own."""
        turn = np.arange(len(means))[:, None]
        width = 1 - (1 - _NARROWEST_PEAK) * (turn * _STRIDE % 1)
        for centre, reach, height in self.peaks:
            distance = np.linalg.norm(inputs - centre, axis=1) / (reach * width)
            means = means + (turn % 2) * (1 - distance.clip(max=1) ** 2) ** 2 * (height - means)
        return means

    def added_to(self, dist: Predictive, line: Line, factors: np.ndarray) -> Predictive:
        """`dist` is `(draws, rows)`, and `line` takes its latent values to the networks' scale."""
        if isinstance(dist, Recorded):
            return replace(dist, latent=self.added_to(dist.latent, line, factors))
        if isinstance(dist, Inflated):
            return replace(dist, between=self.added_to(dist.between, line, factors))
        usual = (
            dist if isinstance(dist, Mixture) else Mixture(dist[None], np.zeros((1, *dist.shape)))
        )
        assert isinstance(usual.parts, Gaussian)

        def joined(own: np.ndarray, rare: np.ndarray) -> np.ndarray:
            return np.concatenate([own, np.broadcast_to(rare, (len(rare), *dist.shape))])

        odds = np.multiply.outer(self.chances / (1 - self.chances.sum()), factors)[..., None]
        parts = Gaussian(
            joined(usual.parts.loc, line.inverse(self.means)[:, None, None]),
            joined(usual.parts.scale, line.scale * self.sds[:, None, None]),
        )
        return Mixture(parts, joined(usual.log_weights, np.log(odds)) - np.log1p(odds.sum(axis=0)))


def _roughly(value: float) -> float:
    """To two digits, so that a model's file does not hold a lone event's own value."""
    return float(f"{value:.2g}")

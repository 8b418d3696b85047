"""Heavy-tailed noise."""

import math
from dataclasses import dataclass

from tercet.errors import TercetError
from tercet.likelihoods.base import Likelihood
from tercet.predictive import StudentT
from tercet.predictive.numerics import Array


@dataclass(frozen=True)
class Student(Likelihood):
    """Student's t with `df` degrees of freedom, scaled to have the networks' variance."""

    df: float = 4.0

    def __post_init__(self) -> None:
        if not 2 < self.df < math.inf:
            raise TercetError(
                f"df must be above 2, or the noise has no variance; got {self.df!r}. "
                "NormalMixture fits heavier tails"
            )

    def distribution(self, mean: Array, variance: Array, shape: Array | None) -> StudentT:
        return StudentT(mean, (variance * (self.df - 2) / self.df) ** 0.5, self.df)

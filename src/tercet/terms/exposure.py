"""An exposure, such as a policy's years, to which the mean is proportional:

    log mean = log exposure + log of the usual rate + member(x).

No member sees the exposure. It reaches the spread and the chance of zero through the likelihood.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tercet.likelihoods import Likelihood
from tercet.likelihoods.events import Counted, Summed
from tercet.predictive.events import EventCount
from tercet.rows import Rows
from tercet.storage.fields import Fields
from tercet.terms.line import LinearBaseline, LineMember

LEAST_DISPERSION = 1e-5
_DISPERSIONS = np.geomspace(LEAST_DISPERSION, 30, 31)
# As for a network's noise, the prior of the log dispersion is wide around that of 0.1.
_USUAL_DISPERSION, _LOG_DISPERSION_SD = 0.1, 5.0
_ROUNDS, _LONGEST_STEP = 20, 2.0  # of Fisher scoring; a step is in any row's log rate
_LEAST_PENALTY, _MOST_PENALTY = 0.25, 1e6
_HEADROOM = 3.0  # no log rate passes the highest that a row showed by more than this
_FITTED_ROWS, _LEAST_PULL = 10_000, 0.3


@dataclass(frozen=True, kw_only=True)
class Exposure:
    """
    Attributes:
        column: Among the encoded ones.
        log_rate: The usual one, or with a prior mean the usual multiple of that.
        highest: The most that a member may add to it.
        size: The usual amount of one event, or None if the target counts them.
    """

    column: int
    log_rate: float
    highest: float
    size: float | None

    @classmethod
    def fit(cls, column: int, rows: Rows, expected: np.ndarray, counts: bool) -> Self:
        """`expected` is each row's mean, up to a factor."""
        y, weight = rows.y, rows.weight
        mean = expected * (weight @ y or 0.5) / (weight @ expected)
        return cls(
            column=column,
            log_rate=float(np.log(mean[0] / expected[0])),
            highest=float(np.ceil(np.log(max(1, (y / mean).max())) + _HEADROOM)),
            size=None if counts else _size_of_one(y, mean),
        )

    @property
    def likelihood(self) -> Likelihood:
        return Counted() if self.size is None else Summed(self.size)

    @property
    def sentence(self) -> str:
        kind = "a count" if self.size is None else "a sum of amounts"
        return f"The target is taken to be {kind}, with a mean in proportion to the exposure."

    def offset(self, values: np.ndarray) -> np.ndarray:
        return self.log_rate + np.log(values[:, self.column])

    def line(self, rows: Rows) -> tuple[LinearBaseline, np.ndarray]:
        """A log-linear model of rows that have their `offset`, and the chance of each dispersion.

        It is a negative binomial regression, of amounts as so many of the usual size. Each round
        takes a step of Fisher scoring, MacKay's update of the slopes' penalty, and the dispersion
        that the adjusted likelihood favours (Cox and Reid, 1987). The line's covariance has a
        first row and column for the intercept.
        """
        size, x = self.size or 1.0, np.column_stack([np.ones(len(rows)), rows.inputs])
        y, offset, is_slope = rows.y / size, rows.offset - np.log(size), np.arange(x.shape[1]) > 0
        b, penalty, dispersion = np.zeros(x.shape[1]), 1.0, 1.0
        for _ in range(_ROUNDS):
            mean = np.exp(offset + x @ b)
            damping = rows.weight / (1 + dispersion * mean)
            prior = np.where(is_slope, penalty, _LEAST_PENALTY)
            covariance = np.linalg.inv(x.T * (damping * mean) @ x + np.diag(prior))
            step = covariance @ (x.T @ (damping * (y - mean)) - prior * b)
            b = b + step / max(1, abs(x @ step).max() / _LONGEST_STEP)
            determined = np.sum(1 - penalty * covariance.diagonal()[1:])
            penalty = np.clip(determined / (b[1:] @ b[1:] + 1e-12), _LEAST_PENALTY, _MOST_PENALTY)
            leverage = damping * mean * np.einsum("ij,ij->i", x @ covariance, x)
            chances = _dispersion_chances(y, offset + x @ b, rows.weight, leverage)
            dispersion = float(np.exp(chances @ np.log(_DISPERSIONS)))
        line = LinearBaseline(slopes=b[1:], covariance=covariance, intercept=b[0], noise=dispersion)
        return line, chances

    def line_member(
        self, rows: Rows, temperature: float, view: int, draws: int, generator: np.random.Generator
    ) -> LineMember:
        line, chances = self.line(rows)
        centre = np.r_[line.intercept, line.slopes]
        drawn = generator.multivariate_normal(centre, line.covariance / temperature, draws)
        noise = generator.choice(_DISPERSIONS, (draws, 1), p=chances)
        return LineMember(view=view, slopes=drawn[:, 1:], intercepts=drawn[:, :1], noise=noise)

    def log_means(self, rows: Rows) -> np.ndarray:
        """A target for the warm start: the line's mean, moved toward each row's own value."""
        line, _ = self.line(rows.take(slice(_FITTED_ROWS)))
        log_mean = rows.offset + np.minimum(line.mean(rows.inputs), self.highest)
        pull = max(line.noise, _LEAST_PULL) / (self.size or 1.0)
        return log_mean + np.log1p(pull * rows.y) - np.log1p(pull * np.exp(log_mean))

    def write(self) -> dict[str, Any]:
        return {
            "column": self.column,
            "log_rate": self.log_rate,
            "highest": self.highest,
            "size": self.size,
        }

    @classmethod
    def read(cls, fields: Fields, encoded: int) -> Self:
        if (size := fields.optional("size", fields.number)) is not None and size <= 0:
            raise ValueError("the size of an amount is not positive")
        return cls(
            column=fields.count("column", encoded - 1),
            log_rate=fields.number("log_rate"),
            highest=fields.number("highest"),
            size=size,
        )


def _dispersion_chances(
    y: np.ndarray, log_mean: np.ndarray, weight: np.ndarray, leverage: np.ndarray
) -> np.ndarray:
    log_mean, dispersion = np.broadcast_arrays(log_mean[:_FITTED_ROWS], _DISPERSIONS[:, None])
    y, weight, leverage = (each[:_FITTED_ROWS] for each in (y, weight, leverage))
    logs = EventCount(log_mean, dispersion).log_prob(np.broadcast_to(y, log_mean.shape)) @ weight
    logs += np.log1p(dispersion * np.exp(log_mean)) @ leverage / 2
    logs -= (np.log(_DISPERSIONS / _USUAL_DISPERSION) / _LOG_DISPERSION_SD) ** 2 / 2
    chances = np.exp(logs - logs.max())
    return chances / chances.sum()


def _size_of_one(y: np.ndarray, mean: np.ndarray) -> float:
    """The size s of one amount at which the expected zeros, sum exp(-mean / s), are those seen.

    With no zeros, s is at most about an eighth of sum (y - mean)^2 / sum mean. It is rounded up to
    a power of two, so that like tables share their compiled code.
    """
    sizes = 2.0 ** (np.round(np.log2(mean.mean())) + np.arange(-14, 20))
    zeros = np.array([np.exp(-mean / size).sum() for size in sizes])
    best = np.searchsorted(zeros, np.sum(y == 0) + 0.5)
    if y.all():
        best = min(best, np.searchsorted(sizes, np.sum((y - mean) ** 2) / mean.sum() / 8))
    return float(sizes[min(best, len(sizes) - 1)])

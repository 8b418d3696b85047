"""Bayesian linear models: the baseline that the networks have to beat, and a member of its own."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from tercet.likelihoods import Outputs
from tercet.rows import Rows
from tercet.storage.fields import Fields, within
from tercet.terms.member import MAX_DRAWS, Draws, with_known

_VAGUE = 2e-6  # twice the shape and twice the rate of each precision's Gamma prior
_MOST_UPDATES, _SETTLED = 300, 1e-3
_RESOLUTION = 1e-13  # a smaller share of the largest eigenvalue is rounding error
_LOG_PENALTIES = np.linspace(-30, 12, 169)  # from where rounding begins to where no slope is left


@dataclass(frozen=True, kw_only=True)
class LinearBaseline:
    """The Gaussian posterior of the slopes, and the noise variance."""

    slopes: np.ndarray
    covariance: np.ndarray
    intercept: float
    noise: float

    @classmethod
    def fit(cls, inputs: np.ndarray, y: np.ndarray, weight: np.ndarray, floor: float) -> Self:
        """Both precisions maximise the evidence, by MacKay's (1992) updates.

        With l_j the eigenvalues of X'WX, the rows determine g = sum_j l_j / (l_j + prior / noise)
        of the slopes b, and then prior <- g / |b|^2 and noise <- (n - g) / |y - X b|^2.

        This equals scikit-learn's `BayesianRidge`, whose SVD of all the rows is far slower.
        """
        centre, level = np.average(inputs, 0, weight), np.average(y, 0, weight)
        root, count = np.sqrt(weight), weight.sum()
        inputs, y = (inputs - centre) * root[:, None], (y - level) * root
        values, axes = np.linalg.eigh(inputs.T @ inputs)
        values, pull = np.maximum(values, 0), axes.T @ (inputs.T @ y)
        pull[values <= _RESOLUTION * values.max()] = 0

        def slopes_at(ratio: float) -> np.ndarray:
            return axes @ (pull / (values + ratio))

        prior, precision = 1.0, 1 / (y @ y / count + np.finfo(float).eps)
        before = np.full(len(values), np.inf)
        for _ in range(_MOST_UPDATES):
            slopes = slopes_at(prior / precision)
            determined = np.sum(values / (values + prior / precision))
            error = np.sum((y - inputs @ slopes) ** 2)
            prior = (determined + _VAGUE) / (slopes @ slopes + _VAGUE)
            precision = (count - determined + _VAGUE) / (error + _VAGUE)
            if abs(slopes - before).sum() < _SETTLED:
                break
            before = slopes
        slopes = slopes_at(prior / precision)
        return cls(
            slopes=slopes,
            covariance=axes / (precision * values + prior) @ axes.T,
            intercept=float(level - centre @ slopes),
            # The intercept's own doubt adds one part in n to the noise.
            noise=max(float((1 + 1 / count) / precision), floor),
        )

    def mean(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.slopes + self.intercept

    def variance(self, inputs: np.ndarray) -> np.ndarray:
        """noise + x' covariance x."""
        return self.noise + np.einsum("ij,ij->i", inputs @ self.covariance, inputs)


@dataclass(frozen=True, kw_only=True)
class LineMember:
    """Exact draws of a straight line with constant noise.

    Where the inputs give the target exactly, it has all of float64's digits, as no sampler has.

    Attributes:
        slopes: `(draws, inputs)`.
        intercepts, noise: `(draws, 1)`. The noise is a variance.
    """

    kind: ClassVar[str] = "line"

    view: int
    slopes: np.ndarray
    intercepts: np.ndarray
    noise: np.ndarray

    @classmethod
    def fit(
        cls,
        rows: Rows,
        floor: float,
        temperature: float,
        view: int,
        draws: int,
        generator: np.random.Generator,
    ) -> Self:
        """From `rows`, whose inputs are the view's and whose `y` is on the networks' scale.

        The slopes are N(0, noise / penalty). The intercept, log noise and log penalty are flat.
        With l_j the eigenvalues of X'WX for centred X, and S the penalised sum of squares,

            p(penalty | rows) is proportional to S^-(n - 1)/2 prod_j (1 + l_j / penalty)^-1/2,

        and given it, S / noise is chi-squared with n - 1 degrees (Gelman et al., 2013, ch. 14).
        The temperature widens only the line, about the same noise.
        """
        centre, level = np.average(rows.inputs, 0, rows.weight), np.average(rows.y, 0, rows.weight)
        root, count = np.sqrt(rows.weight), rows.weight.sum()
        x, y = (rows.inputs - centre) * root[:, None], (rows.y - level) * root
        left, singular, axes = np.linalg.svd(x, full_matrices=False)
        values, along, degrees = singular**2, left.T @ y, max(count - 1, 1)
        penalties = np.exp(_LOG_PENALTIES)[:, None]
        shrunk = penalties / (values + penalties)
        squares = np.sum((y - left @ along) ** 2) + shrunk @ along**2 + degrees * floor
        log_evidence = (np.log(shrunk).sum(axis=1) - degrees * np.log(squares)) / 2
        chances = np.exp(log_evidence - log_evidence.max())

        chosen = generator.choice(len(chances), draws, p=chances / chances.sum())
        noise = (squares[chosen] / generator.chisquare(degrees, draws))[:, None]
        precision, doubt = values + penalties[chosen], noise / temperature
        slopes = generator.normal(singular * along / precision, np.sqrt(doubt / precision)) @ axes
        intercepts = generator.normal(level - slopes @ centre[:, None], np.sqrt(doubt / count))
        if len(axes) < len(centre):  # with fewer rows than inputs, other directions keep the prior
            unseen = generator.normal(0, np.sqrt(doubt / penalties[chosen]), slopes.shape)
            unseen -= unseen @ axes.T @ axes
            slopes, intercepts = slopes + unseen, intercepts - unseen @ centre[:, None]
        return cls(view=view, slopes=slopes, intercepts=intercepts, noise=noise)

    @property
    def num_draws(self) -> int:
        return len(self.slopes)

    def select(self, draws: np.ndarray) -> Self:
        return replace(self, **{name: array[draws] for name, array in self.write().items()})

    def draws(self, rows: Rows) -> Draws:
        mean = self.slopes @ rows.inputs.T + self.intercepts
        return Draws(with_known(Outputs(mean, np.broadcast_to(self.noise, mean.shape)), rows))

    def write(self) -> dict[str, Any]:
        return {"slopes": self.slopes, "intercepts": self.intercepts, "noise": self.noise}

    @classmethod
    def read(cls, fields: Fields, view: int, inputs: int, groups: int, curves: int) -> Self:
        if groups or curves:
            raise ValueError("a line has no effects for groups, and no monotone curves")
        slopes = fields.array("slopes", (None, inputs))
        column = within("draws", len(slopes), MAX_DRAWS), 1
        intercepts, noise = (fields.array(name, column) for name in ("intercepts", "noise"))
        return cls(view=view, slopes=slopes, intercepts=intercepts, noise=noise)

"""Scores of a predictive over a whole split. They run in NumPy float64, and compile nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.errors import TercetError, require_count, require_level
from tercet.predictive import Predictive, require_same_shape
from tercet.predictive.numerics import Array
from tercet.predictive.observation import sides_of
from tercet.predictive.scores import covered, log_scores, pit_range

_DEFAULT_SAMPLE_COUNT = 100


@dataclass(frozen=True)
class Metric:
    """A named `function(predictive, targets)` that returns one value per target, or one in all."""

    name: str
    function: Callable[[Predictive, Array], Any]

    def __call__(self, predictive: Predictive, targets: Array) -> Any:
        return self.function(predictive, targets)


@dataclass(frozen=True)
class NegativeLogLikelihood:
    """The exact negative log density; for a censored target, that of its half line."""

    name: str = "nll"

    def __call__(self, predictive: Predictive, targets: Array) -> Array:
        return -predictive.log_prob(targets)

    def of_censored(self, predictive: Predictive, limits: Array, side: Array) -> Array:
        return -log_scores(predictive, limits, side)


@dataclass(frozen=True)
class RootMeanSquaredError:
    """The error of the predictive mean."""

    name: str = "rmse"

    def __call__(self, predictive: Predictive, targets: Array) -> Array:
        require_same_shape(np.shape(targets), predictive.shape, "the distribution")
        return (predictive.mean() - targets) ** 2

    def finish(self, average: float) -> float:
        return average**0.5


@dataclass(frozen=True)
class IntervalCoverage:
    """The share of targets inside the central interval of probability `level`."""

    level: float = 0.95
    name: str = "coverage"

    def __post_init__(self) -> None:
        require_level("level", self.level)

    def __call__(self, predictive: Predictive, targets: Array) -> Array:
        return covered(*pit_range(predictive, targets), self.level)


@dataclass(frozen=True)
class ClosedFormContinuousRankedProbabilityScore:
    """The exact CRPS. Its cost grows with the square of the number of draws."""

    name: str = "closed_form_crps"

    def __call__(self, predictive: Predictive, targets: Array) -> Array:
        return predictive.crps(targets)


@dataclass(frozen=True)
class SampleContinuousRankedProbabilityScore:
    """An unbiased estimate of the CRPS from sorted predictive samples; it needs no grid."""

    name: str = "sample_crps"

    def __call__(
        self, predictive: Predictive, targets: Array, count: int = _DEFAULT_SAMPLE_COUNT
    ) -> Array:
        require_same_shape(np.shape(targets), predictive.shape, "the distribution")
        # The same seed each epoch: changes in the score are then changes in the predictive.
        errors = np.sort(predictive.to_numpy().sample(0, (count,)) - np.asarray(targets), axis=0)
        ranks = 2 * np.arange(count) - count + 1
        return np.abs(errors).mean(axis=0) - np.tensordot(ranks, errors, 1) / (count * (count - 1))


@dataclass(frozen=True)
class PosteriorPredictivePredictor:
    """Score the predictive itself."""

    def __call__(self, predictive: Predictive) -> Predictive:
        return predictive


@dataclass(frozen=True)
class GaussianPredictor:
    """Score one Gaussian per target: for a mixture, the moment-matched one."""

    def __call__(self, predictive: Predictive) -> Predictive:
        return predictive.moment_matched()


@dataclass(frozen=True)
class MetricSuite:
    """The metrics of each epoch. A plain function counts as a `Metric` of its own name.

    >>> from tercet.predictive import Gaussian
    >>> MetricSuite((RootMeanSquaredError(),)).evaluate(Gaussian(np.zeros(2), 1.0), [3.0, -3.0])
    {'rmse': 3.0}
    """

    epoch: Sequence[Any] = ()
    predictor: Callable[[Predictive], Predictive] | None = None
    predictive_sample_count: int | None = None

    def __post_init__(self) -> None:
        if self.predictive_sample_count is not None:
            require_count("predictive_sample_count", self.predictive_sample_count, least=2)
        if len(set(self.names)) < len(self.names) or "loss" in self.names:
            raise TercetError(
                f"each metric needs a name of its own, other than 'loss'; got {self.names}. "
                "Set one with name="
            )

    @property
    def names(self) -> list[str]:
        return [getattr(metric, "name", None) or metric.__name__ for metric in self.epoch]

    def evaluate(
        self, predictive: Predictive, targets: Any, weight: Any = None, censored: Any = None
    ) -> dict[str, float]:
        """Score all rows at once. `weight` and `censored` have the targets' shape.

        Only a metric with `of_censored` can score a censored target; the others skip those, and
        are NaN if none is left.
        """
        predictive, targets = predictive.to_numpy(), np.asarray(targets, dtype=np.float64)
        require_same_shape(targets.shape, predictive.shape, "the model")
        if self.predictor is not None:
            predictive = self.predictor(predictive)
        weight = np.ones(targets.shape) if weight is None else np.asarray(weight, np.float64)
        censored = None if censored is None else sides_of(censored, targets.shape)
        return {
            name: self._score(name, metric, predictive, targets, weight, censored)
            for name, metric in zip(self.names, self.epoch, strict=True)
        }

    def _score(
        self, name: str, metric: Any, dist: Predictive, targets: Array, weight: Array, censored: Any
    ) -> float:
        if isinstance(metric, SampleContinuousRankedProbabilityScore):
            values = metric(dist, targets, self.predictive_sample_count or _DEFAULT_SAMPLE_COUNT)
        else:
            values = np.asarray(metric(dist, targets), dtype=np.float64)
        if censored is not None and hasattr(metric, "of_censored"):
            values = metric.of_censored(dist, targets, censored)
        elif censored is not None:
            weight = np.where(censored, 0, weight)
        if not weight.any():
            return np.nan
        if values.ndim == 0 and np.ptp(weight) == 0:
            return float(values)
        if values.shape != targets.shape:
            raise TercetError(
                f"metric {name!r} returned shape {values.shape}; return one value per target, "
                f"{targets.shape}, so that rows can be weighted"
            )
        average = float(np.average(values[weight > 0], weights=weight[weight > 0]))
        return metric.finish(average) if hasattr(metric, "finish") else average

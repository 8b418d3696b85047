"""`StagedRegressor`: the three stages as a scikit-learn estimator."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted

from tercet.errors import require_level, require_positive
from tercet.predictive import Predictive
from tercet.tabular.arguments import as_table, read_labelled
from tercet.tabular.encoding import Encoded, TableEncoder
from tercet.tabular.model.diagnostics import Diagnostics
from tercet.tabular.model.file import ModelFile, read_model, write_model
from tercet.tabular.model.fitted import Fitted, summary_columns
from tercet.tabular.settings import Settings


class StagedRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Regression with a predictive distribution that tells noise from the model's own doubt.

    Several kinds of network each go through the mean, variance and posterior stages, and are
    weighted by how well they predict training rows that they did not learn from. The table needs
    no scaling or encoding.

    Args:
        effort: `"quick"`, `"standard"` or `"thorough"`: how many members run, and for how long.
        method: `"auto"` is `"mclmc"` on small tables and `"sghmc"` on large ones. The others are
            `"psgld"`, `"bbb"`, `"laplace"`, `"dropout"`, and `"none"`, which stops after the
            variance stage and so has no epistemic part.
        noise: `"averaged"` infers the noise network too; `"fixed"` holds it as trained.
        temperature: The power of the likelihood. Below 1 the posterior widens.
        target_scale: `"log"` for positive, skewed targets. Results stay in the target's units.
        random_state: The same integer gives the same model.
        n_jobs: Members to train at once, through joblib; -1 for one on each core.
        verbose: Whether to show a progress bar; `"auto"` does on a terminal.

    Attributes:
        diagnostics_: Convergence and fit; print it for a summary.
        importances_: For each column in use, how far the mean moves as the column runs through
            its values, in sds of the target.
        metadata_: A dictionary of your own JSON values, which is saved with the model.

    >>> X = np.linspace(0, 1, 100)[:, None]
    >>> y = 3 * X[:, 0] + np.random.default_rng(0).normal(0, 0.1, 100)
    >>> [[lower, upper]] = StagedRegressor(effort="quick").fit(X, y).predict_interval([[0.5]])
    >>> bool(1.25 < lower < 1.4 and 1.6 < upper < 1.75)
    True
    """

    def __init__(
        self,
        effort: str = "standard",
        method: str = "auto",
        noise: str = "averaged",
        temperature: float = 1.0,
        target_scale: str = "linear",
        random_state: Any = 0,
        n_jobs: int | None = -1,
        verbose: bool | str = "auto",
    ) -> None:
        self.effort = effort
        self.method = method
        self.noise = noise
        self.temperature = temperature
        self.target_scale = target_scale
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, censored: Any = None) -> Self:
        """Learn from a table. A fit that fails leaves the estimator as it was.

        Args:
            X: An array, or a pandas or polars DataFrame, shaped `(n, columns)`.
            y: Shape `(n,)`, or `(n, k)` for k targets, each of which gets its own members.
            sample_weight: Shape `(n,)`. A weight of 2 counts a row twice.
            censored: Shape `(n,)` or that of `y`. True where `y` is only a lower bound.
        """
        [fitted] = self._learn(X, y, sample_weight, censored, [self.temperature])
        return self._adopt(fitted, {})

    def fit_temperatures(
        self,
        X: Any,
        y: Any,
        temperatures: Sequence[float],
        sample_weight: Any = None,
        censored: Any = None,
    ) -> list[Self]:
        """A fitted copy for each temperature. The mean and variance stages run only once."""
        results = self._learn(X, y, sample_weight, censored, temperatures)
        return [
            clone(self).set_params(temperature=temperature)._adopt(fitted, {})
            for temperature, fitted in zip(temperatures, results, strict=True)
        ]

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean, shaped like `y`; with `return_std`, the total sd as well."""

        def summary(rows: Encoded) -> np.ndarray:
            dist = self._distribution(rows)
            return np.stack([dist.mean(), dist.variance() ** 0.5], axis=-1)

        mean, sd = np.moveaxis(np.concatenate(self._by_block(X, summary)), -1, 0).copy()
        return (mean, sd) if return_std else mean

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Exact central intervals, shaped `(n, 2)`, or `(n, k, 2)` for k targets."""
        require_level("level", level)
        parts = self._by_block(X, lambda rows: self._distribution(rows).interval(level))
        return np.concatenate(parts)

    def predict_distribution(self, X: Any) -> Predictive:
        """The whole predictive, in float64. It holds two numbers for each draw and row."""
        return self._fitted.distribution(*self._by_block(X, self._fitted.moments))

    def baseline_distribution(self, X: Any) -> Predictive:
        """The predictive of a Bayesian linear model of the same rows, to compare scores with."""
        return self._fitted.distribution(*self._by_block(X, self._fitted.baseline_moments))

    def predict_table(self, X: Any, level: float = 0.9) -> pd.DataFrame:
        """`mean`, `sd`, `aleatoric_sd`, `epistemic_sd`, `lower`, `upper` and `extrapolating`.

        With several targets, each has the first six under its name, as in `price_mean`.
        """
        require_level("level", level)
        columns = partial(summary_columns, level=level)
        table = self._fitted.tabulate(as_table(X), columns, self.n_jobs)
        return table.set_axis(X.index) if isinstance(X, pd.DataFrame) else table

    def extrapolating(self, X: Any) -> np.ndarray:
        """True for rows whose doubt is far beyond the training rows', or with an unseen cell."""
        flags = self._fitted.tabulate(as_table(X), lambda _: {}, self.n_jobs)
        return flags["extrapolating"].to_numpy(copy=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, all at once or not at all. `tercet.load` reads it."""
        fitted, parameters = self._fitted, self.get_params()
        if not isinstance(self.random_state, Integral):
            parameters["random_state"] = None
        write_model(Path(path), ModelFile(parameters, self.metadata_, fitted))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _learn(
        self, X: Any, y: Any, sample_weight: Any, censored: Any, temperatures: Sequence[float]
    ) -> list[Fitted]:
        from tercet.tabular.fitting.target import TargetFit  # predicting starts sooner without

        settings = Settings.of(self)
        for temperature in temperatures:
            require_positive("temperature", temperature)
        data = read_labelled(X, y, sample_weight, censored, settings.log)
        encoder = TableEncoder.fit(data.X)
        values = encoder.transform(data.X).values
        by_target = [
            TargetFit(encoder, values, data, column, settings).run(temperatures)
            for column in range(len(data.names))
        ]
        return [
            Fitted(
                encoder,
                [ensemble for ensemble, _ in results],
                Diagnostics([assessment for _, assessment in results], encoder.notes),
                data.flat,
            )
            for results in zip(*by_target, strict=True)
        ]

    def _adopt(self, fitted: Fitted, metadata: dict[str, Any]) -> Self:
        encoder = fitted.encoder
        self.fitted_, self.metadata_ = fitted, metadata
        self.encoder_, self.diagnostics_ = encoder, fitted.diagnostics
        self.target_names_ = fitted.targets
        effects = np.mean([each.beyond.effects for each in fitted.ensembles], axis=0)
        self.importances_ = pd.Series(effects, [column.name for column in encoder.columns])
        self.n_features_in_ = len(encoder.input_names)
        if encoder.named:
            self.feature_names_in_ = np.array(encoder.input_names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    @property
    def _fitted(self) -> Fitted:
        check_is_fitted(self)
        return self.fitted_

    def _by_block(self, X: Any, compute: Callable[[Encoded], Any]) -> list[Any]:
        return self._fitted.by_block(as_table(X), compute, self.n_jobs)

    def _distribution(self, rows: Encoded) -> Predictive:
        return self.fitted_.distribution(self.fitted_.moments(rows))


def load(path: str | os.PathLike[str]) -> StagedRegressor:
    """Read a model written by `StagedRegressor.save`. Nothing in the file is run as code."""
    content = read_model(Path(path))
    return (
        StagedRegressor().set_params(**content.parameters)._adopt(content.fitted, content.metadata)
    )

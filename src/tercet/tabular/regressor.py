"""`StagedRegressor`: the three stages as a scikit-learn estimator."""

import copy
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted

from tercet.ensemble.conformal import Conformal, interval_of, require_unseen
from tercet.ensemble.protocol import Dependence, Outline
from tercet.errors import (
    TercetError,
    needing_full_install,
    require_count,
    require_level,
    require_positive,
)
from tercet.predictive import Predictive
from tercet.predictive.observation import read_sides
from tercet.rows import Rows
from tercet.tabular.arguments import (
    as_table,
    check_groups,
    labels_of,
    read_labelled,
    read_outcomes,
    read_y_sd,
    require_compatible,
    require_learnable,
)
from tercet.tabular.model.file import ModelFile, read_model, write_model
from tercet.tabular.model.fitted import Fitted, Results, summary_columns
from tercet.tabular.model.totals import caveats, predict_total
from tercet.tabular.settings import Settings
from tercet.training.collecting import collecting_seldom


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
        target_scale: `"auto"` tries the plain scale and the likeliest warp. `"linear"` and
            `"log"` force one. Results stay in the target's units.
        random_state: The same integer gives the same model.
        n_jobs: Members to train at once, through joblib; -1 for one on each core.
        verbose: Whether to show a progress bar; `"auto"` does on a terminal.
        bounds: `(low, high)`, either of which may be None, or None for no bounds. `"auto"`
            believes those that the rows show.
        resolution: The step to which the target is recorded: 1 for counts, 0 for none.
        outliers: `"auto"` sets a far target aside only if it looks like a slipped decimal point or
            a code such as -999. `"keep"` sets none aside. `"drop"` sets aside every far target
            that is not censored, heavy or accounted for by an input.
        exposure: A column of `X`, such as a policy's years, to which the mean is proportional.
        monotone: `{column: 1}` if the target can only rise with it, and -1 if it can only fall.
            For a column of labels, list them by rising target.
        prior_mean: A column of `X` with a formula's or a simulator's value, to be corrected.
        time: The column by which rows follow each other: dates, or numbers such as a year or a
            cycle. `"auto"` takes a column of dates if there is one, and None takes none.
        holidays: A country's code such as `"US"`, a part of one such as `"US-CA"`, or dates.

    Attributes:
        diagnostics_: Convergence and fit; print it for a summary.
        importances_: For each column in use, how far the mean moves as the column runs through
            its values, in sds of the target.
        update_: In a model that `update` returned: what it took in, and whether a refit is due.
        metadata_: A dictionary of your own JSON values, which is saved with the model.

    >>> X = np.linspace(0, 1, 100)[:, None]
    >>> y = 3 * X[:, 0] + np.random.default_rng(0).normal(0, 0.1, 100)
    >>> [[lower, upper]] = StagedRegressor(effort="quick").fit(X, y).predict_interval([[0.5]])
    >>> bool(1.25 < lower < 1.4 and 1.6 < upper < 1.75)
    True
    """

    __metadata_request__fit: ClassVar = {"groups": True}  # so that a search routes them here

    def __init__(
        self,
        effort: str = "standard",
        method: str = "auto",
        noise: str = "averaged",
        temperature: float = 1.0,
        target_scale: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = -1,
        verbose: bool | str = "auto",
        bounds: Any = "auto",
        resolution: float | str = "auto",
        outliers: str = "auto",
        exposure: str | int | None = None,
        monotone: Mapping[Any, Any] | None = None,
        prior_mean: str | int | None = None,
        time: str | int | None = "auto",
        holidays: Any = None,
    ) -> None:
        self.effort = effort
        self.method = method
        self.noise = noise
        self.temperature = temperature
        self.target_scale = target_scale
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.bounds = bounds
        self.resolution = resolution
        self.outliers = outliers
        self.exposure = exposure
        self.monotone = monotone
        self.prior_mean = prior_mean
        self.time = time
        self.holidays = holidays

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        censored: Any = None,
        groups: Any = None,
        y_sd: Any = None,
    ) -> Self:
        """Learn from a table. A fit that fails leaves the estimator as it was.

        Args:
            X: An array, a sparse matrix, or a pandas or polars DataFrame, shaped `(n, columns)`.
                Here and in every method it may also be a dict of columns, or a dict for each row.
            y: Shape `(n,)`, or `(n, k)` for k targets, each of which gets its own members.
                A target may have gaps, and learns from all the rows that have it.
            sample_weight: Shape `(n,)`: how much each row matters beside the others. Scaling all
                of them changes nothing.
            censored: Shape `(n,)` or that of `y`. True or `"above"` where the truth is at least
                `y`, `"below"` where it is at most `y`, and otherwise False or `""`.
            groups: The name of the column of `X` that says which group each row belongs to, or
                the rows' labels, shaped `(n,)`.
            y_sd: The sd of each reading's known error: one number, `(n,)` or the shape of `y`. A
                cell of `y` such as `168 ± 5` says the same. Predictions leave this error out.
        """
        [fitted] = self._learn(X, y, sample_weight, censored, groups, y_sd, [self.temperature])
        # A search gives a scorer only X and y, and the scorer should know what it then lacks.
        self.censored_apart_ = censored is not None and bool(read_sides(censored).any())
        return self._adopt(fitted, {})

    def fit_temperatures(
        self,
        X: Any,
        y: Any,
        temperatures: Sequence[float],
        sample_weight: Any = None,
        censored: Any = None,
        groups: Any = None,
        y_sd: Any = None,
    ) -> list[Self]:
        """A fitted copy for each temperature. They share their pilot runs."""
        results = self._learn(X, y, sample_weight, censored, groups, y_sd, temperatures)
        return [
            clone(self).set_params(temperature=temperature)._adopt(fitted, {})
            for temperature, fitted in zip(temperatures, results, strict=True)
        ]

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean, shaped like `y`; with `return_std`, the total sd as well."""

        def moments(dist: Predictive) -> dict[str, Any]:
            parts = dist.moment_matched()
            return {"mean": parts.mean(), "sd": parts.variance() ** 0.5}

        found = self._results(X, moments)
        return (found["mean"], found["sd"]) if return_std else found["mean"]

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Central intervals, shaped `(n, 2)`, or `(n, k, 2)` for k targets."""
        require_level("level", level)
        conformal = self._fitted.conformal
        return self._results(X, lambda dist: {"ends": interval_of(dist, level, conformal)})["ends"]

    def predict_distribution(
        self, X: Any, draws: int | None = None, y_sd: Any = None
    ) -> Predictive:
        """The whole predictive, in float64. It holds a few numbers for each draw and row.

        Args:
            draws: Use at most so many, the same ones in every call. That is quicker and rougher.
            y_sd: Predict readings that have these known errors, and not the values without them.
                A target that was fitted without `y_sd` has all its error in its noise already.
        """
        fitted, X = self._fitted, as_table(X)
        y_sd = None if y_sd is None else read_y_sd(y_sd, (len(X), len(fitted.targets)))
        if draws is not None:
            require_count("draws", draws)
            fitted = fitted.thinned(draws)
        return fitted.distribution(X, self.n_jobs, None if y_sd is None else np.nan_to_num(y_sd))

    def baseline_distribution(self, X: Any) -> Predictive:
        """The predictive of a Bayesian linear model of the same rows, to compare scores with."""
        return self._fitted.baseline_distribution(as_table(X), self.n_jobs)

    def predict_table(self, X: Any, level: float = 0.9) -> pd.DataFrame:
        """`mean`, `sd`, `aleatoric_sd`, `epistemic_sd`, `lower`, `upper` and `extrapolating`.

        With several targets, each has the first six under its name, as in `price_mean`.
        """
        require_level("level", level)
        fitted, X = self._fitted, as_table(X)
        index = X.index if isinstance(X, pd.DataFrame) else None
        columns = partial(summary_columns, level=level, conformal=fitted.conformal)
        return fitted.tabulate(X, columns, self.n_jobs, index)

    def predict_total(self, X: Any, by: Any = None, level: float = 0.9) -> pd.DataFrame:
        """`mean`, `sd`, `lower` and `upper` of the sum of the rows' targets.

        Rows share the model's doubt, and a group's rows its effect, so this is wider than a sum of
        independent rows. `rows` and `extrapolating` count the rows in each total. A warning
        names any training rows that were set aside, since no total allows for them.

        Args:
            by: A column of `X`. Each of its values gets a total, in order of appearance.
        """
        require_level("level", level)
        for caveat in caveats(self._fitted):
            warnings.warn(caveat, stacklevel=2)
        return predict_total(self._fitted, [as_table(X)], by, level)

    def extrapolating(self, X: Any) -> np.ndarray:
        """True for rows whose doubt is far beyond the training rows', or with an unseen cell."""
        return self._fitted.results(as_table(X), lambda _: {}, self.n_jobs)[1]

    def ahead(self, periods: int) -> pd.DataFrame:
        """The rows to predict for every series' next periods, if the model needs no other input."""
        require_count("periods", periods)
        return self._fitted.ahead(periods)

    def update(
        self, X: Any, y: Any, sample_weight: Any = None, censored: Any = None, y_sd: Any = None
    ) -> Self:
        """A copy that has seen these later rows, with no refit. Print its `update_`.

        Each series' level moves, and a new group learns its own effect. A row that the model has
        seen, or that is not later than the last of its series, is passed over.
        """
        from tercet.tabular.model.updating import updated

        fitted, update = updated(self._fitted, self._test_rows(X, y, sample_weight, censored, y_sd))
        model = clone(self)._adopt(fitted, copy.deepcopy(self.metadata_))
        model.update_ = update
        return model

    def conformalize(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """A copy whose intervals carry the split-conformal guarantee, at any level.

        If these rows were not trained on and are exchangeable with a new one, its interval holds
        its target with at least the stated probability. Distributions stay as they are. The target
        is the reading as recorded, so these intervals also hold any known error of measurement.

        Args:
            groups: As in `fit`. The guarantee is then for a row of a new group.
        """
        rows = self._test_rows(X, y)
        if (limits := rows.side.any(axis=1)).any():
            row = rows.label[limits.argmax()]
            raise TercetError(f"the guarantee needs the targets themselves; row {row} is censored")
        require_unseen(self.training_share(X, y))
        dist = self.predict_distribution(rows.inputs)
        conformal = Conformal.of(dist, rows.y.reshape(dist.shape), labels_of(groups, rows.inputs))
        fitted = replace(self._fitted, conformal=conformal)
        return clone(self)._adopt(fitted, copy.deepcopy(self.metadata_))

    def training_share(self, X: Any, y: Any) -> float:
        """An estimate of the share of these rows that the model was trained on.

        It is 0 unless that is beyond chance, and for a model that keeps no fingerprints.
        """
        fitted, rows = self._fitted, self._test_rows(X, y)
        if fitted.fingerprints is None:
            return 0.0
        values = np.concatenate([block.inputs for block in fitted.blocks(rows.inputs)])
        return fitted.fingerprints.training_share(values, rows.y)

    def outline(self) -> Outline:
        """What checks, decisions and reports need to know of the fit."""
        fitted = self._fitted
        return Outline(
            targets=fitted.targets,
            units=fitted.units,
            inputs=fitted.input_names,
            conformal=fitted.conformal,
            past_results=fitted.past_results,
            regularities=fitted.regularities,
            encoder=fitted.encoder,
            groups=fitted.groups,
            time=fitted.time_name,
            series=fitted.chronology.series if fitted.chronology else (),
            importances=self.importances_,
            baseline=self.baseline_distribution,
            assumptions=[each.assumption.sentence for each in fitted.ensembles],
            diagnostics=fitted.diagnostics.without_rows(),
        )

    def find_dependence(self, rows: Rows, groups: Any = None) -> Dependence:
        """For checks that fit again: the groups, copies and dates that a fit would find."""
        from tercet.tabular.detecting.dependence import find_dependence

        settings = Settings.of(self)
        require_learnable(rows, settings.target_scale == "log")
        require_compatible(rows, settings)
        rows = replace(rows, inputs=as_table(rows.inputs))
        return find_dependence(rows, groups, settings.roles, settings.time, settings.seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, all at once or not at all. `tercet.load` reads it."""
        fitted, parameters = self._fitted, self.get_params()
        if not isinstance(self.random_state, Integral):
            parameters["random_state"] = None
        if not isinstance(self.holidays, str | None):
            parameters["holidays"] = list(map(str, self.holidays))
        write_model(Path(path), ModelFile(parameters, self.metadata_, fitted))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @needing_full_install()
    @collecting_seldom()
    def _learn(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        censored: Any,
        groups: Any,
        y_sd: Any,
        temperatures: Sequence[float],
    ) -> list[Fitted]:
        from tercet.tabular.fitting.table import fit_table  # it brings in JAX; predicting does not

        settings = Settings.of(self)
        for temperature in temperatures:
            require_positive("temperature", temperature)
        check_groups(groups, len(X := as_table(X)))
        data = read_labelled(X, y, sample_weight, censored, settings.target_scale == "log", y_sd)
        require_compatible(data, settings)
        return fit_table(data, groups, settings, temperatures, unused=len(X) - len(data))

    def _adopt(self, fitted: Fitted, metadata: dict[str, Any]) -> Self:
        encoder = fitted.encoder
        self.fitted_, self.metadata_ = fitted, metadata
        self.encoder_, self.diagnostics_ = encoder, fitted.diagnostics
        self.target_names_ = fitted.targets
        effects = np.mean([each.importances for each in fitted.ensembles], axis=0)
        self.importances_ = pd.Series(effects, [column.name for column in encoder.columns])
        names = fitted.input_names
        self.n_features_in_ = len(names)
        if encoder.named:
            self.feature_names_in_ = np.array(names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    @property
    def _fitted(self) -> Fitted:
        if not hasattr(self, "fitted_"):  # the check itself is slow beside one row's prediction
            check_is_fitted(self)
        return self.fitted_

    def _results(self, X: Any, results: Results) -> dict[str, np.ndarray]:
        return self._fitted.results(as_table(X), results, self.n_jobs)[0]

    def _test_rows(
        self, X: Any, y: Any, weight: Any = None, censored: Any = None, y_sd: Any = None
    ) -> Rows:
        """With the targets in the model's order."""
        X = as_table(X)
        label = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(X))
        names, units = self._fitted.targets, self._fitted.units
        return replace(read_outcomes(y, weight, censored, label, names, y_sd, units), inputs=X)


def load(path: str | os.PathLike[str]) -> StagedRegressor:
    """Read a model written by `StagedRegressor.save`. Nothing in the file is run as code."""
    content = read_model(Path(path))
    parameters = {k: tuple(v) if isinstance(v, list) else v for k, v in content.parameters.items()}
    return StagedRegressor().set_params(**parameters)._adopt(content.fitted, content.metadata)

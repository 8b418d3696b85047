"""Judge an estimator on one table, where each row is predicted by a fit that did not see it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from tercet.checks import impossible, observations
from tercet.checks.display import figure
from tercet.checks.evaluation import INFINITE_NLL
from tercet.checks.folds import Splitter
from tercet.checks.labelled import LabelledRows, some_of
from tercet.checks.predicted import Predicted
from tercet.errors import TercetError, require_count, require_level
from tercet.files.names import quote
from tercet.predictive import Predictive
from tercet.predictive.scores import average_scores, row_scores
from tercet.tabular.settings import Settings

if TYPE_CHECKING:
    from tercet.report import Report
    from tercet.tabular.regressor import StagedRegressor


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CrossValidation:
    """The result of `cross_validate`.

    Attributes:
        table: for each `fold`, its `training_rows` and the scores of `evaluate`.
        scores: the same scores, over all the folds' rows.
        fold: the fold that held out each of `rows`.
        description: how the folds were made, in a sentence.
        caveats: what these folds cannot show.
        model: the last fold's fit.
    """

    table: pd.DataFrame
    scores: dict[str, float]
    fold: np.ndarray
    description: str
    caveats: list[str]
    model: "StagedRegressor"
    level: float
    predicted: Predicted

    @property
    def distribution(self) -> Predictive:
        """The out-of-fold predictive of each of `rows`."""
        return self.predicted.dist

    @property
    def rows(self) -> np.ndarray:
        """The positions in `X` of the rows that were scored, in order."""
        return self.predicted.rows.positions

    def report(self, *, max_rows: int = 5000) -> "Report":
        """The page of `make_report`, on the out-of-fold predictions."""
        from tercet.report.page import report_on_folds

        return report_on_folds(self, max_rows)

    def __repr__(self) -> str:
        whole = pd.DataFrame([{"fold": "all", "training_rows": ""} | self.scores])
        table = pd.concat([self.table, whole]).to_string(index=False, float_format=figure)
        return "\n".join([self.description, table, *self.caveats])


def cross_validate(
    model: "StagedRegressor",
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    time: Any = None,
    folds: int = 5,
    sample_weight: Any = None,
    censored: Any = None,
    level: float = 0.9,
    max_rows: int = 20_000,
) -> CrossValidation:
    """Fit a copy of `model` for each fold, and score it on the rows that the fold holds out.

    Rows are dealt at random, by the model's `random_state`, and copies of a row stay in one fold.

    Args:
        groups: the column of `X` that names each row's unit, as in `fit`. Whole units are held
            out, also where `fit` finds such a column by itself.
        time: a column of `X` with dates or numbers. The later half of its values is cut into
            stretches, and each is predicted from all before it. Any `groups` then go only to `fit`.
        folds: fewer are made if there are fewer units or times.
        sample_weight, censored: as in `fit`.
        level: of the intervals that are scored.
        max_rows: at most so many rows are scored, chosen at random, since each keeps its draws.
    """
    observations.require_estimator(model)
    require_count("folds", folds, least=2)
    require_count("max_rows", max_rows)
    require_level("level", level)
    given = LabelledRows.to_fit(X, y, sample_weight, censored, model.target_scale == "log")
    splitter = Splitter.of(given, groups, time)
    rows, clusters = splitter.rows, splitter.clusters
    made = splitter.folds(folds, np.random.default_rng(Settings.of(model).seed))
    held_out = np.sort(np.concatenate([fold.held_out for fold in made]))
    scored = held_out[some_of(len(held_out), max_rows)]

    parts, sizes, numbers = [], [], np.empty(len(rows), int)
    for fold in made:
        if not len(own := np.intersect1d(fold.held_out, scored)):
            continue
        try:
            fit = clone(model).fit(**rows.take(fold.training).fit_arguments(), groups=groups)
            parts.append(Predicted.of(fit, rows.take(own), clusters[own]))
        except TercetError as error:
            where = f"in fold {len(parts) + 1}, which learns from {len(fold.training):,} rows"
            raise type(error)(f"{where}: {error}") from error
        numbers[own] = len(parts)
        sizes.append(len(fold.training))

    predicted = Predicted.gather(parts, rows.take(scored))
    *by_fold, whole = _scores(predicted, numbers[scored], level)
    folded = pd.DataFrame({"fold": np.arange(len(parts)) + 1, "training_rows": sizes})
    return CrossValidation(
        table=folded.join(pd.DataFrame(by_fold)),
        scores=whole,
        fold=numbers[scored],
        description=_describe(splitter, len(parts), len(scored), len(held_out)),
        caveats=_caveats(splitter),
        model=fit,
        level=level,
        predicted=predicted,
    )


def _scores(predicted: Predicted, fold: np.ndarray, level: float) -> list[dict[str, float]]:
    """Each fold's, and then those of all."""
    rows, dist = predicted.rows, predicted.dist
    y, sides = rows.shaped(rows.y), rows.shaped(rows.sides)
    impossible.warn(impossible.ruled_out(dist, y, sides), y, rows.labels, INFINITE_NLL)
    with impossible.unwarned():
        scores = row_scores(dist, y, sides, level)

    def average(own: np.ndarray) -> dict[str, float]:
        if sides[own].all():  # such as a last stretch in which nothing has failed yet
            return {"rows": int(own.sum())}
        return average_scores({k: v[own] for k, v in scores.items()}, rows.weights[own], sides[own])

    return [*(average(fold == number) for number in np.unique(fold)), average(fold > 0)]


def _describe(splitter: Splitter, folds: int, scored: int, held_out: int) -> str:
    how = {
        "row": "each row was predicted by a fit that saw neither it nor a copy of it",
        "group": f"each {quote(splitter.column)} was predicted by a fit that saw none of its rows",
        "time": f"each stretch in the later half of {quote(splitter.column)} was predicted from "
        "the rows before it",
    }
    some = f" A random {scored:,} of {held_out:,} rows were scored." if scored < held_out else ""
    return f"In {folds} fold{'s' * (folds > 1)} by {splitter.by}, {how[splitter.by]}.{some}"


def _caveats(splitter: Splitter) -> list[str]:
    if splitter.by == "time" or splitter.date_column is None:
        return []
    return [
        f"These folds mix the dates of {quote(splitter.date_column)}, so they say nothing of later "
        "dates. To test a forecast, give that column as the time."
    ]

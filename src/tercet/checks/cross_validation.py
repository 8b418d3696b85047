"""Judge a model on one set of rows, where each row is predicted by a fit that did not see it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tercet.checks.display import figure
from tercet.checks.evaluation import score_rows, summarise_scores, warn_of_infinite_nll
from tercet.checks.folds import Refitter
from tercet.checks.predicted import Predicted
from tercet.checks.reading import some_of
from tercet.ensemble.protocol import Model
from tercet.errors import TercetError, require_count, require_level
from tercet.files.names import quote
from tercet.predictive import Predictive

if TYPE_CHECKING:
    from tercet.report import Report


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CrossValidation:
    """The result of `cross_validate`.

    Attributes:
        table: for each `fold`, its `training_rows` and the scores of `evaluate`. With several
            targets it has a row for each `target` and fold.
        scores: the result of `evaluate`, over all the folds' rows.
        fold: the fold that held out each of `rows`.
        description: how the folds were made, in a sentence.
        caveats: what these folds cannot show.
        model: the last fold's fit.
    """

    table: pd.DataFrame
    scores: dict[str, Any]
    fold: np.ndarray
    description: str
    caveats: list[str]
    model: Model
    level: float
    predicted: Predicted

    @property
    def distribution(self) -> Predictive:
        """The out-of-fold predictive of each of `rows`."""
        return self.predicted.dist

    @property
    def rows(self) -> np.ndarray:
        """The positions in `X` of the rows that were scored, in order."""
        return self.predicted.rows.position

    def report(self, *, max_rows: int = 5000) -> "Report":
        """The page of `make_report`, on the out-of-fold predictions."""
        from tercet.report.page import report_on_folds

        account = self.description, self.caveats
        return report_on_folds(self.model, self.predicted, *account, self.level, max_rows)

    def __repr__(self) -> str:
        whole = pd.DataFrame(_lines(self.scores, fold="all", training_rows=""))
        table = _by_target(pd.concat([self.table, whole])).to_string(
            index=False, float_format=figure, na_rep=""
        )
        return "\n".join([self.description, table, *self.caveats])


def cross_validate(
    model: Model,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    time: Any = None,
    folds: int = 5,
    sample_weight: Any = None,
    censored: Any = None,
    y_sd: Any = None,
    level: float = 0.9,
    max_rows: int = 20_000,
) -> CrossValidation:
    """Fit a copy of `model` for each fold, and score it on the rows that the fold holds out.

    Rows are dealt at random, by the model's own seed, and copies of a row stay in one fold.

    Args:
        model: a `StagedRegressor` or a `StagedNetwork`. `X` and `y` are as in its `fit`.
        groups: as in `fit`: a label for each row or, for the estimator, the column that holds it.
            Whole groups are held out, also where `fit` finds such a column by itself.
        time: a column of `X`, or a date or a number for each row. The later half of its values is
            cut into stretches, and each is predicted from all before it. Any `groups` then go
            only to `fit`.
        folds: fewer are made if there are fewer groups or times.
        sample_weight, censored, y_sd: as in `fit`.
        level: of the intervals that are scored.
        max_rows: at most so many rows are scored, chosen at random, since each keeps its draws.
    """
    require_count("folds", folds, least=2)
    require_count("max_rows", max_rows)
    require_level("level", level)
    refitter = Refitter.of(model, X, y, sample_weight, censored, groups, y_sd)
    refitter = refitter if time is None else refitter.by_time(time)
    rows, made = refitter.rows, refitter.folds(folds)
    held_out = np.sort(np.concatenate([fold.held_out for fold in made]))
    scored = held_out[some_of(len(held_out), max_rows)]

    parts, sizes, numbers = [], [], np.empty(len(rows), int)
    for fold in made:
        if not len(own := np.intersect1d(fold.held_out, scored)):
            continue
        try:
            [fit] = refitter.refit(fold.training, [model.temperature])
            parts.append(Predicted.of(fit, rows.take(own)))
        except TercetError as error:
            where = f"in fold {len(parts) + 1}, which learns from {len(fold.training):,} rows"
            raise type(error)(f"{where}: {error}") from error
        numbers[own] = len(parts)
        sizes.append(len(fold.training))

    predicted, outline = Predicted.gather(parts, rows.take(scored)), fit.outline()
    scores, lines = score_rows(predicted.dist, predicted.rows, level), []
    warn_of_infinite_nll(scores, predicted.rows)
    for number, (part, size) in enumerate(zip(parts, sizes, strict=True), start=1):
        own_scores = {name: values[numbers[scored] == number] for name, values in scores.items()}
        found = summarise_scores(own_scores, part.rows, outline)
        lines += _lines(found, fold=number, training_rows=size)
    return CrossValidation(
        table=_by_target(pd.DataFrame(lines)),
        scores=summarise_scores(scores, predicted.rows, outline),
        fold=numbers[scored],
        description=_describe(refitter, len(parts), len(scored), len(held_out)),
        caveats=[*refitter.found.caveats, *_on_mixed_dates(refitter)],
        model=fit,
        level=level,
        predicted=predicted,
    )


def _lines(scores: dict[str, Any], **first: Any) -> list[dict[str, Any]]:
    """Of a table: one for each target."""
    if "targets" not in scores:
        return [first | scores]
    return [{"target": name} | first | own for name, own in scores["targets"].items()]


def _by_target(table: pd.DataFrame) -> pd.DataFrame:
    if "target" not in table:
        return table
    order = np.argsort(pd.factorize(table["target"])[0], kind="stable")
    return table.iloc[order].reset_index(drop=True)


def _describe(refitter: Refitter, folds: int, scored: int, held_out: int) -> str:
    how = {
        "row": "each row was predicted by a fit that saw neither it nor a copy of it",
        "group": f"each {quote(refitter.column)} was predicted by a fit that saw none of its rows",
        "time": f"each stretch in the later half of {quote(refitter.column)} was predicted from "
        "the rows before it",
    }
    some = f" A random {scored:,} of {held_out:,} rows were scored." if scored < held_out else ""
    return f"In {folds} fold{'s' * (folds > 1)} by {refitter.by}, {how[refitter.by]}.{some}"


def _on_mixed_dates(refitter: Refitter) -> list[str]:
    if refitter.by == "time" or (column := refitter.found.date_column) is None:
        return []
    return [
        f"These folds mix the dates of {quote(column)}, so they say nothing of later "
        "dates. To test a forecast, give that column as the time."
    ]

"""One self-contained HTML page on how a fitted model does on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tercet.checks.evaluation import interval_scores, training_share
from tercet.checks.labelled import LabelledRows, some_of
from tercet.checks.predicted import Predicted, new_group_clusters
from tercet.errors import require_count, require_level
from tercet.predictive.layers import one_target
from tercet.predictive.observation import ABOVE, BELOW
from tercet.report import features, sections, verdict, wording
from tercet.report.findings import judge
from tercet.report.held_out import HeldOut
from tercet.report.layout import Page, template
from tercet.report.verdict import Answer

if TYPE_CHECKING:
    from tercet.checks.cross_validation import CrossValidation
    from tercet.tabular.regressor import StagedRegressor

_MOST_FEATURES, _FEWEST_FEATURES = 24, 3
_LIMITS = {ABOVE: "a lower", BELOW: "an upper"}


@dataclass(frozen=True, repr=False)
class Report(Page):
    """The page as `html`, and its two answers for each target: `trust` and `more_data`."""

    trust: dict[str, Answer]
    more_data: dict[str, Answer]

    def __repr__(self) -> str:
        lines = []
        for name in self.trust:
            lines += [f"Target {name!r}"] if len(self.trust) > 1 else []
            lines += [f"Can these intervals be trusted? {self.trust[name]}"]
            lines += [f"Would more data help? {self.more_data[name]}"]
        return "\n".join(lines)


def make_report(
    model: "StagedRegressor",
    X: Any,
    y: Any,
    sample_weight: Any = None,
    censored: Any = None,
    *,
    level: float = 0.9,
    max_rows: int = 5000,
) -> Report:
    """Check a fitted model on rows that it was not trained on. It says so if it was.

    Args:
        X, y, sample_weight, censored: the held-out rows, as for `fit`.
        level: the probability of the intervals that are judged and drawn.
        max_rows: a longer table is judged on this many rows, chosen at random.
    """
    require_level("level", level)
    require_count("max_rows", max_rows)
    check_is_fitted(model)
    given = LabelledRows.to_score(model, X, y, sample_weight, censored)
    rows = given.take(some_of(len(given), max_rows))
    predicted = Predicted.of(model, rows, new_group_clusters(model, rows.X))
    source = _Source(len(X), len(rows) < len(given), trained=training_share(model, rows))
    return _render(model, predicted, level, source)


def report_on_folds(result: "CrossValidation", max_rows: int) -> Report:
    """What needs a single model, such as the band along a feature, is from the last fold's."""
    require_count("max_rows", max_rows)
    total = len(result.rows)
    source = _Source(total, total > max_rows, folds=result.description, caveats=result.caveats)
    predicted = result.predicted.take(some_of(total, max_rows))
    return _render(result.model, predicted, result.level, source)


@dataclass(frozen=True)
class _Source:
    """Where the page's rows came from.

    Attributes:
        total: How many there were, of which the page may have `sampled` some.
        trained: The share that the model learnt from.
        folds, caveats: As a `CrossValidation` describes itself.
    """

    total: int
    sampled: bool
    trained: float = 0.0
    folds: str = ""
    caveats: Sequence[str] = ()


def _render(
    model: "StagedRegressor", predicted: Predicted, level: float, source: _Source
) -> Report:
    rows, columns = predicted.rows, features.main_columns(model)
    table = features.inputs_of(model, rows.X).set_axis(rows.labels)
    shown = columns[: max(_MOST_FEATURES // len(rows.names), _FEWEST_FEATURES)]
    targets: list[dict[str, Any]] = []
    for index, ensemble in enumerate(model.fitted_.ensembles):
        own = HeldOut(
            name=rows.names[index],
            table=table,
            y=rows.y[:, index],
            dist=one_target(predicted.dist, index),
            baseline=one_target(predicted.baseline, index),
            weights=rows.weights,
            sides=rows.sides[:, index],
            extrapolating=predicted.extrapolating,
            known_group=predicted.known_group,
            clusters=predicted.clusters,
        )
        found = judge(model, own, shown, level, source.caveats)
        if (conformal := model.fitted_.conformal) is not None:
            found = found._replace(
                trust=_with_conformal(
                    found.trust,
                    own,
                    conformal.interval(predicted.dist, level).reshape(len(rows), -1, 2)[:, index],
                )
            )
        if source.trained:
            found = found._replace(trust=verdict.on_training_rows(found.trust, source.trained))
        described = sections.describe(model, rows.X, own, found, shown, level)
        targets.append(described | {"assumption": ensemble.assumption.sentence})

    page = template("page.html").render(
        targets=targets,
        level=f"{100 * level:g}%",
        rows=len(rows),
        source=source,
        weighted=np.ptp(rows.weights) > 0,
        censored=int(rows.sides.any(axis=1).sum()),
        limits=[name for side, name in _LIMITS.items() if side in rows.sides],
        columns=len(columns),
        diagnostics=model.diagnostics_,
    )
    answers = ({t["name"]: t[question] for t in targets} for question in ("trust", "more_data"))
    return Report(page, *answers)


def _with_conformal(answer: Answer, rows: HeldOut, intervals: np.ndarray) -> Answer:
    hits = interval_scores(intervals, rows.dist, rows.y, rows.sides)["coverage"]
    reason = (
        "That is the model's distribution, which totals and decisions use. Its conformal "
        f"intervals, which predict gives, hold {wording.percent(rows.shares @ hits)}."
    )
    return replace(answer, reasons=[*answer.reasons, reason])

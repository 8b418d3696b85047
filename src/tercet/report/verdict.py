"""The report's two answers: can the intervals be trusted, and would more data help?"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy import stats

from tercet.checks.evaluation import advise_on_training_rows
from tercet.checks.pit import Calibration
from tercet.checks.uniformity import Uniformity
from tercet.files.names import quote
from tercet.report.spread import Widths
from tercet.report.wording import percent, rows

_FEWEST_ROWS = 30
_TOLERATED = 1.4  # times the stated miss rate: 86% coverage for a 90% interval
_TOLERATED_GAP = 0.05  # in the probability of any one-sided bound
_NOTABLE_DESIGN_EFFECT = 1.2
_MANY_TRAINING_ROWS = 0.1  # a smaller share moves the coverage by about a point at most
_SHAPES = {
    "biased low": "centred too low",
    "biased high": "centred too high",
    "the wrong shape": "of the wrong shape",
}


@dataclass(frozen=True)
class Answer:
    """A few words, the sentences behind them, and a `tone` for the page's colour.

    `remarks` are not from the rows that were checked: the fit made them on its training rows.
    """

    short: str
    reasons: list[str]
    tone: Literal["good", "care", "bad", "neutral"]
    remarks: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return " ".join([f"{self.short}.", *self.reasons])


def trust(
    coverage: float,
    level: float,
    check: Calibration,
    groups: Sequence[pd.DataFrame],
    problems: Sequence[str],
    counted_whole: float = 0.0,
    noun: str = "row",
) -> Answer:
    """Judge the intervals. A fault counts when it is both beyond chance and large enough to matter.

    Args:
        groups: tables from `features.coverage_by_group`.
        problems: what the page's other checks found wrong.
        counted_whole: the coverage if an atom on an interval's end counts in full.
        noun: what to call an outcome.
    """
    count, limit = check.rows, 1 - _TOLERATED * (1 - level)
    exact = stats.binomtest(round(coverage * count), count).proportion_ci()
    evidence = rows(count, noun)
    if check.design_effect > _NOTABLE_DESIGN_EFFECT:
        evidence = f"{rows(len(check.pit), noun)} that err together, and so are worth {count:,}"
    seen = (
        f"The {100 * level:g}% intervals hold {percent(coverage)} of the outcomes; on "
        f"{evidence}, the true share could be {percent(exact.low)} to {percent(exact.high)}."
    )
    if counted_whole > coverage + 0.01:
        seen += (
            " An outcome on an interval's end counts in part here; counted whole, they hold "
            f"{percent(counted_whole)}."
        )
    [test] = check.tests.values()
    wide = exact.low > level and 1 - coverage < (1 - level) / _TOLERATED
    # Intervals can be too narrow at one level and too wide at others: a fault of shape.
    contrary = "too narrow" if wide else "too wide" if exact.high < level else ""
    shape, weak = shape_faults(test, "Over all levels", contrary), _weak_spots(groups, level, limit)
    if exact.high < level and coverage < limit:
        return Answer("No", [seen, *shape, *weak, *problems], "bad")
    if count < _FEWEST_ROWS or coverage < limit:
        advice = f"About {round(10 / (1 - level)):,} independent rows give a useful check."
        advice = advice if count < 10 / (1 - level) - 0.5 else "More held-out rows would settle it."
        return Answer("Too few rows to tell", [seen, advice, *shape, *problems], "neutral")
    shape = [] if wide and check.verdict == "too wide" else shape
    if faults := [*shape, *weak, *problems]:
        return Answer("With care", [seen, *faults], "care")
    if wide:
        return Answer("Yes, but they are wider than needed", [seen], "good")
    if exact.high < level:
        return Answer("Nearly", [seen, "They are slightly too narrow."], "care")
    if 1 - exact.low > 2 * (1 - level):
        return Answer("Probably", [seen, "No fault shows, but so few rows could hide one."], "good")
    return Answer("Yes", [seen], "good")


def with_changes(answer: Answer, changes: list[str]) -> Answer:
    """When the errors changed is the first thing to know after the coverage."""
    reasons = [*answer.reasons[:1], *changes, *answer.reasons[1:]]
    if changes and answer.tone != "bad":
        return Answer("With care", reasons, "care")
    return replace(answer, reasons=reasons)


def with_remarks(answer: Answer, remarks: list[str]) -> Answer:
    """What the fit found wrong, such as a leaked target, may not show in any held-out row."""
    if remarks and answer.tone == "good":
        reasons = [
            *answer.reasons,
            "These rows show no fault, but the fit had a remark of its own.",
        ]
        answer = Answer("With care", reasons, "care")
    return replace(answer, remarks=remarks)


def on_training_rows(answer: Answer, share: float) -> Answer:
    """Rows that the model learnt from can show a fault, and never that there is none."""
    reason = advise_on_training_rows(share)
    if answer.tone == "bad":
        return replace(answer, reasons=[*answer.reasons, reason])
    if share >= _MANY_TRAINING_ROWS:
        return Answer("Training rows cannot tell", [reason], "care", answer.remarks)
    short = answer.short if answer.tone == "neutral" else "With care"
    return Answer(short, [*answer.reasons, reason], "care", answer.remarks)


def shape_faults(test: Uniformity, where: str, contrary: str = "") -> list[str]:
    """A sentence that starts with `where`, if the PIT is off by enough to matter.

    `contrary` is a verdict that would contradict what the coverage has shown.
    """
    gap = abs(np.cumsum(test.shares - 1 / len(test.shares))).max()
    if test.passed or gap < _TOLERATED_GAP:
        return []
    parts = ["the wrong shape" if p == contrary else p for p in test.verdict.split(" and ")]
    fault = in_words(" and ".join(parts))
    return [
        f"{where} the predictions are {fault}: a stated probability can be off by "
        f"{100 * gap:.0f} percentage points."
    ]


def in_words(verdict: str) -> str:
    """A calibration's verdict, to follow "the predictions are"."""
    return " and ".join(_SHAPES.get(part, part) for part in verdict.split(" and "))


def _weak_spots(groups: Sequence[pd.DataFrame], level: float, limit: float) -> list[str]:
    """The least likely shortfall, if it is beyond chance after counting every group looked at."""
    found = [
        (stats.binom.cdf(round(coverage * count), count, level), table.index.name, label, coverage)
        for table in groups
        if len(table) > 1
        for label, count, coverage in zip(
            table.index, table["rows"], table["coverage"], strict=True
        )
    ]
    beyond_chance = [spot for spot in found if spot[0] < 0.025 / len(found) and spot[3] < limit]
    if not beyond_chance:
        return []
    _, name, label, coverage = min(beyond_chance)
    return [f"Where {quote(name)} is {label}, they hold only {percent(coverage)}."]


def more_data(
    widths: Widths, weights: np.ndarray, extrapolating: np.ndarray, new_groups: float = 0.0
) -> Answer:
    """Judge by how far the intervals would narrow if the model's doubt were gone.

    `new_groups` is the share of the rows that are from groups which the model has not met.
    """
    outside = float(weights @ extrapolating)
    reasons = [f"Unlike any in training: {percent(outside)} of these rows."] if outside else []
    if widths.draws == 1:
        why = "It has no posterior (a measure of its own doubt), so its intervals hold only noise."
        return Answer("This model cannot say", [why, *reasons], "neutral")
    gain = float(weights @ widths.doubt)
    estimate = (
        "By the model's own estimate, more rows could narrow a typical interval by about "
        f"{percent(gain)}. The rest it takes for chance, which only better inputs could explain."
    )
    if new_groups:
        reasons.append(
            f"From new groups: {percent(new_groups)} of these rows. Part of their doubt is about "
            "the group itself, and only its own rows can remove that."
        )
    if gain >= 0.15:
        short = "Yes, from the same groups" if new_groups > 0.5 else "Yes"
    elif outside >= 0.1:
        short = "Yes, where it is extrapolating"
    else:
        short = "A little" if gain >= 0.05 else "Not much"
    return Answer(short, [estimate, *reasons], "neutral")

"""What is watched for a change, and the sentence on each one that is found.

The three parts of `FALSE_ALARMS` are each shared out among the targets or the inputs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from tercet.checks.changes import Change, Signal, find_change
from tercet.checks.display import figure
from tercet.checks.timeline import Timeline
from tercet.files.names import quote
from tercet.tabular.encoding.columns import Boolean, Column, Time
from tercet.tabular.encoding.shares import Share

Kind = Literal["bias", "spread", "flagged", "input"]

FALSE_ALARMS = {"bias": 0.04, "spread": 0.005, "inputs": 0.005}
# The smallest changes that matter: errors a fifth of an sd to one side, or a quarter larger than
# they should be, and a share of the rows.
_LEAST_BIAS, _LEAST_SIZE, LEAST_SHARE = 0.2, 0.25, 0.1
# No model knows its own average error, or the size of its errors, better than this.
_OWN_BIAS, _OWN_SIZE = 0.03, 0.1
_USUALLY_FLAGGED, _USUALLY_FLAGGED_SD = 0.04, 0.03
_PERSISTENCE = 0.2  # the prior chance that neighbouring times err together
_WRONG_VARIANCES = (0.2, 0.5, 0.8, 1.4)  # of the scores, if intervals are too wide or too narrow
_LARGEST_SIZE = 3.0  # or a few rows from a heavy tail would count as larger errors
_FEWEST_ROWS_AFTER, _ROWS_AFTER = 30, 300  # to say that a trouble has ended


@dataclass(frozen=True)
class Alarm:
    """A change that is beyond chance, and large enough to matter.

    Attributes:
        kind: `"bias"`: outcomes lie to one side of the predictions. `"spread"`: errors are larger
            than the intervals allow. `"flagged"`: many rows are unlike any in training.
            `"input"`: an input has moved.
        name: The target or the input; empty for flagged rows.
        since: When it most likely began: a date, a value of the time, or else a row's label.
        raised: When the evidence first sufficed.
        until: When it seems to have ended, or None if it goes on.
        periods: Those of the table, from `since` to `until`.
    """

    kind: Kind
    name: str
    since: Any
    raised: Any
    until: Any
    sentence: str
    periods: tuple[str, ...]

    def __str__(self) -> str:
        return self.sentence


@dataclass(frozen=True)
class _Trouble:
    """A change, as a slice of the timeline."""

    line: Timeline
    change: Change
    has_ended: bool

    @property
    def span(self) -> slice:
        return slice(self.change.first, self.change.last + 1 if self.has_ended else None)

    def alarm(self, kind: Kind, name: str, what: str) -> Alarm:
        line, (first, proved, last) = self.line, self.change
        opening = f"Since {line.describe(first)}"
        if self.has_ended:
            opening = f"From {line.describe(first)} to {line.describe(last)}"
        elif first == 0:
            opening = f"From the start ({line.describe(first)})"
        until = line.when[last] if self.has_ended else None
        times = line.when[first], line.when[proved], until
        periods = tuple(pd.unique(line.period[self.span]))
        return Alarm(kind, name, *times, f"{opening}, {what}.", periods)


def on_errors(
    target: str, errors: pd.DataFrame, shared_sd: float, line: Timeline, level: float, targets: int
) -> Iterator[Alarm]:
    """`errors` has the columns of `errors_of`, in the order of time."""
    common: dict[str, Any] = {"persistence": _PERSISTENCE, "variances": _WRONG_VARIANCES}
    spread = Signal(
        scores=errors["size"].to_numpy().clip(-_LARGEST_SIZE, _LARGEST_SIZE),
        own_sd=np.hypot(_OWN_SIZE, shared_sd),
        least=_LEAST_SIZE,
        rising_only=True,
        alpha=FALSE_ALARMS["spread"] / targets,
        **common,
    )
    larger, scores = list(_troubles(spread, line)), errors["score"].to_numpy(copy=True)
    scatters = [_scatter(scores[each.span]) for each in larger]
    for each, scatter in zip(larger, scatters, strict=True):
        scores[each.span] /= max(1, scatter)  # or a run of larger errors would pass for a bias
    bias = Signal(
        scores=scores,
        own_sd=np.hypot(_OWN_BIAS, shared_sd),
        least=_LEAST_BIAS,
        alpha=FALSE_ALARMS["bias"] / targets,
        **common,
    )
    is_biased = np.zeros(len(scores), bool)
    for each in _troubles(bias, line):
        is_biased[each.span] = True
        yield each.alarm("bias", target, _describe_bias(target, errors[each.span], level))
    for each, scatter in zip(larger, scatters, strict=True):
        # Errors that only lie to one side are large too, and conformal intervals may still hold.
        is_only_bias = is_biased[each.span].any() and scatter < 1 + _LEAST_SIZE
        if not is_only_bias and (own := errors[each.span])["coverage"].mean() < level:
            what = f"the errors in {quote(target)} are larger than the model expects"
            yield each.alarm("spread", target, f"{what}: {_describe_coverage(own, level)}")


def on_flags(is_flagged: np.ndarray, line: Timeline) -> Iterator[Alarm]:
    usual = Share("", "blank", None, _USUALLY_FLAGGED, _USUALLY_FLAGGED_SD)
    alpha, least = FALSE_ALARMS["inputs"] / 2, LEAST_SHARE - _USUALLY_FLAGGED
    signal = _on_share(is_flagged.astype(float), usual, least, alpha)
    for found in _troubles(signal, line):
        what = f"{is_flagged[found.span].mean():.0%} of the rows are unlike any in training"
        yield found.alarm("flagged", "", f"{what}, so their predictions are extrapolations")


def on_input(
    column: Column, watched: dict[Share, np.ndarray], line: Timeline, shares: int
) -> Iterator[tuple[Alarm, Share]]:
    """One alarm at most: the clearest that goes on, if any does. `shares` counts all inputs'."""
    found = []
    for share, holds in watched.items():
        signal = _on_share(holds, share, LEAST_SHARE, FALSE_ALARMS["inputs"] / 2 / shares)
        for trouble in _troubles(signal, line):
            own = holds[trouble.span]
            evidence = np.nansum(own - share.share) ** 2 / np.count_nonzero(~np.isnan(own))
            found.append(((not trouble.has_ended, evidence), np.nanmean(own), share, trouble))
    if found:
        _, now, share, trouble = max(found, key=lambda each: each[0])
        what = (
            f"the input {quote(column.name)} {describe_share(column, share)} in {now:.0%} of the "
            f"rows, against {share.share:.0%} in training"
        )
        yield trouble.alarm("input", column.name, what), share


def describe_share(column: Column, share: Share) -> str:
    if share.condition == "blank":
        return "is blank"
    if share.condition == "label":
        return f"is {quote(share.value)}"
    if isinstance(column, Boolean):
        return "is true"
    return f"is above {share.value:,.10g}{' hours' if isinstance(column, Time) else ''}"


def _on_share(holds: np.ndarray, usual: Share, least: float, alpha: float) -> Signal:
    """An indicator's tails are no heavier than a normal's of this sd (Kearns and Saul, 1998)."""
    p = np.clip(min(usual.share, 1 - usual.share), 0.001, 0.499)
    sd = np.sqrt((1 - 2 * p) / (2 * np.log((1 - p) / p)))
    return Signal(
        scores=(holds - usual.share) / sd,
        own_sd=usual.sd / sd,
        least=least / sd,
        persistence=0.5 if usual.persists else 0.0,
        alpha=alpha,
    )


def _troubles(signal: Signal, line: Timeline) -> Iterator[_Trouble]:
    """The clearest. If it has ended, later rows are searched too, or it would hide their own."""
    while change := find_change(signal, line.time, line.group, line.is_new):
        during = np.nanmean(signal.scores[change.first : change.last + 1])
        later = np.where(np.arange(len(line.time)) > change.last, signal.scores, np.nan)
        after = later[~np.isnan(later)][:_ROWS_AFTER]
        # The next rows must lie below half of the change, by two standard errors.
        has_ended = len(after) >= _FEWEST_ROWS_AFTER and bool(
            np.sign(during) * after.mean() + 2 / len(after) ** 0.5 < abs(during) / 2
        )
        yield _Trouble(line, change, has_ended)
        if not has_ended:
            return
        signal = replace(signal, scores=later)


def _scatter(scores: np.ndarray) -> float:
    """Their sd, from the differences between neighbours, which a change of level leaves alone."""
    return float(np.mean(np.diff(scores[~np.isnan(scores)]) ** 2 / 2) ** 0.5)


def _describe_bias(target: str, errors: pd.DataFrame, level: float) -> str:
    errors = errors[errors["score"].notna()]
    score, error = errors["score"].mean(), errors["error"].mean(skipna=False)
    what = f"{quote(target)} is {'above' if score > 0 else 'below'} its predictions"
    if error * score > 0:  # a few far outcomes can turn the average, and a limit has none
        what += f" by {figure(abs(error))} on average"
        if (
            errors["predicted"].min() > 0
            and abs(share := error / errors["predicted"].mean()) > 0.01
        ):
            what += f" ({abs(share):.0%})"
    return f"{what}, and {_describe_coverage(errors, level)}"


def _describe_coverage(errors: pd.DataFrame, level: float) -> str:
    return f"the {100 * level:g}% intervals hold {errors['coverage'].mean():.0%} of the outcomes"

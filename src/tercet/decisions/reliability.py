"""The probability that the target passes a limit when the inputs scatter.

Each draw has its own, p = E over the inputs x of P(Y is past the limit | x, draw), with the noise
included. Their average is the answer, and their spread its interval.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from tercet.decisions.rare_events import POINTS, find_proposal
from tercet.errors import TercetError, require_level
from tercet.explain.bands import REPLICATES, band, error_of_mean
from tercet.explain.progress import with_progress
from tercet.explain.response import BLOCK_ROWS, Response
from tercet.explain.scatter import Scatter, normal_scores
from tercet.files.names import quote

_NEGLIGIBLE = 1e-12  # no test could tell a smaller probability from this one
_NARROW_ODDS = 2.0  # an interval whose ends are within this factor, as odds, is narrow
_FEW_ROWS = 10
_FIRST_LOOK = 64  # rows


@dataclass(frozen=True, repr=False, eq=False)
class FailureProbability:
    """The result of `failure_probability`. Print it for the answer in words.

    Attributes:
        mean: the probability, averaged over the model's doubt.
        lower, upper: an interval of probability `level` for the true one. It holds the model's
            doubt and the sampling error.
        outside: the share of the inputs' scatter that lies outside the data.
        failures_outside: the share of `mean` that comes from there.
        design_point: the inputs at which a failure is likeliest to be met.
        notes: further sentences on how far the answer holds.
    """

    mean: float
    lower: float
    upper: float
    level: float
    outside: float
    failures_outside: float
    design_point: pd.Series
    notes: tuple[str, ...] = ()

    @property
    def more_runs_help(self) -> bool:
        """Whether the interval spans more than a factor of 2, which more runs would narrow."""
        low, high = special.logit(np.clip([self.lower, self.upper], _NEGLIGIBLE, 1 - _NEGLIGIBLE))
        return bool(high - low > math.log(_NARROW_ODDS))

    def __repr__(self) -> str:
        mean, lower, upper = map(_probability, (self.mean, self.lower, self.upper))
        odds = f" (1 in {float(f'{1 / self.mean:.2g}'):,.0f})" if 1e-9 < self.mean < 0.1 else ""
        lines = [
            f"Probability of failure: {mean}{odds}.",
            f"{100 * self.level:g}% interval: {lower} to {upper}.",
            f"Outside the data: {_percent(self.outside)} of the scatter"
            + (f", and {_percent(self.failures_outside)} of the failures." if self.mean else "."),
        ]
        if self.failures_outside > 0.5:
            lines.append("So the answer rests mostly on extrapolation.")
        if self.more_runs_help:
            point = ", ".join(
                f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
                for name, value in self.design_point.items()
            )
            lines.append(f"More runs would narrow the interval. Failure is likeliest near {point}.")
        else:
            lines.append("More runs would change little: the interval is narrow already.")
        return "\n".join([*lines, *self.notes])


class LimitState(NamedTuple):
    """A target, and the limits past which it fails."""

    response: Response
    above: float | None
    below: float | None

    def log_chances(self, rows: pd.DataFrame, of_lasting: bool = False) -> np.ndarray:
        """Of passing each limit, or of passing neither: `(events, draws, rows)`."""
        draws = self.response.distribution(rows).components()
        low, high = -math.inf, math.inf if self.above is None else self.above
        if self.below is not None:  # a value on the limit does not pass it
            low = self.below - max(draws.step / 1000, math.ulp(self.below))
        if of_lasting:
            return draws.log_mass(low, high)[None]
        tails = [(draws.log_cdf, low), (draws.log_survival, high)]
        return np.array([log_tail(limit) for log_tail, limit in tails if math.isfinite(limit)])

    def chances(self, rows: pd.DataFrame, of_lasting: bool = False) -> np.ndarray:
        """`(draws, rows)`."""
        return np.exp(self.log_chances(rows, of_lasting)).sum(axis=0)


def failure_probability(
    model: Any,
    inputs: Any,
    above: float | None = None,
    below: float | None = None,
    *,
    target: str | int | None = None,
    level: float = 0.9,
    seed: int = 0,
) -> FailureProbability:
    """The probability that the target is above one limit or below another, as the inputs scatter.

    It takes about 15,000 predictions, whether the probability is a tenth or one in a million.

    Args:
        model: a fitted `StagedRegressor`, or a `StagedNetwork` with a table of inputs.
        inputs: `{column: choice}` for independent inputs. A choice is a SciPy distribution, a
            uniform range `(low, high)`, a list of equally likely values, or one value. Or a table,
            for the probability that one of its rows, taken at random, fails.
        target: which of several targets.
        level: the probability of the interval.
    """
    require_level("level", level)
    _check_limits(above, below)
    state = LimitState(Response(model, target), above, below)
    generator = np.random.default_rng(seed)
    if not isinstance(inputs, Mapping):
        found = _over_rows(state, state.response.table(inputs).cells, level, generator)
    elif (scatter := state.response.scatter(inputs)).marginals:
        found = _over_scatter(state, scatter, level, generator)
    else:
        found = _over_rows(state, scatter.rows(np.zeros((1, 0))), level, generator)
    groups = state.response.outline.groups
    if groups is not None and groups.column not in found.design_point:
        note = (
            f"No {quote(groups.column)} is given, so the probability is the average over new ones, "
            "and the interval is for a single new one. Only its own runs would narrow that much."
        )
        return replace(found, notes=(*found.notes, note))
    return found


def _check_limits(above: Any, below: Any) -> None:
    if above is None and below is None:
        raise TercetError("give a limit: above, below, or both")
    for name, limit in [("above", above), ("below", below)]:
        if limit is not None and not (isinstance(limit, Real) and math.isfinite(limit)):
            raise TercetError(f"{name} must be a finite number; got {limit!r}")
    if above is not None and below is not None and below >= above:
        raise TercetError(
            f"every value is above {above:g} or below {below:g}; `above` is the upper limit"
        )


def _over_scatter(
    state: LimitState, scatter: Scatter, level: float, generator: np.random.Generator
) -> FailureProbability:
    # The rarer outcome is the one to sample for, since its relative error is what stays small.
    inputs = len(scatter.marginals)
    typical = scatter.rows(normal_scores(_FIRST_LOOK, inputs, generator))
    of_lasting = bool(state.chances(typical).mean() > 0.5)

    def log_chances(scores: np.ndarray) -> np.ndarray:
        return state.log_chances(scatter.rows(scores), of_lasting).reshape(-1, len(scores))

    proposal = find_proposal(log_chances, inputs, generator)
    scores = np.vstack([proposal.sample(generator) for _ in range(REPLICATES)])
    rows, weights = scatter.rows(scores), np.exp(-proposal.log_ratio(scores))
    parts = with_progress(range(0, len(rows), POINTS), "Failure probability")
    chances = np.stack([state.chances(rows[at : at + POINTS], of_lasting) for at in parts], axis=1)
    estimates = (chances * weights.reshape(REPLICATES, POINTS)).mean(axis=2)
    pooled = chances.mean(axis=0).ravel()
    if of_lasting:
        estimates, pooled = 1 - estimates, np.maximum(1 - pooled, 0)
    likeliest = np.argmax(pooled * np.exp(-(scores**2).sum(axis=1) / 2))
    return FailureProbability(
        *_interval(estimates.mean(axis=1), error_of_mean(estimates.mean(axis=0)), level),
        level,
        outside=_share_outside(state.response, rows, weights, generator),
        failures_outside=_share_outside(state.response, rows, weights * pooled, generator),
        design_point=rows.astype(object).iloc[likeliest].rename(None),
    )


def _over_rows(
    state: LimitState, rows: pd.DataFrame, level: float, generator: np.random.Generator
) -> FailureProbability:
    sums, by_row = 0.0, []
    for start in with_progress(range(0, len(rows), BLOCK_ROWS), "Failure probability"):
        chances = state.chances(rows.iloc[start : start + BLOCK_ROWS])
        sums = sums + chances.sum(axis=1)
        by_row.append(chances.mean(axis=0))
    pooled = np.concatenate(by_row)
    notes = (
        f"This is for these {len(rows):,} rows alone, and few of them come near to failing. If "
        "they are a sample, rarer rows may add more; give the inputs' distributions instead.",
    )
    rests_on_few = len(rows) > _FEW_ROWS and pooled.sum() <= _FEW_ROWS * pooled.max()
    return FailureProbability(
        *_interval(np.divide(sums, len(rows)), 0.0, level),
        level,
        outside=_share_outside(state.response, rows, np.ones(len(rows)), generator),
        failures_outside=_share_outside(state.response, rows, pooled, generator),
        design_point=rows.iloc[[pooled.argmax()]].astype(object).iloc[0],
        notes=notes if rests_on_few else (),
    )


def _interval(draws: np.ndarray, error: Any, level: float) -> tuple[float, float, float]:
    """The mean and the ends. Errors are added as log odds, so that neither end passes 0 or 1."""
    tiny, mean = np.finfo(float).tiny, float(np.clip(draws.mean(), 0, 1))
    if mean in (0, 1):
        return mean, mean, mean
    odds = special.logit(draws.clip(tiny, 1 - np.finfo(float).eps))
    ends = band(special.logit(mean), odds, error / (mean * (1 - mean)), level, REPLICATES - 1)
    lower, upper = special.expit(ends).tolist()
    return mean, min(lower, mean), max(upper, mean)


def _share_outside(
    response: Response, rows: pd.DataFrame, weights: np.ndarray, generator: np.random.Generator
) -> float:
    """The weighted share of `rows` that are extrapolating; from a sample of them, if many."""
    if not weights.sum() > 0:
        return 0.0
    if len(rows) > POINTS:
        picks = generator.choice(len(rows), POINTS, p=weights / weights.sum())
        chosen, weights = np.unique(picks, return_counts=True)
        rows = rows.iloc[chosen]
    return float(np.average(response.model.extrapolating(rows), weights=weights))


def _probability(p: float) -> str:
    if min(p, 1 - p) < _NEGLIGIBLE:
        return f"under {_NEGLIGIBLE:g}" if p < 0.5 else "1"
    return f"{p:.2g}" if p < 0.9 else f"{p:.{1 - math.floor(math.log10(1 - p))}f}"


def _percent(share: float) -> str:
    return "under 1%" if share < 0.01 else f"{share:.0%}"

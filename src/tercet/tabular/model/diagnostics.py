"""What a fit can say of itself, as data and as plain sentences."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from tercet.ensemble.scoring import LEVEL
from tercet.files.names import quote

_FEW_ROWS = 30  # fewer cannot tell 90% coverage from 80%
_LOW_COVERAGE, _HIGH_COVERAGE = 0.86, 0.96  # 1.4 and 0.4 times the stated share of misses
# Chains over networks rarely mix fully, and an R-hat of 1.3 is usual.
_HIGH_RHAT, _LOW_ESS = 2.0, 8


class Fault(StrEnum):
    """What can be wrong with a member. Only files of formats 1 and 2 say that one overfits."""

    DIVERGED = "diverged"
    STUCK = "stuck"
    COLLAPSED = "collapsed"
    OVERFITS = "overfits"


class Basis(StrEnum):
    """Where a fit's own scores come from. Only files of formats 1 and 2 have the last."""

    HELD_OUT = "held-out"
    HELD_OUT_GROUPS = "held-out groups"
    LATEST_ROWS = "latest rows"
    LEAVE_ONE_OUT = "leave-one-out"


_BASES = {
    Basis.LEAVE_ONE_OUT: "In an approximate test that left out each of {rows} rows in turn",
    Basis.HELD_OUT: "In a test on {rows} held-out rows",
    Basis.HELD_OUT_GROUPS: "In a test on {rows} rows of held-out groups",
    Basis.LATEST_ROWS: "In {rows} forecasts of later rows from earlier ones",
}
# The kinds of network have names too, which mean nothing to a user; `members` lists them.
_KINDS = {"line": "a straight line", "Gaussian process": "a Gaussian process"}


class Finding(NamedTuple):
    """
    Attributes:
        rows: A further sentence that gives training rows' labels or values. It is shown at fit
            time, and is neither saved nor put in a report.
    """

    sentence: str
    is_problem: bool = False
    rows: str = ""


class Horizon(NamedTuple):
    """The scores of forecasts from `first` to `last` periods ahead."""

    first: int
    last: int
    rows: int
    nll: float
    coverage: float

    @property
    def name(self) -> str:
        return f"{self.first:,}" + f" to {self.last:,}" * (self.last > self.first)


@dataclass(frozen=True, kw_only=True)
class MemberRecord:
    """`nll` is None for a member that diverged. `rerun` says that its first run went wrong."""

    kind: str
    weight: float
    nll: float | None
    fault: Fault | None = None
    rerun: bool = False

    @property
    def is_dropped(self) -> bool:
        return self.fault is not None and not self.weight

    @property
    def status(self) -> str:
        """Such as "kept", "outweighed" or "dropped after a rerun: collapsed"."""
        words = "kept" if self.weight else "dropped" if self.is_dropped else "outweighed"
        if self.rerun:
            words += " after a rerun"
        return words if self.fault is None else f"{words}: {self.fault}"


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """One target's scores on `rows` training rows, each from members that had not seen it.

    Attributes:
        rhat, ess: None unless the method is a sampler.
        remarks: What the fit assumed of the target, and what it noticed in the rows.
    """

    target: str
    basis: Basis
    rows: int
    nll: float
    coverage: float
    rhat: float | None
    ess: float | None
    members: list[MemberRecord]
    remarks: list[Finding] = field(default_factory=list)
    horizons: list[Horizon] = field(default_factory=list)

    @property
    def margin(self) -> float:
        """Two binomial standard errors of `coverage`."""
        return 2 * math.sqrt(LEVEL * (1 - LEVEL) / self.rows)

    def findings(self) -> Iterator[Finding]:
        yield from self.remarks
        basis = _BASES[self.basis].format(rows=f"{self.rows:,}")
        yield Finding(
            f"{basis}, the 90% intervals held {self.coverage:.0%} of the outcomes, give or take "
            f"{100 * self.margin:.0f} points."
        )
        yield Finding(f"The negative log-likelihood was {self.nll:.3f} (lower is better).")
        if self.horizons:
            held = "; ".join(f"{each.name}, {each.coverage:.0%}" for each in self.horizons)
            yield Finding(f"By the number of periods ahead, the intervals held: {held}.")
        yield from self.on_coverage()
        yield from self._on_members()
        if (self.rhat or 1) > _HIGH_RHAT or (self.ess or math.inf) < _LOW_ESS:
            yield Finding(
                "Separate runs of the fit came to different predictions, so the model's doubt is "
                "only roughly known. Raise the effort, and check the intervals on new rows.",
                True,
            )

    def on_coverage(self) -> Iterator[Finding]:
        if self.rows < _FEW_ROWS:
            yield Finding(
                "So few rows cannot show whether the intervals are right; gather more.", True
            )
        elif self.coverage < min(_LOW_COVERAGE, LEVEL - self.margin):
            advice = "Try effort 'thorough', or widen them on new rows with conformalize."
            yield Finding(f"The intervals are too narrow. {advice}", True)
        elif self.coverage > max(_HIGH_COVERAGE, LEVEL + self.margin):
            yield Finding("The intervals are wider than they need be, which errs on the safe side.")

    def _on_members(self) -> Iterator[Finding]:
        kept = [member for member in self.members if member.weight]
        shares: dict[str, float] = {}
        for member in kept:
            name = _KINDS.get(member.kind, "neural networks")
            shares[name] = shares.get(name, 0) + member.weight
        parts = [
            f"{name} ({shares[name]:.0%})" for name in sorted(shares, key=lambda n: -shares[n])
        ]
        if len(parts) > 1:
            yield Finding(f"Predictions come from {', '.join(parts[:-1])} and {parts[-1]}.")
        elif parts:
            yield Finding(f"Predictions come from {next(iter(shares))}.")
        if dropped := sum(member.is_dropped for member in self.members):
            tried = len(self.members)
            sentence = f"Training failed for {dropped} of the {tried} models that the fit tried."
            yield Finding(f"{sentence} The others are used.", 2 * dropped > tried)
        if any(member.fault for member in kept):
            advice = "Look for wrong values in the target, or raise the effort."
            yield Finding(f"No model that the fit tried predicts the rows well. {advice}", True)


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """Convergence and fit. With several targets, scores are averaged and convergence is the worst.

    Attributes:
        targets: An `Assessment` for each target.
        notes: What was left out or read in a special way.
    """

    targets: list[Assessment]
    notes: list[str]

    @property
    def basis(self) -> Basis:
        """Where `nll` and `coverage` come from; for the first target, if there are several."""
        return self.targets[0].basis

    @property
    def nll(self) -> float:
        """In the target's units."""
        return float(np.mean([each.nll for each in self.targets]))

    @property
    def coverage(self) -> float:
        """The share of rows inside their 90% interval."""
        return float(np.mean([each.coverage for each in self.targets]))

    @property
    def rhat(self) -> float:
        """R-hat of a typical prediction, among chains of one kind; NaN if there are no chains."""
        return max((each.rhat for each in self.targets if each.rhat), default=math.nan)

    @property
    def ess(self) -> float:
        """The effective sample size of a typical prediction; NaN if there are no chains."""
        return min((each.ess for each in self.targets if each.ess), default=math.nan)

    @property
    def members(self) -> pd.DataFrame:
        """Each member's `target`, `member`, `kind`, `weight`, `nll` and `status`."""
        rows = [
            (each.target, index, record.kind, record.weight, record.nll, record.status)
            for each in self.targets
            for index, record in enumerate(each.members)
        ]
        columns = ["target", "member", "kind", "weight", "nll", "status"]
        return pd.DataFrame(rows, columns=columns).astype({"nll": float})

    @property
    def horizons(self) -> pd.DataFrame:
        """Forecasts from `first` to `last` periods ahead: `target`, `rows`, `nll`, `coverage`."""
        rows = [(each.target, *horizon) for each in self.targets for horizon in each.horizons]
        return pd.DataFrame(rows, columns=["target", *Horizon._fields])

    @property
    def sentences(self) -> list[str]:
        return [*self.notes, *(finding.sentence for finding in self._findings())]

    @property
    def problems(self) -> list[str]:
        """The sentences that say something is off, and what to do."""
        return [finding.sentence for finding in self._findings() if finding.is_problem]

    def without_rows(self) -> Self:
        """As a file or a report has it: with no training row's label or value."""
        targets = [
            replace(each, remarks=[remark._replace(rows="") for remark in each.remarks])
            for each in self.targets
        ]
        return replace(self, targets=targets)

    def _findings(self) -> Iterator[Finding]:
        for each in self.targets:
            prefix = f"Target {quote(each.target)}: " if len(self.targets) > 1 else ""
            for sentence, is_problem, rows in each.findings():
                yield Finding(f"{prefix}{sentence} {rows}".rstrip(), is_problem)

    def __repr__(self) -> str:
        return "\n".join(self.sentences)

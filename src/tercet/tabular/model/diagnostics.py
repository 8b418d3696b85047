"""What a fit can say of itself, as data and as plain sentences."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from tercet.files.names import quote
from tercet.inference.convergence import effective_sample_size, rhat

_FEW_ROWS = 30
_LOW_COVERAGE, _HIGH_COVERAGE = 0.86, 0.96
_HIGH_RHAT, _LOW_ESS = 2.0, 8


@dataclass(frozen=True)
class MemberRecord:
    """`nll` is None for a member that diverged."""

    kind: str
    weight: float
    nll: float | None
    status: str


@dataclass(frozen=True)
class Assessment:
    """One target's scores on `rows` training rows, each predicted as if unseen.

    `rhat` and `ess` are None unless the method is a sampler.
    """

    target: str
    basis: str
    rows: int
    nll: float
    coverage: float
    rhat: float | None
    ess: float | None
    members: list[MemberRecord]

    def findings(self) -> Iterator[tuple[str, bool]]:
        """Sentences, each with whether it reports a problem."""
        scores = f"NLL {self.nll:.3f}, and the 90% intervals hold {self.coverage:.0%}"
        yield f"{self.basis.capitalize()} scores on {self.rows:,} rows: {scores}.", False
        chance = 2 * math.sqrt(0.09 / self.rows)
        if self.rows < _FEW_ROWS:
            yield "So few rows cannot show whether the intervals are right; gather more.", True
        elif self.coverage < min(_LOW_COVERAGE, 0.9 - chance):
            advice = "Try effort 'thorough', a temperature below 1, or a log target scale."
            yield f"The intervals are too narrow. {advice}", True
        elif self.coverage > max(_HIGH_COVERAGE, 0.9 + chance):
            cause = "as happens when the target has little noise or takes few values"
            yield f"The intervals are wider than they need be, {cause}.", False
        yield from self._on_members()
        if self.rhat is not None and self.ess is not None:
            figures = f"R-hat {self.rhat:.2f}, effective sample size {self.ess:.0f}"
            yield f"Convergence of the predictions: {figures}.", False
            if self.rhat > _HIGH_RHAT or self.ess < _LOW_ESS:
                advice = "Raise the effort, and check the intervals on rows of your own."
                yield f"The chains moved little, so the model's doubt is rough. {advice}", True

    def _on_members(self) -> Iterator[tuple[str, bool]]:
        table = pd.DataFrame(map(asdict, self.members))
        kept = table[table["weight"] > 0]
        shares = kept.groupby("kind")["weight"].sum().sort_values(ascending=False, kind="stable")
        listed = ", ".join(f"{kind} {share:.0%}" for kind, share in shares.items())
        yield f"{len(kept)} of {len(table)} members are in use: {listed}.", False
        if dropped := int(table["status"].str.startswith("dropped").sum()):
            yield f"{dropped} went wrong and were dropped.", 2 * dropped > len(table)
        if kept["status"].str.contains("interpolates").any():
            advice = "Check the intervals on rows of your own."
            yield f"The members fit the rows by heart, so these scores flatter. {advice}", True
        elif kept["status"].str.contains(":").any():
            advice = "Look for wrong values in the target, or raise the effort."
            yield f"No member predicts the rows soundly. {advice}", True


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
    def basis(self) -> str:
        """`"leave-one-out"` or `"held-out"`: where `nll` and `coverage` come from."""
        return self.targets[0].basis

    @property
    def nll(self) -> float:
        """In the target's units. The weights were chosen on these rows, so it flatters a little."""
        return float(np.mean([each.nll for each in self.targets]))

    @property
    def coverage(self) -> float:
        """The share of rows inside their 90% interval."""
        return float(np.mean([each.coverage for each in self.targets]))

    @property
    def rhat(self) -> float:
        """R-hat of a typical prediction, among chains of one kind; NaN if there are no chains."""
        return max(each.rhat or math.nan for each in self.targets)

    @property
    def ess(self) -> float:
        """The effective sample size of a typical prediction; NaN if there are no chains."""
        return min(each.ess or math.nan for each in self.targets)

    @property
    def members(self) -> pd.DataFrame:
        """Each member's `target`, `member`, `kind`, `weight`, `nll` and `status`."""
        rows = [
            {"target": each.target, "member": index} | asdict(record)
            for each in self.targets
            for index, record in enumerate(each.members)
        ]
        return pd.DataFrame(rows).astype({"nll": float})

    @property
    def sentences(self) -> list[str]:
        return [*self.notes, *(text for text, _ in self._findings())]

    @property
    def problems(self) -> list[str]:
        """The sentences that say something is off, and what to do."""
        return [text for text, is_problem in self._findings() if is_problem]

    def _findings(self) -> Iterator[tuple[str, bool]]:
        for each in self.targets:
            prefix = f"Target {quote(each.target)}: " * (len(self.targets) > 1)
            yield from ((prefix + text, is_problem) for text, is_problem in each.findings())

    def __repr__(self) -> str:
        return "\n".join(self.sentences)


def convergence(
    chains: Sequence[tuple[Hashable, np.ndarray, float]],
) -> tuple[float | None, float | None]:
    """R-hat and effective sample size from each chain's posterior, probes and weight.

    Only chains of one posterior should agree, so each group is judged apart and then weighted.
    """
    if not chains:
        return None, None
    average_rhat, inverse_ess = 0.0, 0.0
    for posterior in dict.fromkeys(name for name, _, _ in chains):
        probes = np.stack([draws for name, draws, _ in chains if name == posterior])
        weight = sum(share for name, _, share in chains if name == posterior)
        average_rhat += weight * np.median(rhat(probes))
        inverse_ess += weight**2 / np.median(effective_sample_size(probes))
    return float(average_rhat), float(1 / inverse_ess)

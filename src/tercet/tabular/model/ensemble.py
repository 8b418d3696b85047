"""All that is kept for one target, and its draws at new rows."""

from dataclasses import dataclass

import numpy as np

from tercet.tabular.encoding import Encoded
from tercet.tabular.encoding.scaling import TargetScaling
from tercet.tabular.encoding.views import View
from tercet.tabular.model.baseline import LinearBaseline
from tercet.tabular.model.extrapolation import Beyond, widen
from tercet.tabular.model.member import Member

Moments = tuple[np.ndarray, np.ndarray]
"""Standardised means and noise variances, each `(draws, rows)`."""


@dataclass(frozen=True)
class Ensemble:
    """Members hold draws in proportion to their weights, so all draws count alike.

    Attributes:
        doubt_limit: The epistemic sd past which a row is extrapolating.
    """

    scaling: TargetScaling
    views: list[View]
    members: list[Member]
    beyond: Beyond
    baseline: LinearBaseline
    doubt_limit: float

    def moments(self, rows: Encoded) -> Moments:
        means, variances = pooled(self.members, self.views, rows.values)
        return widen(means, self.beyond.sd(rows), self.baseline_moments(rows)[0]), variances

    def extrapolating(self, rows: Encoded, moments: Moments) -> np.ndarray:
        doubt, noise = sds(moments)
        far_outside = self.beyond.sd(rows) > noise
        return (doubt > self.doubt_limit) | far_outside | rows.unknown.any(axis=1)

    def baseline_moments(self, rows: Encoded) -> Moments:
        return self.baseline.moments(self.views[0](rows.values))


def pooled(members: list[Member], views: list[View], values: np.ndarray) -> Moments:
    inputs = [view(values) for view in views]
    means, variances = zip(*(each.moments(inputs[each.view]) for each in members), strict=True)
    return np.concatenate(means), np.concatenate(variances)


def sds(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Each row's epistemic and aleatoric sd."""
    return moments[0].std(axis=0), np.sqrt(moments[1].mean(axis=0))

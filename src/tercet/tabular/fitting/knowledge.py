"""The terms that come of what the user knows, and whether the rows bear them out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from tercet.errors import TercetError
from tercet.files.names import quote
from tercet.likelihoods import Log, Straightened, Warp
from tercet.predictive import Predictive
from tercet.predictive.scores import pit_range
from tercet.rows import Rows
from tercet.tabular.detecting.layout import Layout
from tercet.tabular.encoding.roles import EXPOSURE, PRIOR_MEAN
from tercet.tabular.model.assumption import Assumption
from tercet.tabular.model.diagnostics import Finding
from tercet.tabular.settings import Settings
from tercet.terms.exposure import Exposure
from tercet.terms.monotone import Monotone
from tercet.terms.prior_mean import PriorMean

# Whole amounts, such as costs in pounds, are many times as often 0 as they are a few.
_A_FEW, _ZEROS_PER_FEW, _LEAST_USUAL_AMOUNT = 5, 10, 20
_LOG_REACH = 100  # times the largest target: a formula is followed on a log scale as far as this
_LEAST_SD_SHARE = 1e-3  # of the target's own sd, or float32 would not hold both
_STRETCHES = [(0, 1), (0, 1 / 2), (1 / 2, 1), (0, 1 / 4), (3 / 8, 5 / 8), (3 / 4, 1)]
_FEWEST_IN_A_STRETCH, _FALSE_ALARM, _LEAST_CORRELATION = 8, 2e-4, 0.15


@dataclass(frozen=True, kw_only=True)
class Knowledge:
    """Places among the encoded columns. `signs` has each monotone column's direction."""

    exposure: int | None
    prior_mean: int | None
    signs: dict[int, int]

    @classmethod
    def of(cls, layout: Layout) -> Self:
        places = {role: column for column, role in layout.roles.items()}
        signs = {
            column: role if isinstance(role, int) else 1
            for column, role in layout.roles.items()
            if not isinstance(role, str)
        }
        return cls(exposure=places.get(EXPOSURE), prior_mean=places.get(PRIOR_MEAN), signs=signs)

    @property
    def hidden(self) -> list[int]:
        """The columns that reach the mean only through their terms."""
        return [*self.signs, *([] if self.exposure is None else [self.exposure])]

    def support(self, found: Assumption, rows: Rows, settings: Settings) -> Assumption:
        """`found`, with the terms that are the same on every scale."""
        if self.exposure is not None:
            found = self._with_exposure(self.exposure, rows, found.step, settings)
        if self.signs:  # an atom's own chance could not follow the columns
            found = replace(found, hurdle=None, monotone=Monotone.fit(self.signs, rows.inputs))
        return replace(found, known_errors=rows.y_sd is not None)

    def warps(self, rows: Rows) -> list[Warp | None] | None:
        """The scales to try, if the terms settle that."""
        if self.exposure is not None or rows.y_sd is not None:
            return [None]
        if self.prior_mean is None:
            return None
        if min(rows.y.min(), rows.inputs[:, self.prior_mean].min()) <= 0:
            return [None]
        return [None, Straightened(Log(), high=float(_LOG_REACH * rows.y.max()))]

    def on_scale(self, scale: Assumption, rows: Rows) -> Assumption:
        """With a prior mean, the networks' unit is the sd of what that leaves."""
        if self.exposure is not None:
            return replace(scale, centre=0.0, sd=1.0)
        if self.prior_mean is None:
            return scale
        if scale.warp is not None:
            _require_positive(rows, self.prior_mean, "target_scale='log'")
        weight = rows.weight
        if rows.y_sd is not None:
            weight = weight / (1 + (rows.y_sd / rows.y_sd.mean()) ** 2)
            weight = weight / weight.mean() * rows.weight.mean()
        line = PriorMean.fit(self.prior_mean, rows.inputs, rows.y, weight, scale.warp is not None)
        scale = replace(scale, prior_mean=line)
        share = np.sqrt(weight @ scale.left_to_members(rows) ** 2 / max(weight.sum() - 2, 1))
        return replace(scale, sd=scale.sd * max(float(share), _LEAST_SD_SHARE))

    def _with_exposure(
        self, column: int, rows: Rows, step: float, settings: Settings
    ) -> Assumption:
        y, expected, formula = rows.y, rows.inputs[:, column], None
        if y.min() < 0:
            raise TercetError(
                f"an exposure needs counts or amounts, but the target {quote(rows.names[0])} is "
                f"negative in row {rows.label[y.argmin()]}"
            )
        if self.prior_mean is not None:
            _require_positive(rows, self.prior_mean, "an exposure")
            formula = PriorMean(column=self.prior_mean, intercept=0.0, slope=1.0, floor=1e-300)
            expected = expected * formula(rows.inputs)
        counts = step == 1 if settings.resolution != "auto" else _are_counts(rows.exact)
        return Assumption(
            low=0.0,
            step=float(counts),
            exposure=Exposure.fit(column, rows, expected, counts),
            prior_mean=formula,
        )


def on_directions(layout: Layout, rows: Rows, dist: Predictive) -> Iterator[Finding]:
    """Where the rows run against a direction, the curve goes flat and the residuals take over."""
    from scipy import stats

    signs, encoder = Knowledge.of(layout).signs, layout.encoder
    scores = np.mean(pit_range(dist, rows.y, rows.side), axis=0) if signs else np.zeros(0)
    for column, sign in signs.items():
        rank = pd.Series(sign * rows.inputs[:, column]).rank(pct=True).to_numpy()
        for start, stop in _STRETCHES:
            own = (start < rank) & (rank <= stop)
            if own.sum() < _FEWEST_IN_A_STRETCH or not (np.ptp(rank[own]) and np.ptp(scores[own])):
                continue
            test = stats.pearsonr(rank[own], scores[own], alternative="less")
            if test.pvalue < _FALSE_ALARM and test.statistic < -_LEAST_CORRELATION:
                where = "" if stop - start == 1 else ", over a part of its range"
                name = quote(encoder.columns[encoder.source[column]].name)
                yield Finding(
                    f"The rows run against the direction that was given for {name}{where}. The "
                    "model keeps the direction all the same; check it, or fit without it.",
                    True,
                )
                break


def _are_counts(y: np.ndarray) -> bool:
    if (y != np.round(y)).any():
        return False
    is_apart = np.sum(y == 0) > _ZEROS_PER_FEW * np.sum((y > 0) & (y <= _A_FEW))
    return not (is_apart and y.any() and np.median(y[y > 0]) > _LEAST_USUAL_AMOUNT)


def _require_positive(rows: Rows, column: int, why: str) -> None:
    if (values := rows.inputs[:, column]).min() <= 0:
        raise TercetError(
            f"with {why}, the prior mean must be above zero; it is {values.min():g} in row "
            f"{rows.label[values.argmin()]}"
        )

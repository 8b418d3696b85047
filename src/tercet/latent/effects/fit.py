"""A fitted random-intercept model: the split of its variance, its groups and its predictives."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats

from tercet.errors import TercetError, require_level
from tercet.latent.effects.counts import BinomialLogitNormal, PoissonLogNormal
from tercet.latent.effects.design import Design, as_column, as_frame
from tercet.latent.effects.families import FAMILIES
from tercet.latent.effects.outcomes import read_trials
from tercet.latent.variational.fit import VariationalFit
from tercet.predictive import PosteriorPredictive, Predictive
from tercet.predictive.numerics import Array

_DRAWS, _SHUFFLE = 144, 89  # Fibonacci numbers, which spread a lattice of two dimensions evenly


@dataclass(frozen=True, eq=False, repr=False)
class RandomEffectsFit(VariationalFit):
    """What `RandomEffects.fit` returns."""

    family: str
    _design: Design
    _labels: pd.Index
    _scale: float  # the outcome was fitted in these units
    _given: dict[str, bool]  # whether the fit had an offset, and trials

    @property
    def group_effects(self) -> pd.DataFrame:
        """Per group: its `rows`, its `effect` on the linear predictor, and that effect's `sd`."""
        mean, variance, slopes = self._effects()
        sd = np.sqrt(variance + self._doubt(slopes))
        rows = np.bincount(self._criterion.units.groups)
        return pd.DataFrame({"rows": rows, "effect": mean, "sd": sd}, self._labels.rename("group"))

    def between_share(self, *, level: float = 0.95) -> pd.Series:
        """The share of the unexplained variance that lies between groups (Gaussian family).

        This intraclass correlation comes as `estimate`, `se`, `lower` and `upper`.
        """
        require_level("level", level)
        if self.family != "gaussian":
            raise TercetError(f"between_share needs the gaussian family; got {self.family!r}")
        between, within = self.params.iloc[-2:]
        ratio, se = between / within, np.nan
        if between == 0:
            ends = np.array(self._inference(-2, level)[2:]) / within
        else:
            gradient = (self._jacobian[-2] - ratio * self._jacobian[-1]) / within
            se = np.sqrt(gradient @ self._sandwich.plain @ gradient) / (1 + ratio) ** 2
            ends = np.array(self._contrast(ratio, gradient, level, positive=True)[2:])
        values = [ratio / (1 + ratio), se, *(ends / (1 + ends))]
        return pd.Series(values, ["estimate", "se", "lower", "upper"])

    def predict(
        self, X: Any = None, groups: Any = None, offset: Any = None, trials: Any = None
    ) -> Array:
        """The mean of `predict_distribution`."""
        return self.predict_distribution(X, groups, offset, trials).mean()

    def predict_distribution(
        self, X: Any = None, groups: Any = None, offset: Any = None, trials: Any = None
    ) -> Predictive:
        """The distribution of a new outcome for each row, parameter doubt included.

        A row of a known group uses what was learned of its effect. Any other label, or no
        `groups`, means a new group, whose effect counts as aleatoric.
        """
        for name, value in (("offset", offset), ("trials", trials)):
            if self._given[name] and value is None:
                raise TercetError(f"this model was fitted with {name}, so pass {name}= here too")
        lengths = [len(value) for value in (groups, offset, trials) if np.ndim(value)]
        frame = as_frame(X, max(lengths, default=1) if X is None else None)
        matrix, rows = self._design.matrix(frame), len(frame)
        trials, group = read_trials(self.family, trials, rows), self._find(groups, rows)
        known, fixed = group >= 0, matrix.shape[1]
        effect, effect_variance, slopes = self._effects()

        mean = matrix @ self.params.to_numpy()[:fixed] + known * effect[group]
        mean += as_column("offset", 0.0 if offset is None else offset, rows).to_numpy()
        gradient = matrix @ self._jacobian[:fixed] + known[:, None] * slopes[group]
        epistemic = known * effect_variance[group] + self._doubt(gradient)
        # Maximum likelihood takes the fixed effects as known, and so finds the effects too alike.
        shortfall = self._doubt(slopes).mean()
        between = ~known * (self.params["group_variance"] + shortfall)
        if self.family == "poisson":
            return PoissonLogNormal(mean, between, epistemic)
        if self.family == "binomial":
            return BinomialLogitNormal(mean, between, epistemic, trials)
        aleatoric = between + self.params["noise_variance"]
        gradient = ~known[:, None] * self._jacobian[-2] + self._jacobian[-1]
        return _student(mean, epistemic, aleatoric, 2 * aleatoric**2 / self._doubt(gradient))

    def _find(self, groups: Any, rows: int) -> Array:
        """Each row's group number; -1 for a new group."""
        labels = np.asarray(groups, dtype=None if hasattr(groups, "dtype") else object)
        if labels.shape not in ((), (rows,)):
            raise TercetError(f"groups must have one label per row, ({rows},); got {labels.shape}")
        labels = np.broadcast_to(labels, rows)
        found = self._labels.get_indexer(labels)
        # A label is the same group whether it was read as 308 or as "308".
        spelt = {str(label): number for number, label in enumerate(self._labels)}
        found[found < 0] = [spelt.get(str(label), -1) for label in labels[found < 0]]
        return found

    def _effects(self) -> tuple[Array, Array, Array]:
        """Each effect's mean and variance under q, and the mean's gradient in the parameters."""
        psi, scale = self._at.psi, self._scale * (self.params["group_variance"] > 0)
        slopes = self._at.sensitivity[:, 0, self._free]
        return scale * psi[:, 0], (scale * np.exp(psi[:, 1])) ** 2, scale * slopes

    def _doubt(self, gradients: Array) -> Array:
        return ((gradients @ self._sandwich.corrected) * gradients).sum(axis=1)

    def _checks_centre(self) -> bool:
        return self.family != "gaussian"

    def _title(self) -> str:
        sizes = np.bincount(self._criterion.units.groups)
        each = f"{sizes.min():,}" + (f" to {sizes.max():,}" if np.ptp(sizes) else "")
        return (
            f"{FAMILIES[self.family].title} random intercepts: {sizes.sum():,} rows in "
            f"{self.n_units:,} groups of {each}"
        )

    def _findings(self, level: float) -> list[str]:
        findings = []
        if self.family == "gaussian":
            share = self.between_share(level=level)
            findings.append(
                f"{share['estimate']:.1%} of the unexplained variance lies between groups "
                f"({100 * level:g}% interval {share['lower']:.1%} to {share['upper']:.1%})."
            )
        references = [
            f"{name}[{levels[0]}]"
            for name, levels in self._design.levels.items()
            if levels is not None
        ]
        if references:
            findings.append(f"Categories are compared with {', '.join(references)}.")
        return findings


def _student(mean: Array, epistemic: Array, aleatoric: Array, df: Array) -> PosteriorPredictive:
    """A mixture over the mean, and over a noise variance known to `df` degrees of freedom."""
    ranks = (np.arange(_DRAWS) + 0.5) / _DRAWS
    normal = scipy.stats.norm.ppf(ranks)
    draws = mean + np.sqrt(epistemic) * (normal / normal.std())[:, None]
    df, which = np.unique(np.maximum(df, 3), return_inverse=True)
    shuffled = ranks[np.arange(_DRAWS) * _SHUFFLE % _DRAWS]
    inflation = df / scipy.stats.chi2.ppf(shuffled[:, None], df)
    return PosteriorPredictive(draws, aleatoric * inflation[:, which])

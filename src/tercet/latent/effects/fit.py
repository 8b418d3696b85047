"""A fitted random-effects model: the split of its variance, its groups and its predictives."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tercet.errors import TercetError, require_level
from tercet.latent.effects.design import FixedEffects, as_column, as_frame
from tercet.latent.effects.families import FAMILIES
from tercet.latent.effects.groups import find_groups
from tercet.latent.effects.outcomes import read_trials
from tercet.latent.effects.parameters import Parameters
from tercet.latent.effects.prediction import (
    Effects,
    JointBinomial,
    JointPoisson,
    posterior_effects,
    student,
)
from tercet.latent.effects.sharing import Sharing, square_root
from tercet.latent.effects.strata import ModelErrors, Strata, variance_interval
from tercet.latent.variational.fit import VariationalFit
from tercet.latent.variational.sandwich import Errors, Sandwich, critical_value, uncoupled
from tercet.predictive import Predictive
from tercet.predictive.numerics import Array

# An entry of the covariance's root within this many standard errors of zero counts as zero.
_VANISHED = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class RandomEffectsFit(VariationalFit):
    """What `RandomEffects.fit` returns."""

    _reporting: Parameters
    family: str
    _design: FixedEffects
    _labels: pd.Index
    _given: dict[str, bool]  # whether the fit had an offset, and trials

    @property
    def objective(self) -> float:
        """The ELBO; for the Gaussian family, or once `corrected`, the log likelihood."""
        return float(self._at.value - self._sizes.sum() * np.log(self._reporting.scale))

    @property
    def model_based(self) -> bool:
        """Whether the errors trust the model, as there are too few groups for a sandwich."""
        return self.n_units <= len(self._free)

    @property
    def notes(self) -> list[str]:
        """Reservations about this fit, as plain sentences."""
        notes = super().notes
        if self._vanished[: len(self._varying)].any() and not self._vanished.all():
            notes.append(
                "The covariance of the groups' effects is estimated as singular: a slope has no "
                "scatter of its own. The intervals show how much it could have."
            )
        return notes

    @property
    def group_effects(self) -> pd.DataFrame:
        """Per group: its `rows`, its `effect` on the intercept, and that effect's `sd`.

        Each slope adds `slope[name]`, the group's departure from the common slope, and
        `slope_sd[name]`.
        """
        effects, columns = self._effects, {"rows": self._sizes}
        for name, w in zip(self._varying, self._reporting.effect_basis, strict=True):
            value, sd = f"slope[{name}]", f"slope_sd[{name}]"
            if name == "intercept":
                value, sd = "effect", "sd"
            columns[value] = effects.mean @ w
            columns[sd] = np.sqrt(w @ effects.covariance @ w + self._doubt(w @ effects.gradient))
        return pd.DataFrame(columns, self._labels.rename("group"))

    @property
    def group_covariance(self) -> pd.DataFrame:
        """The covariance between groups of their intercepts and slopes."""
        basis = self._reporting.scale * self._reporting.effect_basis
        return pd.DataFrame(basis @ self._covariance @ basis.T, self._varying, self._varying)

    def between_share(self, *, level: float = 0.95) -> pd.Series:
        """The share of the unexplained variance that lies between groups (Gaussian family).

        This intraclass correlation comes as `estimate`, `se`, `lower` and `upper`. With slopes,
        the variance between groups is its average over the fitted rows.
        """
        require_level("level", level)
        if self.family != "gaussian":
            raise TercetError(f"between_share needs the gaussian family; got {self.family!r}")
        # The columns w are orthonormal over the rows, so the average of w' S w is the trace.
        theta, between, strata = self._at.theta, self._reporting.between, self._strata
        noise = np.exp(theta[-1])
        ratio, se = np.trace(self._covariance) / noise, np.nan
        error = strata.error(np.eye(len(self._varying)) / noise, in_log_noise=-ratio)
        ends = variance_interval(ratio, error, level, strata.between, over=strata.within)
        if ratio > 0:
            gradient = np.zeros(len(theta))
            derivatives = self._reporting.covariance.matrix(theta[between])[1]
            gradient[between], gradient[-1] = np.trace(derivatives) / noise, -ratio
            se = np.sqrt(gradient @ self._errors.plain @ gradient) / (1 + ratio) ** 2
            if not self.model_based:
                found = self._contrast(ratio, gradient, level, positive=True)
                ends = np.array(_spanning(ends, found[2:]))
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

        A row of a known group uses what was learned of its effects. Any other label, or no
        `groups`, means a new group, whose effects count as aleatoric. In a sample, all rows
        share the parameters, and rows with one label share their effects.
        """
        for name, value in (("offset", offset), ("trials", trials)):
            if self._given[name] and value is None:
                raise TercetError(f"this model was fitted with {name}, so pass {name}= here too")
        lengths = [len(value) for value in (groups, offset, trials) if np.ndim(value)]
        frame = as_frame(X, max(lengths, default=1) if X is None else None)
        matrix, rows, parameters = self._design.matrix(frame), len(frame), self._reporting
        trials = read_trials(self.family, trials, rows)
        group, effects = find_groups(self._labels, groups, rows), self._effects
        w = matrix[:, parameters.varying] @ parameters.effect_basis
        known, new = w * (group >= 0)[:, None], w * (group < 0)[:, None]
        which, strata = group.clip(0), self._strata

        mean = matrix @ self.params.to_numpy()[parameters.fixed]
        mean += (known * effects.mean[which]).sum(axis=1)
        mean += as_column("offset", 0.0 if offset is None else offset, rows).to_numpy()
        gradient = matrix @ self._jacobian[parameters.fixed]
        gradient += np.einsum("na,nap->np", known, effects.gradient[which])
        own = np.einsum("na,nab->nb", known, square_root(effects.covariance)[which])
        own += parameters.scale * new @ square_root(strata.unbiased)
        sharing = Sharing(gradient @ square_root(self._errors.corrected), own, group)
        between, epistemic = sharing.variances()
        if self.family == "poisson":
            return JointPoisson(mean, between, epistemic, sharing)
        if self.family == "binomial":
            return JointBinomial(mean, between, epistemic, trials, sharing)

        noise = self.params["noise_variance"] * strata.within.inflation
        readouts = parameters.scale**2 * new[:, :, None] * new[:, None, :]
        # Satterthwaite (1946): an estimated variance v with the standard error e is like a scaled
        # chi-square on df = 2 (v / e)^2. Here v is the noise plus a new group's w' S w.
        error = strata.error(strata.between.error_inflation * readouts, in_log_noise=noise)
        return student(mean, sharing, noise, df=2 * ((between + noise) / error) ** 2)

    @functools.cached_property
    def _sizes(self) -> Array:
        return np.bincount(self._criterion.data.groups)

    @functools.cached_property
    def _varying(self) -> list[str]:
        return self._reporting.names[self._reporting.varying].tolist()

    @functools.cached_property
    def _vanished(self) -> Array:
        """Which parameters of the effects' covariance are zero, as they were fitted."""
        between = self._reporting.between
        if len(self._varying) == 1:
            return ~self._free[between]
        curvature = -np.diag(self._at.hessians.sum(axis=0))[between]
        return self._at.theta[between] ** 2 * curvature < _VANISHED**2

    @functools.cached_property
    def _at_zero(self) -> Array:
        at_zero = ~self._free
        at_zero[self._reporting.between] = self._vanished.all()
        return at_zero

    @functools.cached_property
    def _covariance(self) -> Array:
        """S, in the units of the fit."""
        fitted = self._reporting.covariance.matrix(self._at.theta[self._reporting.between])[0]
        return fitted * ~self._vanished.all()

    @functools.cached_property
    def _effects(self) -> Effects:
        factor = self._criterion.model.factor
        return posterior_effects(self._at, self._free, factor, self._reporting)

    @functools.cached_property
    def _strata(self) -> Strata:
        model, data = self._criterion.model, self._criterion.data
        params, latents = (
            model.layout.unpack(self._at.theta, np),
            model.factor.moments(self._at.psi),
        )
        weights = FAMILIES[self.family].weights(params, latents[0], data)
        return Strata(data, weights, self._covariance, has_noise=self.family == "gaussian")

    @functools.cached_property
    def _errors(self) -> Errors:
        scores, hessians = self._free_part(self._at.scores, self._at.hessians)
        if self.model_based:
            return ModelErrors(hessians.sum(axis=0), self._strata)
        fixed = self._reporting.fixed.stop
        working = uncoupled(hessians, np.arange(scores.shape[1]) >= fixed)
        # A group's curvature in a variance is mostly its own squared residual, not its leverage.
        working[:, fixed:, fixed:] = working[:, fixed:, fixed:].mean(axis=0)
        return Sandwich(scores, hessians, working)

    def _inference(self, index: int, level: float) -> tuple[float, float, float, float]:
        """A variance's interval starts from the model's own, which stands at zero too."""
        parameters, strata = self._reporting, self._strata
        if index < parameters.fixed.stop:
            return super()._inference(index, level)
        estimate, positive = self.params.iloc[index], parameters.positive[index]
        if index < parameters.between.stop:
            stratum = strata.between
            error = strata.error(parameters.readouts[index - parameters.between.start])
        else:
            stratum = strata.within
            error = strata.error(np.zeros_like(self._covariance), in_log_noise=estimate)
        if positive:
            lower, upper = variance_interval(estimate, error, level, stratum)
        else:
            reach = critical_value(level, stratum.df) * error * stratum.inflation
            lower, upper = estimate - reach, estimate + reach
        if self._at_zero[index]:
            return np.nan, np.nan, lower, upper
        found = self._contrast(estimate, self._jacobian[index], level, positive)
        # A covariance takes the wider interval whole, so that its p-value agrees with it.
        if self.model_based or (not positive and found[3] < upper):
            return error * stratum.inflation, stratum.df, lower, upper
        return found[0], found[1], *_spanning((lower, upper), found[2:])

    def _doubt(self, gradients: Array) -> Array:
        return ((gradients @ self._errors.corrected) * gradients).sum(axis=1)

    def _checks_centre(self) -> bool:
        return self.family != "gaussian"

    def _title(self) -> str:
        sizes = self._sizes
        each = f"{sizes.min():,}" + (f" to {sizes.max():,}" if np.ptp(sizes) else "")
        effects = "intercepts and slopes" if len(self._varying) > 1 else "intercepts"
        return (
            f"{FAMILIES[self.family].title} random {effects}: {sizes.sum():,} rows in "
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

    def _legend(self) -> str:
        if self.model_based:
            return (
                "std err: model-based. adj err: corrected for few groups. Intervals and p-values "
                "use adj err and Student's t on Satterthwaite's df; for a variance, chi-square."
            )
        return f"{super()._legend()} A variance's interval also spans the model's own."

    def _notes_on_few_groups(self) -> list[str]:
        if not self.model_based:
            return super()._notes_on_few_groups()
        return [
            f"{self.n_units} groups are too few for sandwich errors on {len(self._free)} "
            "parameters, so the errors are model-based: they hold only if the model is right, "
            "as when no other slope varies by group."
        ]


def _spanning(model: Array, sandwich: tuple[float, float]) -> tuple[float, float]:
    """A variance's interval under the model, stretched over the sandwich's.

    Few groups say little of their kurtosis, so the sandwich alone is often too narrow. The model
    alone is too narrow where the tails are heavy.
    """
    return min(model[0], sandwich[0]), max(model[1], sandwich[1])

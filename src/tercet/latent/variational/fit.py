"""What a fit returns: estimates, standard errors, intervals and checks."""

import dataclasses
import functools
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import pandas as pd
import scipy.stats

from tercet.errors import TercetError, require_choice, require_level
from tercet.latent.variational.consistency import ConsistencyTest, judge, simulated_profile
from tercet.latent.variational.criterion import Criterion
from tercet.latent.variational.marginal import Marginal, exact_profile
from tercet.latent.variational.maximise import advance, listed, require_peak
from tercet.latent.variational.profile import Profile, ascent, curvatures, profile
from tercet.latent.variational.sandwich import (
    Sandwich,
    critical_value,
    inverse_root,
    positive_interval,
)
from tercet.predictive.numerics import Array, Key

NOTABLE_DISTANCE = 0.3  # standard errors off centre, at which a 95% interval covers 94%
_FEW_UNITS = 10
# The log likelihood that a correction may lose before it is shortened: one standard error's worth.
_OVERSHOOT = 0.5
_MAX_CORRECTIONS = 20


class FitWarning(UserWarning):
    """A fit whose results stand, with a reservation that its `notes` repeat."""


class Summary(str):
    """Text that shows as itself at a prompt, as it does in `print`."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, eq=False)
class Reporting:
    """From `theta` to the user's units: `shift + matrix @ theta`, then exp where `logged`."""

    names: Array
    logged: Array
    matrix: Array
    shift: Array
    log_jacobian: float = 0.0  # of the rescaled data, to be added to the criterion

    def values(self, theta: Array) -> Array:
        values = self.shift + self.matrix @ theta
        return np.exp(values, out=values, where=self.logged)

    def jacobian(self, theta: Array) -> Array:
        return np.where(self.logged, self.values(theta), 1.0)[:, None] * self.matrix


@dataclass(frozen=True, eq=False, repr=False)
class VariationalFit:
    """The shared parameters of a latent-variable model, with error bars."""

    _criterion: Criterion
    _at: Profile
    _free: Array  # false where a positive parameter is estimated at zero
    _reporting: Reporting
    _corrected: bool  # by a step on the true likelihood, whose derivatives `_at` then holds

    @property
    def n_units(self) -> int:
        return self._criterion.count

    @property
    def params(self) -> pd.Series:
        """The estimates."""
        return self._series(np.where(self._free, self._reporting.values(self._at.theta), 0.0))

    @property
    def bse(self) -> pd.Series:
        """Sandwich standard errors; NaN for a parameter estimated at zero."""
        return self._series(np.sqrt(np.diag(self.cov_params())))

    @property
    def objective(self) -> float:
        """The ELBO over all units, constants included; after `one_step`, the log likelihood."""
        return float(self._at.value + self._reporting.log_jacobian)

    @property
    def variational_params(self) -> Array:
        """Each unit's `psi`, `(units, q)`. A Gaussian factor's begins with its mean."""
        return self._at.psi

    @property
    def notes(self) -> list[str]:
        """Reservations about this fit, as plain sentences."""
        names, notes = self._reporting.names, []
        for name in names[~self._free]:
            notes.append(
                f"{listed([name])} is estimated at zero, where it has no standard error. Its "
                "interval shows how large it could be; the other errors take it as zero."
            )
        borrowed = self._variances(self._sandwich.unreplicated)
        alone = borrowed > 0.01 * self._variances(self._sandwich.plain)
        if alone.any():
            notes.append(
                f"A single unit decides {listed(names[alone])}, so that error relies on the model "
                "being right."
            )
        if self.n_units < _FEW_UNITS:
            notes.append(
                f"With only {self.n_units} units the sandwich errors are unreliable; use the "
                "intervals, which allow for that."
            )
        if self._checks_centre() and (distance := self.distance_to_ml).max() > NOTABLE_DISTANCE:
            notes.append(
                f"{distance.idxmax()!r} lies about {distance.max():.1f} standard errors from its "
                "maximum likelihood estimate, so its interval is off centre. Call one_step()"
                + (" again." if self._corrected else ".")
            )
        return notes

    @functools.cached_property
    def distance_to_ml(self) -> pd.Series:
        """How far each estimate is from maximum likelihood, in standard errors, to first order."""
        scores = (self._at if self._corrected else Marginal(self._criterion, self._at)).scores
        step = self._sandwich.profiled @ scores.sum(axis=0)[self._free]
        return np.abs(self._jacobian @ step) / self.bse

    def cov_params(self, kind: str = "sandwich") -> pd.DataFrame:
        """The covariance of `params`.

        Args:
            kind: "sandwich"; "corrected", the sandwich adjusted for few units, as intervals use
                it; "profiled", which trusts the model; or "naive", which holds the variational
                parameters still and is too small.
        """
        require_choice("kind", kind, ("sandwich", "corrected", "profiled", "naive"))
        if kind == "naive":
            root = inverse_root(self._at.frozen_hessian[np.ix_(self._free, self._free)])
            inner = root @ root.T
        else:
            inner = getattr(self._sandwich, "plain" if kind == "sandwich" else kind)
        covariance = self._jacobian @ inner @ self._jacobian.T
        covariance[~self._free] = covariance[:, ~self._free] = np.nan
        return pd.DataFrame(covariance, self.params.index, self.params.index)

    def conf_int(self, *, level: float = 0.95) -> pd.DataFrame:
        """Confidence intervals, corrected for few units; the columns are `lower` and `upper`."""
        return self.table(level=level)[["lower", "upper"]]

    def table(self, *, level: float = 0.95) -> pd.DataFrame:
        """Per parameter: `estimate`, `se`, `corrected_se`, `df`, `p_value`, `lower`, `upper`.

        The p-value tests zero, so a positive parameter has none.
        """
        require_level("level", level)
        rows = [self._inference(index, level) for index in range(len(self._free))]
        table = pd.DataFrame(rows, self.params.index, ["corrected_se", "df", "lower", "upper"])
        table.insert(0, "estimate", self.params)
        table.insert(1, "se", self.bse)
        p_value = 2 * scipy.stats.t.sf((self.params / table["corrected_se"]).abs(), table["df"])
        table.insert(4, "p_value", np.where(self._reporting.logged, np.nan, p_value))
        return table

    def summary(self, *, level: float = 0.95) -> Summary:
        """The table of estimates as text, with how it was made and any notes."""
        table = self.table(level=level)
        tail = (1 - level) / 2
        formats = ["{:.6g}", "{:.4g}", "{:.4g}", "{:.1f}", "{:.3f}", "{:.6g}", "{:.6g}"]
        body = table.to_string(
            header=[
                "estimate",
                "std err",
                "adj err",
                "df",
                "P>|t|",
                f"[{tail:g}",
                f"{1 - tail:g}]",
            ],
            formatters=[pattern.format for pattern in formats],
            na_rep="-",
            col_space=dict(zip(table.columns, [10, 9, 9, 6, 6, 10, 10], strict=True)),
        ).splitlines()
        width = len(body[0])
        method = (
            "std err: sandwich. adj err: with Kauermann and Carroll's correction for few units. "
            "Intervals and p-values use adj err and Student's t on Bell and McCaffrey's df."
        )
        name = "one-step corrected, log likelihood" if self._corrected else "variational EM, ELBO"
        lines = [self._title(), f"{name} {self.objective:.4f}", "=" * width]
        lines += [body[0], "-" * width, *body[1:], "=" * width]
        paragraphs = [*self._findings(level), method, *(f"Note: {note}" for note in self.notes)]
        return Summary("\n".join(lines + [textwrap.fill(text, width) for text in paragraphs]))

    def consistency_test(self, key: Key, n_simulations: int | None = None) -> ConsistencyTest:
        """Test whether more data would bring these estimates to the truth, if the model holds.

        The sandwich repairs an interval's width, never its centre. Enough simulated units reject
        any bias at all, so read its size in `.table["bias_in_se"]`.

        Args:
            key: a JAX key or an integer seed.
            n_simulations: units to simulate. By default 25 for each real one and at least
                10,000, but no more than about two million rows.
        """
        if self._corrected:
            raise TercetError("the test is for variational estimates: run it before one_step")
        simulated = simulated_profile(self._criterion, self._at.theta, key, n_simulations)
        scores, hessians = self._free_part(simulated.scores, simulated.hessians)
        return judge(scores, hessians.mean(axis=0), self._jacobian, self.bse)

    def one_step(self, information: str = "hessian") -> Self:
        """The fit after one step up the true likelihood, which removes most variational bias.

        Its errors are the true likelihood's sandwich. Repeat it to reach maximum likelihood.

        Args:
            information: "hessian" for Newton's step, or "outer" for the outer product of the
                scores, which is worse with few units.
        """
        require_choice("information", information, ("hessian", "outer"))

        def evaluate(theta: Array, near: Profile) -> Profile:
            return exact_profile(self._criterion, profile(self._criterion, theta, near))

        free, at = self._free, exact_profile(self._criterion, self._at)
        for _ in range(_MAX_CORRECTIONS):
            scores, hessians = self._free_part(at.scores, at.hessians)
            hessian = hessians.sum(axis=0) if information == "hessian" else -scores.T @ scores
            step = np.zeros(len(free))
            step[free] = ascent(scores.sum(axis=0), hessian, self._reporting.logged[free])[0]
            at = advance(evaluate, at, step, _OVERSHOOT) or at
            # A step that lands where the likelihood is not concave has no errors: take another.
            hessian = self._free_part(at.scores, at.hessians)[1].sum(axis=0)
            if curvatures(hessian)[0][0] > 0:
                break
        require_peak(hessian, self._reporting.names[free])
        return announced(dataclasses.replace(self, _at=at, _corrected=True), known=self.notes)

    def __repr__(self) -> str:
        return str(self.summary())

    def _checks_centre(self) -> bool:
        """Whether `notes` should pay for `distance_to_ml`."""
        return self._corrected

    def _title(self) -> str:
        return f"Latent-variable model of {self.n_units:,} units"

    def _findings(self, level: float) -> list[str]:
        return []

    def _series(self, values: Array) -> pd.Series:
        return pd.Series(values, self._reporting.names.tolist())

    def _free_part(self, scores: Array, hessians: Array) -> tuple[Array, Array]:
        return scores[:, self._free], hessians[:, self._free][:, :, self._free]

    @functools.cached_property
    def _sandwich(self) -> Sandwich:
        return Sandwich(*self._free_part(self._at.scores, self._at.hessians))

    @functools.cached_property
    def _jacobian(self) -> Array:
        """d params / d (the free part of theta)."""
        return self._reporting.jacobian(self._at.theta)[:, self._free]

    def _variances(self, covariance: Array) -> Array:
        return ((self._jacobian @ covariance) * self._jacobian).sum(axis=1)

    def _inference(self, index: int, level: float) -> tuple[float, float, float, float]:
        """One parameter's corrected error, degrees of freedom and interval."""
        estimate = self._reporting.values(self._at.theta)[index]
        if not self._free[index]:
            # At zero the curvature is lost, but the scores still say how large it could be.
            error = estimate / np.linalg.norm(self._at.scores[:, index])
            critical = critical_value(level, self.n_units - 1)
            return np.nan, np.nan, *positive_interval(0.0, error, critical, self.n_units)
        positive = self._reporting.logged[index]
        return self._contrast(estimate, self._jacobian[index], level, positive)

    def _contrast(
        self, estimate: float, gradient: Array, level: float, positive: bool
    ) -> tuple[float, float, float, float]:
        """The same for any function of the parameters, given its gradient in the free ones."""
        error = np.sqrt(gradient @ self._sandwich.corrected @ gradient)
        df = self._sandwich.degrees_of_freedom(gradient)
        critical = critical_value(level, df)
        if positive:
            return error, df, *positive_interval(estimate, error, critical, self.n_units)
        return error, df, estimate - critical * error, estimate + critical * error


Fit = TypeVar("Fit", bound=VariationalFit)


def announced(fit: Fit, known: Sequence[str] = ()) -> Fit:
    """`fit`, after warning the caller's caller of each note that is not `known` already."""
    for note in fit.notes:
        if note not in known:
            warnings.warn(note, FitWarning, stacklevel=3)
    return fit

"""What a fit returns: estimates, standard errors, intervals and checks."""

import dataclasses
import enum
import functools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import pandas as pd
import scipy.stats

from tercet.errors import TercetError, TrainingError, require_choice, require_level
from tercet.files.names import list_names
from tercet.latent.variational.consistency import ConsistencyTest, judge, simulated_criterion
from tercet.latent.variational.criterion import Criterion
from tercet.latent.variational.marginal import Marginal, exact_profile
from tercet.latent.variational.maximise import advance, require_peak
from tercet.latent.variational.profile import Profile, ascent, curvatures, profile
from tercet.latent.variational.sandwich import (
    Errors,
    Sandwich,
    critical_value,
    inverse,
    positive_interval,
    uncoupled,
)
from tercet.latent.variational.summary import Summary, lay_out
from tercet.predictive.numerics import Array

NOTABLE_DISTANCE = 0.3  # standard errors off centre, at which a 95% interval covers 94%
_FEW_GROUPS = 10
# The log likelihood that a correction may lose before it is shortened: one standard error's worth.
_OVERSHOOT = 0.5
_MAX_CORRECTIONS = 20
_ARRIVED = 0.01  # standard errors from maximum likelihood, at which corrections stop


class FitWarning(UserWarning):
    """A fit whose results stand, with a reservation that its `notes` repeat."""


class Method(enum.Enum):
    """How the estimates were reached, in the words that a summary puts before the objective."""

    VARIATIONAL = "variational EM, ELBO"
    ONE_STEP = "one-step corrected, log likelihood"
    MAXIMUM_LIKELIHOOD = "corrected to maximum likelihood, log likelihood"


@dataclass(frozen=True, eq=False)
class Reporting:
    """From `theta` to the parameters that the user sees. Positive ones were fitted as logs."""

    names: Array
    positive: Array

    def values(self, theta: Array) -> Array:
        return np.exp(theta, out=theta.copy(), where=self.positive)

    def jacobian(self, theta: Array) -> Array:
        return np.diag(np.where(self.positive, self.values(theta), 1.0))


@dataclass(frozen=True, eq=False, repr=False)
class VariationalFit:
    """The shared parameters of a latent-variable model, with error bars."""

    _criterion: Criterion
    _at: Profile
    _free: Array  # false where a positive parameter is estimated at zero
    _reporting: Reporting
    _method: Method

    @property
    def n_units(self) -> int:
        return self._criterion.count

    @property
    def corrected(self) -> bool:
        """Whether steps on the true likelihood have moved the variational estimates."""
        return self._method is not Method.VARIATIONAL  # `_at` then holds that one's derivatives

    @property
    def params(self) -> pd.Series:
        """The estimates."""
        return self._series(np.where(self._at_zero, 0.0, self._reporting.values(self._at.theta)))

    @property
    def bse(self) -> pd.Series:
        """Sandwich standard errors; NaN for a parameter estimated at zero."""
        return self._series(np.sqrt(np.diag(self.cov_params()).clip(0)))

    @property
    def objective(self) -> float:
        """The ELBO over all groups, constants included; once `corrected`, the log likelihood."""
        return float(self._at.value)

    @property
    def variational_params(self) -> Array:
        """Each group's `psi`, `(groups, q)`. A Gaussian factor's begins with its mean."""
        return self._at.psi

    @property
    def notes(self) -> list[str]:
        """Reservations about this fit, as plain sentences."""
        names, notes = self._reporting.names, []
        for name in names[self._at_zero & self._reporting.positive]:
            notes.append(
                f"{list_names([name])} is estimated at zero, where it has no standard error. Its "
                "interval shows how large it could be; the other errors take it as zero."
            )
        borrowed = self._variances(self._errors.unreplicated)
        alone = (borrowed > 0.01 * self._variances(self._errors.plain)) & ~self._at_zero
        if alone.any():
            notes.append(
                f"A single group decides {list_names(names[alone])}, so that error relies on the "
                "model being right."
            )
        notes += self._notes_on_few_groups()
        if self._checks_centre() and (distance := self.distance_to_ml).max() > NOTABLE_DISTANCE:
            notes.append(
                f"{distance.idxmax()!r} lies about {distance.max():.1f} standard errors from its "
                "maximum likelihood estimate, so its interval is off centre. Call one_step()"
                + (" again." if self.corrected else ".")
            )
        return notes

    @functools.cached_property
    def distance_to_ml(self) -> pd.Series:
        """How far each estimate is from maximum likelihood, in standard errors, to first order."""
        scores = (self._at if self.corrected else Marginal(self._criterion, self._at)).scores
        step = self._errors.profiled @ scores.sum(axis=0)[self._free]
        return np.abs(self._jacobian @ step) / self.bse

    def cov_params(self, kind: str = "sandwich") -> pd.DataFrame:
        """The covariance of `params`.

        Args:
            kind: "sandwich"; "corrected", the sandwich adjusted for few groups, as intervals use
                it; "profiled", which trusts the model; or "naive", which holds the variational
                parameters still and is too small.
        """
        require_choice("kind", kind, ("sandwich", "corrected", "profiled", "naive"))
        if kind == "naive":
            inner = inverse(self._at.frozen_hessian[np.ix_(self._free, self._free)])
        else:
            inner = getattr(self._errors, "plain" if kind == "sandwich" else kind)
        covariance = self._jacobian @ inner @ self._jacobian.T
        covariance[self._at_zero] = covariance[:, self._at_zero] = np.nan
        return pd.DataFrame(covariance, self.params.index, self.params.index)

    def conf_int(self, *, level: float = 0.95) -> pd.DataFrame:
        """Confidence intervals, corrected for few groups; the columns are `lower` and `upper`."""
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
        table.insert(4, "p_value", np.where(self._reporting.positive, np.nan, p_value))
        return table

    def summary(self, *, level: float = 0.95) -> Summary:
        """The table of estimates as text, with how it was made and any notes."""
        heading = [self._title(), f"{self._method.value} {self.objective:.4f}"]
        paragraphs = [*self._findings(level), self._legend()]
        paragraphs += [f"Note: {note}" for note in self.notes]
        return lay_out(heading, self.table(level=level), level, paragraphs)

    def consistency_test(self, seed: int = 0, n_simulations: int | None = None) -> ConsistencyTest:
        """Test whether more data would bring these estimates to the truth, if the model holds.

        The sandwich repairs an interval's width, never its centre. Enough simulated groups reject
        any bias at all, so read its size in `.table["bias_in_se"]`. It looks only near the fit.

        Args:
            n_simulations: groups to simulate. By default 25 for each real one and at least
                10,000, but no more than about two million rows.
        """
        if self._method is Method.ONE_STEP:
            raise TercetError("the test is for variational estimates: run it before one_step")
        fresh = simulated_criterion(self._criterion, self._at.theta, seed, n_simulations)
        simulated = profile(fresh, self._at.theta)
        if self.corrected:  # The estimates rest on the quadrature now, so that is what to test.
            simulated = exact_profile(fresh, simulated)
        scores, hessians = self._free_part(simulated.scores, simulated.hessians)
        return judge(scores, hessians.mean(axis=0), self._jacobian, self.bse)

    def one_step(self, information: str = "hessian") -> Self:
        """The fit after one step up the true likelihood, which removes most variational bias.

        Its errors are the true likelihood's sandwich. Repeat it to reach maximum likelihood.

        Args:
            information: "hessian" for Newton's step, or "outer" for the outer product of the
                scores, which is worse with few groups.
        """
        require_choice("information", information, ("hessian", "outer"))
        return announced(self._stepped(information), known=self.notes)

    def __repr__(self) -> str:
        return str(self.summary())

    def _maximum_likelihood(self) -> Self:
        """The fit after as many steps as it takes to reach the top of the true likelihood."""
        fit = self
        for _ in range(_MAX_CORRECTIONS):
            fit = fit._stepped("hessian")
            if fit.distance_to_ml.max() < _ARRIVED:
                return dataclasses.replace(fit, _method=Method.MAXIMUM_LIKELIHOOD)
        raise TrainingError(
            f"the correction to maximum likelihood did not converge: "
            f"{fit.distance_to_ml.idxmax()!r} was still moving. The groups and columns may nearly "
            "separate the outcomes; use more rows or fewer columns"
        )

    def _stepped(self, information: str) -> Self:
        def evaluate(theta: Array, near: Profile) -> Profile:
            return exact_profile(self._criterion, profile(self._criterion, theta, near))

        free, logged = self._free, self._criterion.model.layout.logged()
        at = self._at if self.corrected else exact_profile(self._criterion, self._at)
        for _ in range(_MAX_CORRECTIONS):
            scores, hessians = self._free_part(at.scores, at.hessians)
            hessian = hessians.sum(axis=0) if information == "hessian" else -scores.T @ scores
            step = np.zeros(len(free))
            step[free] = ascent(scores.sum(axis=0), hessian, logged[free])[0]
            at = advance(evaluate, at, step, _OVERSHOOT) or at
            # A step that lands where the likelihood is not concave has no errors: take another.
            hessian = self._free_part(at.scores, at.hessians)[1].sum(axis=0)
            if curvatures(hessian)[0][0] > 0:
                break
        require_peak(hessian, self._reporting.names[free])
        return dataclasses.replace(self, _at=at, _method=Method.ONE_STEP)

    def _checks_centre(self) -> bool:
        """Whether `notes` should pay for `distance_to_ml`."""
        return self.corrected

    def _title(self) -> str:
        return f"Latent-variable model of {self.n_units:,} groups"

    def _findings(self, level: float) -> list[str]:
        return []

    def _legend(self) -> str:
        return (
            "std err: sandwich. adj err: with Kauermann and Carroll's correction for few groups. "
            "Intervals and p-values use adj err and Student's t on Bell and McCaffrey's df."
        )

    def _notes_on_few_groups(self) -> list[str]:
        if self.n_units >= _FEW_GROUPS:
            return []
        return [
            f"With only {self.n_units} groups the sandwich errors are unreliable; use the "
            "intervals, which allow for that."
        ]

    @property
    def _at_zero(self) -> Array:
        return ~self._free

    def _series(self, values: Array) -> pd.Series:
        return pd.Series(values, self._reporting.names.tolist())

    def _free_part(self, scores: Array, hessians: Array) -> tuple[Array, Array]:
        return scores[:, self._free], hessians[:, self._free][:, :, self._free]

    @functools.cached_property
    def _errors(self) -> Errors:
        scores, hessians = self._free_part(self._at.scores, self._at.hessians)
        return Sandwich(scores, hessians, uncoupled(hessians, self._reporting.positive[self._free]))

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
        positive = self._reporting.positive[index]
        return self._contrast(estimate, self._jacobian[index], level, positive)

    def _contrast(
        self, estimate: float, gradient: Array, level: float, positive: bool
    ) -> tuple[float, float, float, float]:
        """The same for any function of the parameters, given its gradient in the free ones."""
        error = np.sqrt(max(gradient @ self._errors.corrected @ gradient, 0.0))
        df = self._errors.degrees_of_freedom(gradient)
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

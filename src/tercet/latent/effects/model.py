"""Regression with random intercepts and slopes, as a client of `VariationalEM`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tercet.errors import TercetError, TrainingError, require_choice, require_count
from tercet.files.names import list_names
from tercet.latent.effects import outcomes
from tercet.latent.effects.covariance import Intercepts, LogLatent, Slopes
from tercet.latent.effects.design import FixedEffects, as_column, as_frame, orthonormalising
from tercet.latent.effects.families import FAMILIES
from tercet.latent.effects.fit import RandomEffectsFit
from tercet.latent.effects.groups import read_groups, require_slopes_within, require_spare_groups
from tercet.latent.effects.parameters import Parameters, name_parameters
from tercet.latent.effects.start import StartingValues, count_start, gaussian_start
from tercet.latent.variational.criterion import Criterion
from tercet.latent.variational.em import VariationalEM, require_room
from tercet.latent.variational.fit import NOTABLE_DISTANCE, Method, announced
from tercet.latent.variational.group_data import Grouped
from tercet.latent.variational.profile import Profile
from tercet.predictive.numerics import Array

# The grid on which the true likelihood is integrated grows exponentially with a group's effects.
MAX_SLOPES = 3
# A count model's check of its bias holds a number for each group, node and parameter.
_MAX_NODE_SCORES = 10**8


class RandomEffects:
    """Regression in which each group of rows has its own intercept, and perhaps its own slopes.

        link(E[y]) = intercept + X beta + offset + b0[group] + X[slopes] b[group]

    A group's effects (b0, b) are normal around zero, with any covariance.

    Args:
        family: "gaussian" (which adds `noise_variance`), "binomial" (logit link) or "poisson"
            (log link). Gaussian estimates are exactly maximum likelihood, and not REML.
        slopes: the columns of `X` whose coefficients vary by group, three at most. Each contrast
            of a categorical column counts as one.
        correct_bias: move a count model's variational estimates to maximum likelihood, if they
            lie more than 0.3 standard errors from it.
        max_iterations: the most Newton steps to take.

    >>> groups = np.repeat(np.arange(12), 2)
    >>> fit = RandomEffects().fit(None, groups + np.tile([-1, 1], 12), groups)
    >>> fit.params.round(2).to_dict()
    {'intercept': 5.5, 'group_variance': 10.92, 'noise_variance': 2.0}
    """

    def __init__(
        self,
        family: str = "gaussian",
        *,
        slopes: str | int | Iterable[str | int] | None = None,
        correct_bias: bool = True,
        max_iterations: int = 100,
    ) -> None:
        require_choice("family", family, FAMILIES)
        require_count("max_iterations", max_iterations)
        if slopes is None:
            slopes = []
        several = isinstance(slopes, Iterable) and not isinstance(slopes, str)
        self.slopes: list[Any] = list(slopes) if several else [slopes]  # type: ignore[arg-type]
        self.family, self.correct_bias, self.max_iterations = family, correct_bias, max_iterations

    def __repr__(self) -> str:
        slopes = f", slopes={self.slopes!r}" if self.slopes else ""
        return f"RandomEffects(family={self.family!r}{slopes})"

    def fit(
        self, X: Any, y: Any, groups: Any, offset: Any = None, trials: Any = None
    ) -> RandomEffectsFit:
        """Fit the model. Every argument has one entry per row, matched by position.

        Args:
            X: a DataFrame, an array or None. Text and categorical columns become contrasts with
                their first level. The intercept is added.
            y: the outcomes; for the binomial family, counts of successes.
            groups: each row's group label.
            offset: a known part of the linear predictor, such as a network's out-of-fold means,
                or the log of an exposure.
            trials: the trials behind each binomial count. One by default.
        """
        gaussian, target = self.family == "gaussian", as_column("y", y)
        y, rows = target.to_numpy(), len(target)
        frame, (codes, labels) = as_frame(X, rows), read_groups(groups, rows)
        given = {"offset": offset is not None, "trials": trials is not None}
        offset = as_column("offset", 0.0 if offset is None else offset, rows).to_numpy()
        trials = outcomes.read_trials(self.family, trials, rows)
        if len(labels) < 2:
            raise TercetError(f"random effects need at least 2 groups; got {len(labels)}")
        outcomes.require_replicates(self.family, codes, trials)

        design = FixedEffects.of(frame)
        columns, varying = design.names(), design.varying(self.slopes)
        effects = [columns[index] for index in varying]
        if len(effects) > 1 + MAX_SLOPES:
            raise TercetError(
                f"at most {MAX_SLOPES} slopes can vary; got {list_names(effects[1:])}"
            )
        names, positive = name_parameters(columns, effects, has_noise=gaussian)
        require_room(len(labels), len(names))
        matrix = design.matrix(frame)
        basis = orthonormalising(matrix, columns)
        effect_basis = orthonormalising(matrix[:, varying], effects)
        x, w = matrix @ basis, matrix[:, varying] @ effect_basis
        require_spare_groups(x, codes)
        if self.slopes:
            require_slopes_within(matrix[:, varying[1:]], effects[1:], codes)

        if gaussian:
            start = gaussian_start(x, w, y - offset, codes)
            y, offset = (y - offset - x @ start.centre) / start.scale, np.zeros(rows)
        else:
            outcomes.require_counts(self.family, target, trials)
            extreme = outcomes.extremes(self.family, y, trials)
            outcomes.require_mixed_group(extreme, codes)
            start = count_start(self.family, x, y, offset, trials)
        parameters = Parameters(
            names,
            positive,
            covariance=Slopes(len(effects)) if self.slopes else Intercepts(),
            varying=varying,
            basis=basis,
            effect_basis=effect_basis,
            centre=start.centre,
            scale=start.scale,
        )
        data = Grouped({"x": x, "w": w, "y": y, "offset": offset, "trials": trials}, codes)
        try:
            solution = self._solve(data, start, parameters)
        except TrainingError:
            if not gaussian:
                outcomes.refuse_separation(matrix, extreme, columns)
            raise

        fit = RandomEffectsFit(
            *solution, parameters, Method.VARIATIONAL, self.family, design, labels, given
        )
        if self.correct_bias and not gaussian and fit.distance_to_ml.max() > NOTABLE_DISTANCE:
            fit = fit._maximum_likelihood()
        return announced(fit)

    def _solve(
        self, data: Grouped, start: StartingValues, parameters: Parameters
    ) -> tuple[Criterion, Profile, Array]:
        family, covariance = FAMILIES[self.family], parameters.covariance
        values = {"beta": start.beta, **covariance.start(start.between), **start.noise}
        model = VariationalEM(
            LogLatent(),
            values,
            positive=[name for name in values if name.endswith("_variance")],
            latent_shape=covariance.size,
            log_row=family,
            simulate=family.simulate,
            nodes=family.nodes,
            max_iterations=self.max_iterations,
        )
        criterion, size = model.criterion(data), len(parameters.names)
        most = _MAX_NODE_SCORES // (len(criterion.model.factor.quadrature()[1]) * size)
        if self.slopes and criterion.count > most:
            raise TercetError(
                f"these slopes and columns allow at most {most:,} groups; got {criterion.count:,}"
            )
        roots = np.zeros(size, dtype=bool)
        roots[parameters.between] = bool(self.slopes)
        return criterion, *model.solve(criterion, parameters.names, roots)

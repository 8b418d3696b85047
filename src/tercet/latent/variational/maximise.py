"""Newton's method on the profiled criterion, and the ways in which it can fail.

It reaches the fixed point of variational EM in a handful of steps, where alternating E and M
steps can take thousands.
"""

import functools
from collections.abc import Callable

import numpy as np

from tercet.errors import TrainingError
from tercet.files.names import list_names
from tercet.latent.variational.criterion import Criterion
from tercet.latent.variational.profile import (
    SAFE_DECREMENT,
    Profile,
    ascent,
    curvatures,
    profile,
    settled,
)
from tercet.predictive.numerics import Array

_MAX_SHORTENINGS = 25


def require_peak(hessian: Array, names: Array) -> None:
    """Refuse a Hessian that cannot be inverted into standard errors, naming the parameters."""
    values, vectors, _ = curvatures(hessian)
    if values[0] < 1e-11:
        involved = np.abs(vectors[:, values < 1e-11]).max(axis=1) > 1e-3
        raise TrainingError(
            f"the data do not identify {list_names(names[involved])}: other values fit as well or "
            "better, so no standard error exists. Remove or fix a parameter, or start elsewhere"
        )


def advance(
    evaluate: Callable[[Array, Profile], Profile], here: Profile, step: Array, slack: float
) -> Profile | None:
    """The first point along `step`, shortened as needed, at most `slack` below `here`."""
    for shortening in range(_MAX_SHORTENINGS):
        try:
            there = evaluate(here.theta + step / 3**shortening, here)
        except TrainingError:
            continue  # The step left the region where the model is defined.
        if there.value >= here.value - slack:
            return there
    return None


def maximise(
    criterion: Criterion, theta: Array, names: Array, max_iterations: int, roots: Array = np.False_
) -> tuple[Profile, Array]:
    """The top of the criterion, and a mask that is false for positive parameters that hit zero.

    `roots` marks square roots of variances. Their curvature may fade on the way to a true top.
    """
    logged, free = criterion.model.layout.logged(), np.ones(len(theta), dtype=bool)
    here = profile(criterion, theta)
    before, earlier_spread = np.inf, np.full(len(theta), np.inf)
    for _ in range(max_iterations):
        hessian, step = here.hessians.sum(axis=0)[np.ix_(free, free)], np.zeros(len(theta))
        step[free], decrement = ascent(here.scores.sum(axis=0)[free], hessian, logged[free])
        values, vectors, scale = curvatures(hessian)
        spread = np.zeros(len(theta))
        spread[free] = vectors**2 @ (1 / np.maximum(np.abs(values), 1e-13)) / scale**2
        if max(decrement, before) < SAFE_DECREMENT:
            # Near a true top the curvature stops changing. Where it keeps fading, the top lies
            # at infinity, which for a log is a parameter of zero.
            fading = (spread > 1.5 * earlier_spread) & ~roots
            at_zero = fading & logged & (step < -0.1)
            if at_zero.any() and (free & ~at_zero).any():
                free, before = free & ~at_zero, np.inf
                continue
            if fading.any() and values[0] > 1e-11:
                limit = "zero" if at_zero.any() else "infinity"
                raise TrainingError(
                    f"the fit keeps improving as {list_names(names[fading])} runs to {limit}, so "
                    "no standard error exists; the data may be separated"
                )
            if fading.any() or settled(decrement, before):
                require_peak(hessian, names[free])
                return here, free
        slack = np.inf if decrement < SAFE_DECREMENT else 0.0
        there = advance(functools.partial(profile, criterion), here, step, slack)
        if there is None:
            break
        here, before, earlier_spread = there, decrement, spread
    raise TrainingError(
        f"the fit did not converge within max_iterations={max_iterations}: "
        f"{list_names(names[free][[np.argmax(np.abs(step[free]) * scale)]])} was still moving. "
        "Check the model and its starting values, or allow more iterations"
    )

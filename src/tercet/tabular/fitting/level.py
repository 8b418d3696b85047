"""Draw each network's intercept afresh, given the rest of it.

A sampler's long steps scatter its draws too widely in the direction that the rows pin down best,
which is the overall level. One row hardly feels that, but a total does. With l(d) the log
likelihood when every mean moves by d, one Gibbs step by Laplace's approximation undoes it:

    d ~ N(-l'(0) / l''(0), -1 / l''(0)),

which is exact for Gaussian noise. The derivatives are central differences.
"""

from dataclasses import replace

import numpy as np

from tercet.predictive.observation import Observation
from tercet.tabular.fitting.running import Run
from tercet.terms.network.member import NetworkMember

_FARTHEST_STEPS = 10  # a move beyond this many sds shows that the approximation has failed


def with_drawn_level(member: NetworkMember, run: Run) -> NetworkMember:
    rows, likelihood = run.rows, run.assumption.likelihood
    outputs, seen = member.draws(rows).outputs, likelihood.observe(rows.y, rows.censoring)
    noise, power = likelihood.noise, run.temperature * rows.weight
    seen = Observation(*(a if a is None else np.broadcast_to(a, outputs.mean.shape) for a in seen))
    step = (power / outputs.variance).sum(axis=1) ** -0.5

    dist = noise.distribution(*outputs)

    def log_likelihood(shift: np.ndarray) -> np.ndarray:
        return seen._replace(value=seen.value - shift[:, None]).log_score(dist) @ power

    below, here, above = (log_likelihood(k * step) for k in (-1, 0, 1))
    slope, precision = (above - below) / 2, 2 * here - above - below  # in steps
    with np.errstate(all="ignore"):
        chance = np.random.default_rng(run.seed).standard_normal(len(step)) / np.sqrt(precision)
        steps = slope / precision + chance
    shifts = (step * np.where(abs(steps) < _FARTHEST_STEPS, steps, 0))[:, None]
    intercepts = member.weights.intercepts.copy()
    intercepts[:, 0] = (intercepts[:, 0] + shifts).astype(np.float32)  # as the other weights are
    return replace(member, weights=member.weights._replace(intercepts=intercepts))

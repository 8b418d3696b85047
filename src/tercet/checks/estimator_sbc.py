"""Simulation-based calibration of the estimator's own networks and inference."""

from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from flax import nnx
from scipy.spatial.distance import cdist

from tercet.checks import observations
from tercet.checks.simulation import SBC, Quantity, sbc
from tercet.errors import TercetError, require_choice
from tercet.inference.family import ModelFamily, warm_started_family
from tercet.inference.posteriors import FinitePosterior
from tercet.predictive import Gaussian
from tercet.predictive.numerics import Key, numpy_generator
from tercet.rows import Rows
from tercet.terms.network.modules import NoiseNetwork, network_inputs

if TYPE_CHECKING:
    from tercet.tabular.fitting.running import Run
    from tercet.tabular.regressor import StagedRegressor

_CANDIDATES = 128
_CENTRE, _EDGE, _OUTSIDE = -3, -2, -1
# No short chain finds a function that has almost no noise, and a fit says so when it meets one.
_LEAST_UNEXPLAINED = 0.05  # of a simulated table's variance
# Of the kernel ridge that measures that share.
_LENGTHS, _RIDGES = (0.5, 2, 8), (1e-6, 1e-4, 1e-2, 1)


class Function(NamedTuple):
    """A draw's values at the training rows and then at the three probes."""

    mean: np.ndarray
    variance: np.ndarray


class Simulated(NamedTuple):
    """The member that is to be fitted, and its targets."""

    member: int
    y: np.ndarray


@dataclass(frozen=True)
class _Member:
    """One member of the estimator, with all that must stay the same in every simulation."""

    run: "Run"
    family: ModelFamily
    frozen_noise: nnx.Module | None
    inputs: np.ndarray
    chains: int

    @classmethod
    def of(cls, run: "Run", chains: int) -> Self:
        models, fixed = run.warm_up().model_components, run.plan.noise == "fixed"
        mean, noise = models["mean_model"], models["variance_model"]
        if fixed:  # as built, it gives the variance that its prior is centred on, at every input
            noise = NoiseNetwork(nnx.clone(mean), run.plan.prior, run.floor)
        family = warm_started_family(mean, noise, infer_noise=not fixed)
        seen = run.rows.inputs
        order = np.argsort(np.linalg.norm(seen - seen.mean(axis=0), axis=1))
        probes = [seen[order[0]], seen[order[-1]], 2 * seen[order[-1]] - seen.mean(axis=0)]
        return cls(run, family, noise if fixed else None, np.vstack([seen, *probes]), chains)

    def values(self, draws: FinitePosterior) -> Function:
        inputs = network_inputs(Rows(inputs=self.inputs), self.run.plan.shape)
        moments = np.broadcast_arrays(*draws.moments(inputs))
        return Function(*(array[..., 0].astype(float) for array in moments))

    def simulate(self, generator: np.random.Generator) -> tuple[Function, np.ndarray]:
        """A choice that looks at the data alone leaves the posterior and the ranks as they are."""
        start = self.family.start
        positions = generator.standard_normal((_CANDIDATES, len(start)), start.dtype)
        means, variances = self.values(FinitePosterior(self.family, positions))
        y = generator.normal(means, variances**0.5)[:, :_CENTRE].astype(np.float32).astype(float)
        # The stages only ever see standardised targets, so take the table that is most like them.
        unlikeness = np.mean(y**2, axis=1) - np.log(y.var(axis=1))
        is_too_clean = _unexplained(self.inputs[:_CENTRE], y) < _LEAST_UNEXPLAINED
        best = np.lexsort([unlikeness, is_too_clean])[0]
        return Function(means[best], variances[best]), y[best]

    def fit(self, seed: int, y: np.ndarray) -> Function:
        """The draws of as many chains as the estimator runs of one member."""
        run = replace(self.run, rows=replace(self.run.rows, y=y))
        seeds = np.random.default_rng(seed).integers(2**31, size=self.chains).tolist()
        chains = [self._chain(replace(run, seed=each)) for each in seeds]
        return Function(
            *(np.concatenate(parts)[:: self.chains] for parts in zip(*chains, strict=True))
        )

    def _chain(self, run: "Run") -> Function:
        if self.frozen_noise is not None:
            mean = run.warm_up().model_components["mean_model"]
            start = warm_started_family(
                mean, self.frozen_noise, infer_noise=False, likelihood=run.assumption.likelihood
            )
            run = replace(run, start=start)
        return self.values(run.train()[0])


def _unexplained(inputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The share of each table's variance that a kernel ridge leaves, leaving one row out.

    With P the inverse of its covariance, row i's error is (P y)_i / P_ii. The kernel is a Matern
    3/2, and the best of a few fixed lengths and ridges counts.
    """
    distances, errors = cdist(inputs, inputs) / np.sqrt(max(inputs.var(axis=0).sum(), 1)), []
    for length, ridge in product(_LENGTHS, _RIDGES):
        near = (1 + distances / length) * np.exp(-distances / length)
        precision = np.linalg.inv(1 + near + ridge * np.eye(len(inputs)))
        errors.append(np.mean((y @ precision / precision.diagonal()) ** 2, axis=1))
    return np.min(errors, axis=0) / y.var(axis=1)


def sbc_regressor(
    model: "StagedRegressor",
    X: Any,
    *,
    n_simulations: int,
    seed: int = 0,
    n_jobs: int = 1,
    kind: str | None = None,
    alpha: float = 0.05,
) -> SBC:
    """Test whether the estimator's members find their own posteriors, on inputs like `X`.

    Each simulation picks a member at random, draws a network from that member's prior, simulates
    targets at `X`, and fits the member through the three stages with `model`'s effort, method,
    noise and temperature. The scaling is the same in every simulation, and so is a fixed noise.
    The members' weights in the ensemble are no part of a posterior, and are not tested. Nor are
    tables with almost no noise, of which a fixed kernel ridge leaves under 5% of the variance.

    The quantities ranked are the log-likelihood; the mean at the most central row, at the farthest
    row, and twice as far out; and, if it is averaged over, the noise at the central row.

    Args:
        seed, n_jobs, alpha: as in `sbc`.
        kind: test only members of this kind, as named in `diagnostics_.members`.
    """
    runs, chains = _runs(model, X, seed)
    if kind is not None:
        require_choice("kind", kind, dict.fromkeys(run.plan.kind for run in runs))
    distinct = {(run.plan.kind, run.plan.view): run for run in runs}
    members = [
        _Member.of(run, chains) for run in distinct.values() if kind in (None, run.plan.kind)
    ]

    def simulate(key: Key) -> tuple[Function, Simulated]:
        generator = numpy_generator(key)
        index = int(generator.integers(len(members)))
        truth, y = members[index].simulate(generator)
        return truth, Simulated(index, y)

    def fit(key: Key, table: Simulated) -> Function:
        return members[table.member].fit(int(numpy_generator(key).integers(2**31)), table.y)

    quantities: dict[str, Quantity] = {
        "log-likelihood": _log_likelihood,
        "mean at the centre": lambda f, _: f.mean[_CENTRE],
        "mean at the edge": lambda f, _: f.mean[_EDGE],
        "mean outside": lambda f, _: f.mean[_OUTSIDE],
    }
    if model.noise == "averaged":
        quantities["noise at the centre"] = lambda f, _: f.variance[_CENTRE]
    settings: dict[str, Any] = {"seed": seed, "n_jobs": n_jobs, "alpha": alpha}
    return sbc(simulate, fit, quantities, n_simulations=n_simulations, **settings)


def _runs(model: "StagedRegressor", X: Any, seed: int) -> "tuple[list[Run], int]":
    """The members that `model` would fit on `X`, with made-up targets, and the chains of each."""
    from tercet.tabular.arguments import as_table, read_labelled
    from tercet.tabular.detecting.layout import encode
    from tercet.tabular.fitting.planning import TargetPlan
    from tercet.tabular.model.assumption import Assumption
    from tercet.tabular.regressor import StagedRegressor
    from tercet.tabular.settings import Settings

    if not isinstance(model, StagedRegressor):
        came = type(model).__name__
        raise TercetError(f"model must be a StagedRegressor; got {came}. Try sbc_network")
    observations.require_posterior(model)
    X, generator = as_table(X), numpy_generator(seed)
    data = read_labelled(X, generator.standard_normal(len(X)), None, None)
    settings = replace(Settings.of(model), seed=int(generator.integers(2**31)))
    plain: dict[str, Any] = {"target_scale": "linear", "bounds": (None, None), "resolution": 0}
    plan = TargetPlan(*encode(data), 0, replace(settings, **plain))
    schedule, kinds = plan.recipe.schedule, plan.recipe.networks
    epochs = schedule.pilot + schedule.trial + (schedule.final or 0) * kinds[0].samples_noise
    runs = [
        plan.run(each, Assumption(), plan.all_rows, epochs, model.temperature) for each in kinds
    ]
    return runs, len(plan.folds)


def _log_likelihood(function: Function, table: Simulated) -> float:
    dist = Gaussian(function.mean, function.variance**0.5)[: len(table.y)]
    return float(dist.log_prob(table.y).sum())

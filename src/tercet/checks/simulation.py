"""Simulation-based calibration (Talts et al. 2018, with the test quantities of Modrák et al.)."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from tercet.checks.thinning import autocorrelation_time, indicator_autocovariance
from tercet.checks.uniformity import Uniformity, plot_uniformity
from tercet.errors import TercetError, require_count, require_level
from tercet.predictive.numerics import Key, numpy_generator

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Quantity = Callable[[Any, Any], Any]

# Thinning a stuck chain down to a draw or two would leave the check no power to fail it.
_FEWEST_DRAWS = 9


@dataclass(frozen=True, eq=False, repr=False)
class SBC:
    """The result of `sbc`.

    Attributes:
        ranks: the truth's rank, 0 .. `n_draws`; a row per finished simulation, a column per name.
        probabilities: the same ranks spread evenly over (0, 1), which is what `vsbc` takes.
        n_draws: how many draws of each fit were ranked against, after thinning.
        effective_draws: a fit's effective sample size, in its slowest quantity.
        failures: why each failed fit failed, by the simulation's number.
        tests: each quantity's test of uniformity.
    """

    ranks: pd.DataFrame
    probabilities: pd.DataFrame
    n_draws: int
    effective_draws: float
    failures: dict[int, str]
    tests: dict[str, Uniformity]

    @property
    def n_failed(self) -> int:
        return len(self.failures)

    @property
    def passed(self) -> bool:
        """Whether every fit finished and every quantity's ranks stay inside the band."""
        return not self.failures and all(test.passed for test in self.tests.values())

    @property
    def table(self) -> pd.DataFrame:
        """Per quantity: `passed`, `verdict`, and a `score`, log(gamma / limit), negative if not."""
        rows = {
            name: {
                "passed": test.passed,
                "verdict": test.verdict,
                "score": math.log(max(test.gamma, 1e-300) / test.band.pointwise_level),
            }
            for name, test in self.tests.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("quantity").reset_index()

    @property
    def verdict(self) -> str:
        """The outcome in words: each quantity's fault, or "calibrated"."""
        faults = [f"{name}: {test.verdict}" for name, test in self.tests.items() if not test.passed]
        if faults and self.effective_draws < 0.9 * self.n_draws:
            faults.append(f"a fit is worth only {self.effective_draws:.0f} draws, so run it longer")
        if self.failures:
            total, first = len(self.ranks) + self.n_failed, next(iter(self.failures.values()))
            faults.append(f"{self.n_failed} of {total} fits failed (the first: {first})")
        return "; ".join(faults) or "calibrated"

    def __repr__(self) -> str:
        return (
            f"SBC {'passed' if self.passed else 'failed'}: {self.verdict}\n"
            f"{len(self.ranks)} simulations ranked among {self.n_draws} draws, "
            f"{self.n_failed} failed fits\n"
            + self.table.to_string(index=False, float_format="{:.1f}".format)
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each quantity's rank ECDF against the simultaneous band."""
        return plot_uniformity(self.tests, "rank of the truth, as a fraction", ax)


def sbc(
    simulate: Callable[[Key], tuple[Any, Any]],
    fit: Callable[[Key, Any], Any],
    quantities: Mapping[str, Quantity],
    *,
    n_simulations: int,
    seed: int = 0,
    n_jobs: int = 1,
    n_draws: int = 99,
    alpha: float = 0.05,
) -> SBC:
    """Test a fitter: a truth drawn from the prior must rank uniformly among its posterior draws.

    Simulate from the very model that is fitted: a temperature other than 1 fails by design.

    Args:
        simulate: `simulate(key) -> (parameters, data)`, from the prior and the likelihood.
        fit: `fit(key, data) -> parameters` with a leading draw axis, in the chain's order. A fit
            that raises, or returns draws that are not finite, is counted as failed.
        quantities: `{name: f(parameters, data) -> scalar}`. Include the log-likelihood: a fit
            that returns the prior passes on every quantity that ignores the data.
        seed: the same one gives the same result, whatever `n_jobs` is.
        n_jobs: simulations at a time. Threads share one compilation; `joblib.parallel_config`
            can choose another backend, such as Dask.
        n_draws: the most draws to rank against. Autocorrelated chains are thinned to fewer, but
            never below 9, so that a stuck chain still fails. Ties are broken at random.
        alpha: how often a correct fitter may fail, over all quantities together.
    """
    require_count("n_simulations", n_simulations, least=2)
    require_count("n_draws", n_draws)
    require_level("alpha", alpha)
    if not (isinstance(quantities, Mapping) and quantities):
        raise TercetError(f"quantities must map names to f(parameters, data); got {quantities!r}")
    key = jax.random.key(seed) if isinstance(seed, int | np.integer) else seed
    tie_key, *keys = jax.random.split(key, n_simulations + 1)
    run, x64 = delayed(_simulate_and_fit), jax.enable_x64.value
    outcomes = Parallel(n_jobs, prefer="threads")(
        run(simulate, fit, quantities, key, x64) for key in keys
    )
    failures = {i: outcome for i, outcome in enumerate(outcomes) if isinstance(outcome, str)}
    finished = {i: outcome for i, outcome in enumerate(outcomes) if i not in failures}
    if not finished:
        raise TercetError(f"all {n_simulations} fits failed; the first: {failures[0]}")
    lengths = sorted({len(values) - 1 for values in finished.values()})
    if len(lengths) > 1:
        raise TercetError(f"every fit must return as many draws; got {lengths[0]} to {lengths[-1]}")

    values = np.stack(list(finished.values()))
    truth, (draws, effective) = values[:, :1], _thin(values[:, 1:], n_draws)
    generator, bins = numpy_generator(tie_key), draws.shape[1] + 1
    ranks = pd.DataFrame(
        (draws < truth).sum(axis=1) + generator.integers((draws == truth).sum(axis=1) + 1),
        index=pd.Index(finished, name="simulation"),
        columns=list(quantities),
    )
    each = alpha / len(quantities)
    tests = {name: Uniformity.of(ranks[name].to_numpy(), bins, each) for name in quantities}
    probabilities = (ranks + generator.random(ranks.shape)) / bins
    return SBC(ranks, probabilities, bins - 1, effective, failures, tests)


def _thin(draws: np.ndarray, most: int) -> tuple[np.ndarray, float]:
    """Evenly spaced, nearly independent draws of `(fits, S, Q)`, and a fit's effective size."""
    length = draws.shape[1]
    # One short chain gives a noisy estimate, which would thin even independent draws: pool them.
    time = autocorrelation_time(np.asarray(sum(map(indicator_autocovariance, draws))))
    kept = min(length, most, max(length // math.ceil(time - 0.25), _FEWEST_DRAWS))
    return draws[:, np.linspace(0, length - 1, kept).round().astype(int)], length / time


def _simulate_and_fit(
    simulate: Callable[..., Any],
    fit: Callable[..., Any],
    quantities: Mapping[str, Quantity],
    key: Key,
    x64: bool,
) -> np.ndarray | str:
    """The quantities of the truth and then of each draw, `(1 + S, Q)`, or why the fit failed."""
    with jax.enable_x64(x64):  # the caller's setting, which a worker would not inherit
        simulation_key, fit_key = jax.random.split(key)
        simulated = simulate(simulation_key)
        if not (isinstance(simulated, tuple | list) and len(simulated) == 2):
            came = type(simulated).__name__
            raise TercetError(f"simulate must return (parameters, data); got {came}")
        truth, data = simulated
        try:
            draws = fit(fit_key, data)
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        stacked = _truth_then_draws(truth, draws)
        if not all(np.isfinite(leaf[1:]).all() for leaf in jax.tree.leaves(stacked)):
            return "draws that are not finite"
        traced = any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(draws))
        columns = {
            name: _evaluate(name, f, stacked, data, traced) for name, f in quantities.items()
        }
    undefined = [name for name, column in columns.items() if np.isnan(column).any()]
    return f"{undefined[0]!r} is NaN" if undefined else np.stack(list(columns.values()), axis=1)


def _truth_then_draws(truth: Any, draws: Any) -> Any:
    # Passing both through one computation keeps equal values exactly tied.
    true, drawn = jax.tree.leaves(truth), jax.tree.leaves(draws)
    structures = {jax.tree.structure(truth), jax.tree.structure(draws)}
    lengths = {np.shape(leaf)[:1] for leaf in drawn}
    if (
        len(structures) > 1
        or [np.shape(leaf) for leaf in true] != [np.shape(leaf)[1:] for leaf in drawn]
        or len(lengths) != 1
        or lengths & {(), (0,)}
    ):
        raise TercetError(
            "fit must return the simulated parameters with a leading draw axis; they have shapes "
            f"{jax.tree.map(np.shape, truth)} and it returned {jax.tree.map(np.shape, draws)}"
        )
    return jax.tree.map(
        lambda one, many: np.concatenate([np.asarray(one)[None], many]), truth, draws
    )


def _evaluate(name: str, quantity: Quantity, stacked: Any, data: Any, traced: bool) -> np.ndarray:
    if traced:
        try:
            values = jax.vmap(lambda one: quantity(one, data))(jax.tree.map(jnp.asarray, stacked))
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):  # written with NumPy or `if`
            return _evaluate(name, quantity, stacked, data, traced=False)
    else:
        leaves, structure = jax.tree.flatten(stacked)
        each = (jax.tree.unflatten(structure, one) for one in zip(*leaves, strict=True))
        values = [quantity(one, data) for one in each]
    values = np.asarray(values, dtype=np.float64)
    if values.size != len(values):
        raise TercetError(f"quantity {name!r} must return a scalar; got shape {values.shape[1:]}")
    return values.ravel()

"""Three ways to pick the next experiments: tercet, a Gaussian process, and chance.

Each takes the rows so far and their results, whose first column times `sign` is minimised, and
whose others must not pass zero. It gives `count` rows from a table of candidates, or from ranges.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from process_peer import fit_process
from scipy import optimize, stats
from sklearn.base import clone

from tercet import StagedRegressor
from tercet.decisions import suggest

_TRIED_IN_RANGES, _POLISHED = 2048, 2


def by_tercet(
    X: pd.DataFrame, y: pd.DataFrame, candidates: Any, count: int, seed: int, sign: int = 1
) -> Any:
    model = StagedRegressor("quick", random_state=seed, n_jobs=1, verbose=False).fit(X, y)
    require = dict.fromkeys(model.target_names_[1:], (None, 0))
    return suggest(model, candidates, count, goal="min" if sign > 0 else "max", require=require)[
        X.columns
    ]


def by_chance(
    X: pd.DataFrame, y: pd.DataFrame, candidates: Any, count: int, seed: int, sign: int = 1
) -> Any:
    generator = np.random.default_rng([seed, len(X)])
    if isinstance(candidates, pd.DataFrame):
        return candidates.sample(count, random_state=generator)
    return pd.DataFrame(
        {name: generator.uniform(*ends, count) for name, ends in candidates.items()}
    )


def by_process(
    X: pd.DataFrame, y: pd.DataFrame, candidates: Any, count: int, seed: int, sign: int = 1
) -> Any:
    """Expected improvement times the chance of meeting the limits. It believes its own means."""
    y, is_table = sign * y, isinstance(candidates, pd.DataFrame)
    every = pd.concat([X, candidates]) if is_table else pd.DataFrame(candidates)
    low, width = every.min().to_numpy(), (every.max() - every.min()).to_numpy()
    tried = candidates if is_table else by_chance(X, y, candidates, _TRIED_IN_RANGES, seed + 1)
    seen, points = (X.to_numpy() - low) / width, (tried.to_numpy() - low) / width
    centre, unit = y.mean().to_numpy(), y.std(ddof=0).to_numpy()
    results, limits = (y.to_numpy() - centre) / unit, (-centre / unit)[1:]
    processes = [fit_process(seen, column, seed=seed) for column in results.T]
    places: list[int] = []
    for _ in range(count):
        met = results[(results[:, 1:] <= limits).all(axis=1), 0]
        question = processes, met.min() if len(met) else results[:, 0].max(), limits
        losses = _loss(points, *question)
        losses[places] = np.inf
        places.append(int(losses.argmin()))
        point = points[places[-1]] if is_table else _polish(points, losses, question)
        believed = [process.predict(point[None])[0] for process in processes]
        seen, results = np.vstack([seen, point]), np.vstack([results, believed])
        processes = [
            clone(process)
            .set_params(kernel=process.kernel_, optimizer=None, normalize_y=False)
            .fit(seen, column)
            for process, column in zip(processes, results.T, strict=True)
        ]
    if is_table:
        return candidates.iloc[places]
    return pd.DataFrame(low + width * seen[-count:], columns=X.columns)


def _loss(points: np.ndarray, processes: list[Any], best: float, limits: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # rounding can take a variance below zero
        predictions = [each.predict(points, return_std=True) for each in processes]
    (mean, sd), *others = ((mean, np.maximum(sd, 1e-9)) for mean, sd in predictions)
    z = (best - mean) / sd
    gain = sd * (z * stats.norm.cdf(z) + stats.norm.pdf(z))
    for (mean, sd), limit in zip(others, limits, strict=True):
        gain = gain * stats.norm.cdf((limit - mean) / sd)
    return -np.log(gain + 1e-300)


def _polish(points: np.ndarray, losses: np.ndarray, question: tuple[Any, ...]) -> np.ndarray:
    def value_and_slope(point: np.ndarray) -> tuple[float, np.ndarray]:
        found = _loss(np.vstack([point, point + 1e-5 * np.eye(len(point))]), *question)
        return found[0], (found[1:] - found[0]) / 1e-5

    settings = {"jac": True, "bounds": [(0, 1)] * points.shape[1], "options": {"maxiter": 30}}
    starts = points[np.argsort(losses)[:_POLISHED]]
    found = [optimize.minimize(value_and_slope, start, **settings) for start in starts]
    return min(found, key=lambda result: result.fun).x


PICKERS = {"tercet": by_tercet, "process": by_process, "random": by_chance}

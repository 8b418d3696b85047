"""Sobol indices from a model of 200 runs, against the truth and beside those runs used directly."""

import argparse

import numpy as np
import pandas as pd
from functions import SIMULATORS, Function
from scipy import stats

from tercet import StagedRegressor
from tercet.explain import sensitivity

RUNS, TRUE_POINTS = 200, 2**17
ISHIGAMI = Function(
    lambda a, b, c: np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2,
    dict.fromkeys("abc", (-np.pi, np.pi)),
)
FUNCTIONS = {"ishigami": ISHIGAMI, "borehole": SIMULATORS["borehole"]}


def direct(function: Function, points: int, seed: int) -> np.ndarray:
    """SciPy's indices from the formula itself, which takes points x (inputs + 2) runs."""
    ranges = [stats.uniform(low, high - low) for low, high in function.ranges.values()]
    found = stats.sobol_indices(
        func=lambda x: function.formula(*x), n=points, dists=ranges, rng=seed
    )
    return np.column_stack([found.first_order, found.total_order]).clip(0, 1)


def study(function: Function, truth: np.ndarray, seed: int, effort: str) -> dict[str, float]:
    inputs = len(function.ranges)
    X = function.at(stats.qmc.LatinHypercube(inputs, rng=seed).random(RUNS))
    model = StagedRegressor(effort, random_state=seed, n_jobs=1, verbose=False).fit(X, function(X))
    found = sensitivity(model, function.ranges, seed=seed)
    ours, lower, upper = (
        found[[f"first{end}", f"total{end}"]].to_numpy() for end in ("", "_lower", "_upper")
    )
    holds, points = (lower <= truth) & (truth <= upper), 2 ** int(np.log2(RUNS / (inputs + 2)) + 1)
    return {
        "worst_error": abs(ours - truth).max(),
        "held": holds.mean(),
        "held_above_0.01": holds[truth > 0.01].mean(),
        "width": (upper - lower)[truth > 0.01].mean(),
        "direct_worst_error": abs(direct(function, points, seed) - truth).max(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", default="standard")
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    for name, function in FUNCTIONS.items():
        truth = direct(function, TRUE_POINTS, 0)
        table = pd.DataFrame([study(function, truth, s, args.effort) for s in range(args.seeds)])
        print(f"{name}, over {args.seeds} seeds")
        print(table.agg(["min", "mean", "max"]).round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()

"""Emulate simulators without noise, beside a Gaussian process that is tuned with restarts."""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from functions import SIMULATORS, Function
from process_peer import fit_process
from scipy.stats import qmc

from tercet import StagedRegressor

TEST_ROWS, RESTARTS = 1000, 5


def compare(function: Function, runs_per_input: int, seed: int, effort: str) -> dict[str, Any]:
    inputs, generator = len(function.ranges), np.random.default_rng(seed)
    design = qmc.LatinHypercube(inputs, rng=generator).random(runs_per_input * inputs)
    new = generator.random((TEST_ROWS, inputs))
    X, X_new = function.at(design), function.at(new)
    y, truth = function(X), function(X_new)
    model = StagedRegressor(effort, random_state=seed, verbose=False).fit(X, y)
    ours, theirs = model.predict_table(X_new), fit_process(design, y, RESTARTS, seed).predict(new)
    errors = [
        np.sqrt(np.mean((mean - truth) ** 2)) / truth.std() for mean in (ours["mean"], theirs)
    ]
    return {
        "rmse_over_sd": errors[0],
        "process": errors[1],
        "ratio": errors[0] / errors[1],
        "coverage": np.mean((ours["lower"] <= truth) & (truth <= ours["upper"])),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", default="standard")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--runs-per-input", type=int, nargs="+", default=[10, 20])
    parser.add_argument("--simulators", nargs="+", choices=SIMULATORS, default=list(SIMULATORS))
    args = parser.parse_args()
    for name in args.simulators:
        for runs in args.runs_per_input:
            found = [compare(SIMULATORS[name], runs, s, args.effort) for s in range(args.seeds)]
            table = pd.DataFrame(found)
            means = ", ".join(f"{key} {value:.3g}" for key, value in table.mean().items())
            worst = f"ratio {table['ratio'].max():.2f}, coverage {table['coverage'].min():.2f}"
            print(f"{name}, {runs} runs an input: {means}; at worst {worst}", flush=True)


if __name__ == "__main__":
    main()

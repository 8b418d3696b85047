"""Time a repeated quick fit on 50 rows and five suggestions from 1,000 candidates.

The laboratory's problems take their suggestions from ranges, and are given the sheet.
"""

import numpy as np
import pandas as pd
from functions import SIMULATORS
from laboratory import by_tercet
from laboratory_problems import PROBLEMS
from searching import by_process
from tables import stopwatch

from tercet import StagedRegressor
from tercet.decisions import suggest

ROWS, CANDIDATES, BATCH, REPEATS, NOISE = 50, 1000, 5, 5, 0.1


def main() -> None:
    records = []
    for name in ("friedman", "piston", "hartmann"):
        function = SIMULATORS[name]
        for seed in range(1 + REPEATS):  # the first compiles
            generator, inputs = np.random.default_rng(seed), len(function.ranges)
            X, candidates = (function.at(generator.random((n, inputs))) for n in (ROWS, CANDIDATES))
            y = pd.DataFrame({"y": generator.normal(function(X), NOISE * function(X).std())})
            with stopwatch() as ours:
                suggest(StagedRegressor("quick", verbose=False).fit(X, y), candidates, BATCH)
            with stopwatch() as theirs:
                by_process(X, y, candidates, BATCH, seed, sign=-1)
            if seed:
                records.append({"table": name, **ours, "process_seconds": theirs["seconds"]})
    for name in ("mixture", "branin-currin", "dtlz2"):
        problem = PROBLEMS[name]
        for seed in range(1 + REPEATS):
            sheet = problem.at_random(ROWS, np.random.default_rng(seed))
            sheet[problem.targets] = problem.truth(sheet)
            with stopwatch() as ours:
                by_tercet(problem, sheet, BATCH, seed)
            if seed:
                records.append({"table": name, **ours})
    print(pd.DataFrame(records).groupby("table").median().round(2).to_string())


if __name__ == "__main__":
    main()

"""Time predictions beside an earlier release, each with its own model of 5,000 rows by 12.

Use an idle machine. Every run measures afresh.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from fit_speed import Figure, absolute, call, measure, report
from scale import simulate
from tables import RESULTS

TRAINING_ROWS, COLUMNS, MANY_ROWS = 5000, 12, 100_000


def table(rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    X, y, _ = simulate(rows, np.random.default_rng(seed))
    return X.iloc[:, :COLUMNS], y


def fit(model: str) -> None:
    from tercet import StagedRegressor

    StagedRegressor().fit(*table(TRAINING_ROWS, 0)).save(model)


def time_predict_table(model: str, rows: int, repeats: int) -> float:
    """The median seconds, after a first call that may compile."""
    from tercet import load

    fitted, X, seconds = load(model), table(rows, 1)[0], []
    fitted.predict_table(X[:2000])
    for _ in range(repeats):
        start = time.perf_counter()
        fitted.predict_table(X)
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


def costs(source: Path, scratch: Path) -> dict[str, float]:
    """Those of the source in this folder, with its compiled code kept."""
    model, new = scratch / "model.tercet", scratch / "new.csv"
    env = {
        "PYTHONPATH": str(source),
        "JAX_COMPILATION_CACHE_DIR": str(scratch / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    call("predict_speed.fit", model, env=env)
    table(100, 1)[0].to_csv(new, index=False)
    command = sys.executable, "-m", "tercet", "predict", model, new
    commands = [measure(*command, env=env)[0]["seconds"] for _ in range(5)]
    _, one = call("predict_speed.time_predict_table", model, 1, 200, env=env)
    process, many = call("predict_speed.time_predict_table", model, MANY_ROWS, 1, env=env)
    return {
        "`tercet predict` on 100 rows: seconds": float(np.median(commands)),
        "`predict_table` on one row: ms": 1000 * one,
        "`predict_table` on 100,000 rows: seconds": many,
        "`predict_table` on 100,000 rows: peak GB": process["gigabytes"],
    }


def figures(released: Path) -> Iterator[Figure]:
    found = []
    for source in (released, Path(__file__).parents[1] / "src"):
        with TemporaryDirectory() as scratch:
            found.append(costs(source, Path(scratch)))
    for (name, before), now in zip(found[0].items(), found[1].values(), strict=True):
        yield Figure(f"{name}, released", before)
        yield Figure(name, now, at_most=before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--released", type=absolute, required=True, help="its src folder")
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    report(figures(args.released), args.results / "predict-speed.jsonl")


if __name__ == "__main__":
    main()

"""Fit and predict up to a million rows by 20 columns, each step in a new process.

The problem is Friedman's first, with noise that varies. Inputs are uniform on (0, 1):

    mean = 10 sin(pi x0 x1) + 20 (x2 - 1/2)^2 + 10 x3 + 5 x4
    sd   = 0.3 exp(x0 + 1.5 x5)

Every run measures afresh, prints Markdown and adds its figures to RESULTS/scale.jsonl.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from fit_speed import NO_CACHE, TERCET, Figure, call, measure, report
from scipy.stats import norm
from tables import RESULTS, Record

COLUMNS = [f"x{i}" for i in range(20)]
TEST_ROWS = 50_000  # The standard error of a 90% coverage is then 0.0013.
CHUNK_ROWS = 5_000
MILLION = 1_000_000


def simulate(rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Inputs, targets, and each target's true log density."""
    X = pd.DataFrame(rng.random((rows, len(COLUMNS))), columns=COLUMNS, copy=False)
    mean = 10 * np.sin(np.pi * X.x0 * X.x1) + 20 * (X.x2 - 0.5) ** 2 + 10 * X.x3 + 5 * X.x4
    sd = 0.3 * np.exp(X.x0 + 1.5 * X.x5)
    y = rng.normal(mean, sd)
    return X, y, norm.logpdf(y, mean, sd)


def fit(rows: int, model: str) -> None:
    from tercet import StagedRegressor

    X, y, _ = simulate(rows, np.random.default_rng(0))
    StagedRegressor().fit(X, y).save(model)


def score(model: str) -> Record:
    from tercet import load

    fitted, rng = load(model), np.random.default_rng(1)
    gaps, covered = [], []
    for _ in range(TEST_ROWS // CHUNK_ROWS):
        X, y, true_log_density = simulate(CHUNK_ROWS, rng)
        dist = fitted.predict_distribution(X)
        gaps.append(true_log_density - dist.log_prob(y))
        covered.append(abs(dist.cdf(y) - 0.5) <= 0.45)
    return {"nll_gap": float(np.mean(gaps)), "coverage": float(np.mean(covered))}


def write_inputs(rows: int, path: Path) -> None:
    rng = np.random.default_rng(2)
    for start in range(0, rows, CHUNK_ROWS):
        X, _, _ = simulate(min(CHUNK_ROWS, rows - start), rng)
        X.round(6).to_csv(path, mode="a", header=start == 0, index=False)


def figures(sizes: list[int], scratch: Path) -> Iterator[Figure]:
    def figure(rows: int, name: str, value: float, **targets: float) -> Figure:
        return Figure(f"{rows:,} rows, {name}", value, **(targets if rows == MILLION else {}))

    model, costs = scratch / "model.tercet", {}
    for rows in sizes:
        costs[rows], _ = call("scale.fit", rows, model, env=NO_CACHE)
        yield figure(rows, "fit: seconds", costs[rows]["seconds"], at_most=600)
        yield figure(rows, "fit: CPU seconds", costs[rows]["cpu_seconds"])
        yield figure(rows, "fit: peak GB", costs[rows]["gigabytes"], at_most=3)
        _, scores = call("scale.score", model)
        yield figure(rows, "NLL less the truth's", scores["nll_gap"], at_most=0.03)
        yield figure(rows, "90% coverage", scores["coverage"], at_least=0.89, at_most=0.91)

    fewest, most = sizes[0], sizes[-1]
    if most > fewest:
        for cost, name in {"seconds": "time", "gigabytes": "memory"}.items():
            growth = costs[most][cost] / costs[fewest][cost]
            yield Figure(f"{name}, {most:,} over {fewest:,} rows", growth, at_most=most / fewest)

    inputs, outputs = scratch / "new.csv", scratch / "predictions.csv"
    write_inputs(most, inputs)
    predicting, _ = measure(TERCET, "predict", model, inputs, "-o", outputs, env=NO_CACHE)
    with outputs.open() as lines:
        if (written := sum(1 for _ in lines) - 1) != most:
            raise RuntimeError(f"tercet predict wrote {written:,} of {most:,} rows")
    yield figure(most, "`tercet predict`: seconds", predicting["seconds"], at_most=180)
    yield figure(most, "`tercet predict`: CPU seconds", predicting["cpu_seconds"])
    yield figure(most, "`tercet predict`: peak GB", predicting["gigabytes"], at_most=1)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--rows",
        nargs="+",
        type=int,
        default=[100_000, MILLION],
        help="sizes to fit; the largest is also predicted",
    )
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        report(figures(sorted(args.rows), Path(scratch)), args.results / "scale.jsonl")


if __name__ == "__main__":
    main()

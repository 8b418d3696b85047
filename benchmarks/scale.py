"""Fit and predict up to a million rows by 20 columns, beside an earlier release, in new processes.

The problem is Friedman's first, with noise that varies. Inputs are uniform on (0, 1):

    mean = 10 sin(pi x0 x1) + 20 (x2 - 1/2)^2 + 10 x3 + 5 x4
    sd   = 0.3 exp(x0 + 1.5 x5)

Every run measures afresh, prints Markdown and adds its figures to RESULTS/scale.jsonl.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from fit_speed import NO_CACHE, Figure, absolute, call, measure, report, source
from scipy.stats import norm
from tables import RESULTS, Record

COLUMNS = [f"x{i}" for i in range(20)]
TEST_ROWS = 50_000  # The standard error of a 90% coverage is then 0.0013.
CHUNK_ROWS = 5_000
FEWER, MILLION = 100_000, 1_000_000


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
    gaps, covered, crps = [], [], []
    for _ in range(TEST_ROWS // CHUNK_ROWS):
        X, y, true_log_density = simulate(CHUNK_ROWS, rng)
        dist = fitted.predict_distribution(X)
        gaps.append(true_log_density - dist.log_prob(y))
        crps.append(dist.crps(y))
        covered.append(abs(dist.cdf(y) - 0.5) <= 0.45)
    scores = {"nll_gap": gaps, "coverage": covered, "crps": crps}
    return {name: float(np.mean(values)) for name, values in scores.items()}


def write_inputs(rows: int, path: Path) -> None:
    rng = np.random.default_rng(2)
    for start in range(0, rows, CHUNK_ROWS):
        X, _, _ = simulate(min(CHUNK_ROWS, rows - start), rng)
        X.round(6).to_csv(path, mode="a", header=start == 0, index=False)


def predict(model: Path, inputs: Path, env: dict[str, str]) -> Record:
    outputs = inputs.with_name("predictions.csv")
    costs, _ = measure(
        sys.executable, "-m", "tercet", "predict", model, inputs, "-o", outputs, env=env
    )
    with outputs.open() as lines:
        if (written := sum(1 for _ in lines) - 1) != MILLION:
            raise RuntimeError(f"tercet predict wrote {written:,} of {MILLION:,} rows")
    return costs


def figures(released: Path, scratch: Path) -> Iterator[Figure]:
    old, model, inputs = scratch / "old.tercet", scratch / "model.tercet", scratch / "new.csv"
    before, _ = call("scale.fit", FEWER, old, env=source(released))
    _, old_scores = call("scale.score", old, env=source(released))
    yield Figure("100,000 rows, released: seconds", before["seconds"])
    costs, _ = call("scale.fit", FEWER, model, env=NO_CACHE)
    _, scores = call("scale.score", model)
    yield Figure("100,000 rows: seconds", costs["seconds"], at_most=before["seconds"])
    yield Figure("100,000 rows, released: CRPS", old_scores["crps"])
    yield Figure(
        "100,000 rows: CRPS over the release's", scores["crps"] / old_scores["crps"], at_most=1
    )

    before, _ = call("scale.fit", MILLION, old, env=source(released))
    yield Figure("a million rows, released: seconds", before["seconds"])
    costs, _ = call("scale.fit", MILLION, model, env=NO_CACHE)
    _, scores = call("scale.score", model)
    yield Figure("a million rows: seconds", costs["seconds"], at_most=before["seconds"])
    yield Figure("a million rows: peak GB", costs["gigabytes"], at_most=min(2, before["gigabytes"]))
    yield Figure("a million rows: NLL less the truth's", scores["nll_gap"], at_most=0.03)
    yield Figure("a million rows: 90% coverage", scores["coverage"], at_least=0.89, at_most=0.91)

    write_inputs(MILLION, inputs)
    costs, before = predict(model, inputs, NO_CACHE), predict(old, inputs, source(released))
    yield Figure("`tercet predict`, released: seconds", before["seconds"])
    yield Figure("`tercet predict`: seconds", costs["seconds"], at_most=before["seconds"])
    yield Figure(
        "`tercet predict`: peak GB", costs["gigabytes"], at_most=min(1, before["gigabytes"])
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--released", type=absolute, required=True, help="1146b98's src folder")
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        report(figures(args.released, Path(scratch)), args.results / "scale.jsonl")


if __name__ == "__main__":
    main()

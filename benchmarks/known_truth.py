"""Score the default estimator where the truth is known, inside the data and away from it.

Each finished fit adds a line to RESULTS/known-truth.jsonl and is skipped by later runs.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from table_summary import markdown, verdict, with_error
from tables import RESULTS, Record, append_record, read_records, stopwatch

from tercet import StagedRegressor, problems

CASES = {
    "xsin": (problems.xsin, 500),
    "two_clusters": (problems.two_clusters, 500),
    "trend": (problems.trend, 200),
    "nothing": (problems.nothing, 100),
    "xsin_16x": (problems.xsin, 16 * 500),
}
FIGURES = {
    "inside_nll_gap": "inside: NLL less the truth's",
    "inside_coverage": "inside: 90% coverage",
    "inside_band": "inside: how often the 90% band of the draws holds the true mean",
    "inside_aleatoric_error": "inside: mean relative error of the aleatoric sd",
    "outside_nll": "outside: NLL",
    "outside_coverage": "outside: 90% coverage",
    "inside_flagged": "inside: share of rows flagged as extrapolating",
    "far_flagged": "far outside: share of rows flagged as extrapolating",
    "epistemic_ratio": "inside: epistemic sd over that with 500 rows",
    "aleatoric_ratio": "inside: aleatoric sd over that with 500 rows",
}
TARGETS = {
    ("xsin", "inside_nll_gap"): (-np.inf, 0.05),
    ("xsin", "inside_aleatoric_error"): (-np.inf, 0.10),
    ("xsin", "outside_nll"): (-np.inf, 3.3),
    ("xsin", "outside_coverage"): (0.80, np.inf),
    ("two_clusters", "outside_coverage"): (0.80, np.inf),
    ("trend", "outside_nll"): (-np.inf, 1.0),
    ("trend", "outside_coverage"): (0.80, np.inf),
    ("nothing", "inside_nll_gap"): (-np.inf, 0.08),
    ("xsin_16x", "epistemic_ratio"): (-np.inf, 0.5),
    ("xsin_16x", "aleatoric_ratio"): (0.9, 1.1),
    **{(case, "inside_band"): (0.85, 0.97) for case in CASES},
    **{(case, "inside_flagged"): (-np.inf, 0.10) for case in CASES},
    **{(case, "far_flagged"): (0.80, np.inf) for case in CASES},
}
FAR = 0.1
"""A row is far outside once no training row is within this share of the training range."""


def run_case(case: str, seed: int) -> Record:
    make, rows = CASES[case]
    problem = make(rows=rows, seed=seed)
    with stopwatch() as record:
        model = StagedRegressor(random_state=seed).fit(problem.X, problem.y)
    dist, y = model.predict_distribution(problem.X_test), np.asarray(problem.y_test)
    moments = dist.moment_matched()
    aleatoric_sd = np.sqrt(moments.aleatoric_variance)
    pit, true_mean = dist.cdf(y), problem.truth.mean()
    lower, upper = np.quantile(dist.components().mean(), [0.05, 0.95], axis=0)
    by_row = {
        "nll": -dist.log_prob(y),
        "nll_gap": problem.truth.log_prob(y) - dist.log_prob(y),
        "coverage": (pit >= 0.05) & (pit <= 0.95),
        "band": (lower <= true_mean) & (true_mean <= upper),
        "aleatoric_error": abs(aleatoric_sd / np.sqrt(problem.truth.variance()) - 1),
        "aleatoric_sd": aleatoric_sd,
        "epistemic_sd": np.sqrt(moments.epistemic_variance),
        "flagged": model.extrapolating(problem.X_test),
    }
    nearest = abs(problem.X_test[:, :1] - problem.X[:, 0]).min(axis=1)
    far = ~problem.inside & (nearest > FAR * np.ptp(problem.X[:, 0]))
    for region, mask in {"inside": problem.inside, "outside": ~problem.inside, "far": far}.items():
        if mask.any():
            record |= {f"{region}_{name}": float(v[mask].mean()) for name, v in by_row.items()}
    return record


def summary_rows(records: list[Record]) -> Iterator[list[object]]:
    runs = {
        case: pd.DataFrame(found).groupby("seed").tail(1).set_index("seed")
        for case in CASES
        if (found := [record for record in records if record["case"] == case])
    }
    if {"xsin", "xsin_16x"} <= runs.keys():
        many, few = runs["xsin_16x"].align(runs["xsin"], join="inner", axis=0)
        for kind in ("epistemic", "aleatoric"):
            many[f"{kind}_ratio"] = many[f"inside_{kind}_sd"] / few[f"inside_{kind}_sd"]
        runs["xsin_16x"] = many
    for case, run in runs.items():
        for figure, title in FIGURES.items():
            if figure in run:
                target = judge(run[figure].mean(skipna=False), TARGETS.get((case, figure)))
                yield [case, title, len(run), with_error(run[figure]), target]


def judge(value: float, bounds: tuple[float, float] | None) -> str:
    if bounds is None:
        return ""
    low, high = bounds
    limits = {"at least": low, "at most": high}
    stated = ", ".join(f"{word} {limit}" for word, limit in limits.items() if np.isfinite(limit))
    return f"{stated}: {verdict(low <= value <= high)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()

    path = args.results / "known-truth.jsonl"
    finished = {(record["case"], record["seed"]) for record in read_records(path)}
    for case in args.cases:
        for seed in range(args.seeds):
            if (case, seed) not in finished:
                append_record(path, {"case": case, "seed": seed} | run_case(case, seed))
    header = ["problem", "figure", "seeds", "mean", "target"]
    print(markdown(header, summary_rows(read_records(path))))


if __name__ == "__main__":
    main()

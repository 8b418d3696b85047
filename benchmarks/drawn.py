"""Score default fits on forty tables that were drawn blind, beside the best of three peers.

A table's ratio is (our CRPS + e) / (the best peer's + e), where e is a hundredth of the test
targets' sd, so that an exact identity gives no infinite ratio. Each finished table adds a line to
RESULTS/drawn-NAME.jsonl and is skipped by later runs.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import Split
from tables import RESULTS, Record, append_record, read_records, stopwatch

from tercet import StagedRegressor
from tercet.predictive.scores import summarise

_SLACK = 0.01


def score(folder: Path, table: str, facts: Record, **settings: object) -> Record:
    split = Split(*(pd.read_csv(folder / f"{table}.{part}.csv") for part in ("train", "test")))
    with stopwatch() as times:
        model = StagedRegressor(**settings).fit(split.X, split.y)
    with warnings.catch_warnings(action="ignore"):  # a value that is ruled out shows in the NLL
        scores = summarise(model.predict_distribution(split.X_test), split.y_test)
    predicted, slack = model.predict_table(split.X_test), _SLACK * split.y_test.std()
    return times | {
        "table": table,
        "ratio": float(scores["crps"] + slack) / (min(facts["peers_crps"].values()) + slack),
        "nll": float(scores["nll"]),
        "claimed_nll": model.diagnostics_.nll,
        "basis": str(model.diagnostics_.basis),
        "coverage": float(scores["coverage"]),
        "flagged": float(predicted["extrapolating"].mean()),
        "widest": float(predicted["sd"].max() / split.y.std()),
    }


def report(records: list[Record]) -> None:
    tables = pd.DataFrame(records).set_index("table").drop(columns="seconds")
    print(tables.to_string(float_format="{:.3f}".format))
    ratio, gap = tables["ratio"], tables["claimed_nll"] - tables["nll"]
    finite = gap[np.isfinite(gap)]
    print(f"geometric mean ratio {np.exp(np.log(ratio).mean()):.3f} (target: at most 0.82)")
    print(f"worst ratio {ratio.max():.3f} (at most 1.10); ahead on {(ratio < 1).sum()}")
    print(f"claimed less test NLL: mean {finite.mean():+.3f} (within 0.1), ", end="")
    print(f"farthest {finite.abs().max():.2f} (0.6), infinite on {len(gap) - len(finite)}")
    print(f"most rows flagged {tables['flagged'].max():.0%} (at most 10%)")
    print(f"CPU seconds of a fit {tables['cpu_seconds'].mean():.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder with drawn/")
    parser.add_argument("--name", default="tercet", help="of the results; say, for a release")
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()

    folder, path = args.data / "drawn", args.results / f"drawn-{args.name}.jsonl"
    index = json.loads((folder / "index.json").read_text())
    finished = {record["table"] for record in read_records(path)}
    for table in args.tables or index:
        if table not in finished:
            append_record(path, score(folder, table, index[table], n_jobs=args.jobs))
    report(read_records(path))


if __name__ == "__main__":
    main()

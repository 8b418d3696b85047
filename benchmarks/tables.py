"""Score one model on the benchmark tables, in that model's own environment.

Each finished split adds a line to RESULTS/tables-MODEL.jsonl and is skipped by later runs.
Seconds cover the fit and the prediction; a process's first split also imports and compiles.
"""

import argparse
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import peers
from cells import cell_scores
from datasets import SPLITS, Split, load_split

RESULTS = Path(__file__).parent / "results"
OURS = ["tercet", "released"]  # the second is run with the released source first on PYTHONPATH
MODELS = [*OURS, *peers.PEERS]
SCORES = ["nll", "crps", "rmse", "coverage"]

Record = dict[str, Any]


def read_records(path: Path) -> list[Record]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def append_record(path: Path, record: Record) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as lines:
        lines.write(json.dumps(record) + "\n")


@contextmanager
def stopwatch() -> Iterator[Record]:
    """A record that holds the block's `seconds` and `cpu_seconds` once the block has ended."""
    times: Record = {}
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    yield times
    times.update(seconds=time.perf_counter() - wall, cpu_seconds=sum(os.times()[:4]) - cpu)


def run_tercet(split: Split, knows_groups: bool = True) -> Record:
    """Also what the fit claims of itself, and by how many standard errors its mean is off."""
    groups = {"groups": split.group} if split.group and knows_groups else {}
    with stopwatch() as times:
        from tercet import StagedRegressor  # Timed, as the peers' imports are.

        model = StagedRegressor().fit(split.X, split.y, **groups)
        dist = model.predict_distribution(split.X_test)
    from tercet.predictive.scores import summarise

    scores, claimed = summarise(dist, split.y_test), model.diagnostics_
    record = {name: float(scores[name]) for name in SCORES} | times
    record |= {"claimed_nll": claimed.nll, "claimed_coverage": claimed.coverage}
    if split.support is not None:
        record |= cell_scores(dist, split.y_test, split.support)
        error = split.y.std() / len(split.y) ** 0.5
        record["mean_error"] = float((model.predict(split.X).mean() - split.y.mean()) / error)
    return record


def run_peer(peer: str, split: Split) -> Record:
    with stopwatch() as times:
        mixture = peers.predict(peer, split)
    return peers.score(mixture, split.y_test) | times


def run_split(model: str, data: Path | str, table: str, index: int) -> Record:
    split = load_split(Path(data), table, index)
    return run_tercet(split, model == "tercet") if model in OURS else run_peer(model, split)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="folder with uci/, small/ and so on"
    )
    parser.add_argument("--model", choices=MODELS, required=True)
    parser.add_argument("--tables", nargs="+", choices=SPLITS, default=list(SPLITS))
    parser.add_argument("--splits", type=int, help="at most this many of each table's splits")
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()

    path = args.results / f"tables-{args.model}.jsonl"
    finished = {(record["table"], record["split"]) for record in read_records(path)}
    for table in args.tables:
        for index in range(SPLITS[table])[: args.splits]:
            if (table, index) in finished:
                continue
            figures = run_split(args.model, args.data, table, index)
            append_record(path, {"model": args.model, "table": table, "split": index} | figures)
            shown = ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
            print(f"{args.model} {table} {index}: {shown}", flush=True)


if __name__ == "__main__":
    main()

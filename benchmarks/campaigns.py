"""Replay laboratory campaigns, and search test functions, beside a Gaussian process and chance.

Each starts from 10 rows at random, and picks 5 in each of 6 rounds. A campaign's score is the share
of its best 5% of recipes that were found. A function's is how far the best acceptable value lies
above the least, so there lower is better. Finished runs are kept in RESULTS, and skipped later.
"""

import argparse
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from functions import BRANIN, GRAMACY, HARTMANN, Function
from searching import PICKERS
from tables import RESULTS, append_record, read_records, stopwatch

CAMPAIGNS = {"AgNP": 1, "Crossed_barrel": -1, "Perovskite": 1}  # 1 to minimise
FUNCTIONS = {"branin": BRANIN, "hartmann": HARTMANN, "constrained": GRAMACY}
START, ROUNDS, BATCH, BEST_SHARE = 10, 6, 5, 0.05


def replay(table: pd.DataFrame, sign: int, picker: str, seed: int) -> float:
    recipes = table.groupby(list(table.columns[:-1]), as_index=False).mean()
    X, y = recipes.iloc[:, :-1], recipes.iloc[:, -1:]
    done = list(np.random.default_rng(seed).choice(len(X), START, replace=False))
    for _ in range(ROUNDS):
        picked = PICKERS[picker](X.loc[done], y.loc[done], X.drop(done), BATCH, seed, sign)
        done += list(picked.index)
    best = (sign * y.iloc[:, 0]).nsmallest(math.ceil(BEST_SHARE * len(X)))
    return float(best.index.isin(done).mean())


def search(function: Function, picker: str, seed: int) -> float:
    X = function.at(np.random.default_rng(seed).random((START, len(function.ranges))))
    for _ in range(ROUNDS):
        picked = PICKERS[picker](X, pd.DataFrame(function(X)), function.ranges, BATCH, seed, 1)
        X = pd.concat([X, picked], ignore_index=True)
    y = function(X).reshape(len(X), -1)
    return float(y[(y[:, 1:] <= 0).all(axis=1), 0].min() - function.least)


def run(data: Path, problem: str, picker: str, seed: int) -> float:
    if problem in FUNCTIONS:
        return search(FUNCTIONS[problem], picker, seed)
    table = pd.read_csv(data / "campaigns" / f"{problem}.csv")
    return replay(table, CAMPAIGNS[problem], picker, seed)


def main() -> None:
    problems: list[Any] = [*CAMPAIGNS, *FUNCTIONS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder with campaigns/")
    parser.add_argument("--problems", nargs="+", choices=problems, default=problems)
    parser.add_argument("--pickers", nargs="+", choices=PICKERS, default=list(PICKERS))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()

    path = args.results / "campaigns.jsonl"
    finished = {(each["problem"], each["picker"], each["seed"]) for each in read_records(path)}
    for seed in range(args.seeds):
        for problem in args.problems:
            for picker in args.pickers:
                if (problem, picker, seed) not in finished:
                    with stopwatch() as times:
                        score = run(args.data, problem, picker, seed)
                    record = {"problem": problem, "picker": picker, "seed": seed, "score": score}
                    append_record(path, record | times)
    runs = pd.DataFrame(read_records(path)).groupby(["problem", "picker"])
    summary = runs["score"].agg(["count", "mean", "sem", "median"])
    print(summary.assign(cpu_seconds=runs["cpu_seconds"].median()).round(4).to_string())


if __name__ == "__main__":
    main()

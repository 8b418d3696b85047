"""Run the simulated campaigns of laboratory_problems.py: 10 trials at random, then 6 rounds of 5.

The score is the share of the best possible result, or hypervolume, that the 40 trials reach. Every
picker starts from the same rows. Run `botorch` in the environment of requirements/botorch.txt.
Finished runs are kept in RESULTS, and skipped later.
"""

import argparse
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from laboratory_problems import PROBLEMS, Problem
from tables import RESULTS, append_record, read_records, stopwatch

START, ROUNDS, BATCH = 10, 6, 5


def by_tercet(problem: Problem, sheet: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """It is told the reference point, as BoTorch is, by a requirement on each goal."""
    from tercet.decisions import suggest

    limits = zip(problem.targets, problem.reference, strict=False)
    return suggest(
        None,
        problem.ranges,
        count,
        goal=dict.fromkeys(problem.targets, "max"),
        require={name: (least, None) for name, least in limits},
        trials=sheet,
        constraints=["a <= 2*b", "a + b + c + d + e = 1"] if problem.is_mixture else [],
        seed=seed,
    )


def by_tercet_untold(problem: Problem, sheet: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """With its own reference point."""
    from tercet.decisions import suggest

    goal = dict.fromkeys(problem.targets, "max")
    return suggest(None, problem.ranges, count, goal=goal, trials=sheet, seed=seed)


def by_hand(problem: Problem, sheet: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """Tercet, given the logarithms of the settings that span decades."""
    names = list(problem.logged)
    ranges = problem.ranges | {name: tuple(np.log10(problem.ranges[name])) for name in names}
    sheet = sheet.assign(**np.log10(sheet[names]))
    found = by_tercet(problem._replace(ranges=ranges), sheet, count, seed)
    return found.assign(**10 ** found[names])


def by_botorch(problem: Problem, sheet: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    import botorch_peer

    return botorch_peer.by_botorch(problem, sheet, count, seed)


def by_chance(problem: Problem, sheet: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    return problem.at_random(count, np.random.default_rng([seed, len(sheet)]))


PICKERS = {
    "tercet": (by_tercet, list(PROBLEMS)),
    "untold": (by_tercet_untold, ["branin-currin", "dtlz2"]),
    "by-hand": (by_hand, ["dose"]),
    "botorch": (by_botorch, ["branin-currin", "dtlz2", "mixture"]),
    "random": (by_chance, list(PROBLEMS)),
}


def run_trials(problem: Problem, rows: pd.DataFrame, generator: np.random.Generator) -> Any:
    truth = problem.truth(rows)
    y = pd.DataFrame(truth + generator.normal(0, problem.noise, truth.shape), None, problem.targets)
    y = y.astype(object).fillna("failed") if np.isnan(truth).any() else y
    return rows[list(problem.ranges)].reset_index(drop=True).join(y)


def campaign(problem: Problem, picker: str, seed: int) -> dict[str, float]:
    generator = np.random.default_rng(seed)
    sheet = run_trials(problem, problem.at_random(START, generator), generator)
    for _ in range(ROUNDS):
        batch = run_trials(problem, PICKERS[picker][0](problem, sheet, BATCH, seed), generator)
        sheet = pd.concat([sheet, batch], ignore_index=True)
    failed = float(np.isnan(problem.truth(sheet[START:])).mean())
    return {"score": problem.score(sheet), "failed": failed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--pickers", nargs="+", choices=PICKERS, default=["tercet", "random"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()

    path = args.results / "laboratory.jsonl"
    finished = {(each["problem"], each["picker"], each["seed"]) for each in read_records(path)}
    for seed, name, picker in product(range(args.seeds), args.problems, args.pickers):
        if name in PICKERS[picker][1] and (name, picker, seed) not in finished:
            with stopwatch() as times:
                found = campaign(PROBLEMS[name], picker, seed)
            append_record(path, {"problem": name, "picker": picker, "seed": seed} | found | times)
    runs = pd.DataFrame(read_records(path)).groupby(["problem", "picker"])
    summary = runs["score"].agg(["count", "mean", "sem", "min"])
    summary = summary.assign(failed=runs["failed"].mean(), cpu_seconds=runs["cpu_seconds"].median())
    print(summary.round(4).to_string())


if __name__ == "__main__":
    main()

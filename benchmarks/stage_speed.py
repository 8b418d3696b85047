"""Run stage_program.py on tercet and on stagereg, each time in a new process. Use an idle machine.

Every run measures afresh, prints Markdown and adds its figures to RESULTS/speed.jsonl.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median

from fit_speed import NO_CACHE, Figure, call, report
from tables import RESULTS, Record

MEASURES = {
    "seconds": lambda run: run["seconds"],
    "CPU seconds": lambda run: run["cpu_seconds"],
    "microseconds per step": lambda run: mean(run["step_microseconds"].values()),
}
TARGETS = {"seconds": 4, "microseconds per step": 10}


def compare(method: str, pythons: dict[str, Path], seeds: int) -> Iterator[Figure]:
    """Median times and mean NLL over seeds. The packages take turns, so both meet the same load."""
    runs: dict[str, list[Record]] = {package: [] for package in pythons}
    for seed in range(seeds):
        for package, python in pythons.items():
            _, run = call("stage_program.run", package, method, seed, python=python, env=NO_CACHE)
            runs[package].append(run)
    for name, measure in MEASURES.items():
        theirs, ours = (median(map(measure, runs[package])) for package in ("stagereg", "tercet"))
        yield Figure(f"{method}, stagereg, {name}", theirs)
        yield Figure(f"{method}, tercet, {name}", ours)
        yield Figure(f"{method}, ratio of {name}", theirs / ours, at_least=TARGETS.get(name))
    nll = {package: mean(run["nll"] for run in runs[package]) for package in runs}
    yield Figure(f"{method}, stagereg, held-out NLL", nll["stagereg"])
    yield Figure(f"{method}, tercet, held-out NLL", nll["tercet"], at_most=nll["stagereg"] + 0.02)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stagereg-python", type=Path, required=True)
    parser.add_argument("--tercet-python", type=Path, default=Path(sys.executable))
    parser.add_argument("--methods", nargs="+", choices=["bbb", "psgld"], default=["bbb", "psgld"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    pythons = {"stagereg": args.stagereg_python.absolute(), "tercet": args.tercet_python.absolute()}
    figures = (figure for method in args.methods for figure in compare(method, pythons, args.seeds))
    report(figures, args.results / "speed.jsonl")


if __name__ == "__main__":
    main()

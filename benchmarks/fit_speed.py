"""Time tercet as a user meets it: whole new processes, imports included. Use an idle machine.

Every run measures afresh, prints Markdown and adds its figures to RESULTS/speed.jsonl.
"""

import argparse
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
from datasets import load_split
from table_summary import markdown, verdict
from tables import RESULTS, Record, append_record, stopwatch

TERCET = Path(sys.executable).with_name("tercet")
NO_CACHE = {"JAX_ENABLE_COMPILATION_CACHE": "false"}
LARGE_TABLES = ["hotels", "builds", "protein"]


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    def target(self) -> str:
        limits = {"at least": self.at_least, "at most": self.at_most}
        stated = [f"{word} {limit:.4g}" for word, limit in limits.items() if limit is not None]
        met = (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )
        return f"{', '.join(stated)}: {verdict(met)}" if stated else ""


def report(figures: Iterable[Figure], path: Path) -> None:
    """Print and record each figure as it comes, so that a later failure loses nothing."""
    print(markdown(["figure", "value", "target"], []), end="", flush=True)
    for figure in figures:
        append_record(path, {"measured": time.strftime("%F %T")} | asdict(figure))
        print(f"| {figure.name} | {figure.value:.4g} | {figure.target()} |", flush=True)


def source(folder: Path) -> dict[str, str]:
    """The environment that runs the tercet in this `src` folder, with no compiled code kept."""
    return NO_CACHE | {"PYTHONPATH": str(folder)}


def measure(*command: object, env: dict[str, str] | None = None) -> tuple[Record, str]:
    """Run a command; return its seconds, CPU seconds and peak gigabytes, and its output."""
    ended = threading.Event()
    samples = [0]

    def sample_memory() -> None:
        # The kernel's peak is that of the largest process, so add up the workers ourselves.
        while not ended.wait(0.2):
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                family = [parent, *parent.children(recursive=True)]
                samples.append(sum(member.memory_info().rss for member in family))

    with stopwatch() as costs:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdout=subprocess.PIPE,
            text=True,
            cwd=Path(__file__).parent,
            env=os.environ | (env or {}),
        )
        threading.Thread(target=sample_memory, daemon=True).start()
        with process.stdout:
            output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    ended.set()
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    # Never below this script's own memory, about 0.2 GB, which the child inherits at its start.
    largest = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return costs | {"gigabytes": max(largest, *samples) / 1e9}, output


def call(
    function: str, *args: object, python: object = sys.executable, env: dict[str, str] | None = None
) -> tuple[Record, Record]:
    """Call `module.function(*args)` in a new process; return its costs and what it returned."""
    module = function.partition(".")[0]
    code = f"import json, sys, {module}; print(json.dumps({function}(*json.loads(sys.argv[1]))))"
    costs, output = measure(python, "-c", code, json.dumps(args, default=str), env=env)
    return costs, json.loads(output.splitlines()[-1])


def side_by_side(function: str, released: Path, *args: object) -> list[Record]:
    """What it returns now and in the release. They run at once, so both meet the same load."""
    one_thread = {"OPENBLAS_NUM_THREADS": "1"}
    with ThreadPoolExecutor() as pool:
        envs = NO_CACHE | one_thread, source(released) | one_thread
        return list(pool.map(lambda env: call(function, *args, env=env)[1], envs))


def concrete(args: argparse.Namespace, scratch: Path) -> Iterator[Figure]:
    """Splits 0-2, each in a new process, taking turns with bde so that both meet the same load."""
    kept = {
        "JAX_COMPILATION_CACHE_DIR": str(scratch / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    runners = {
        "bde": ("bde", args.bde_python, NO_CACHE),
        "tercet, compiling": ("tercet", sys.executable, NO_CACHE),
        "tercet, compiled code kept": ("tercet", sys.executable, kept),
    }
    # The earlier fit that fills the cache sees other rows than the timed ones.
    call("tables.run_split", "tercet", args.data, "concrete", 3, env=kept)
    records = []
    for index in range(3):
        for name, (model, python, env) in runners.items():
            costs, scores = call(
                "tables.run_split", model, args.data, "concrete", index, python=python, env=env
            )
            records.append(scores | costs | {"runner": name})
    means = pd.DataFrame(records).groupby("runner", sort=False).mean()
    peer = means.loc["bde"]
    for (name, mean), share in zip(means.iterrows(), [None, 0.35, 0.35], strict=True):
        yield Figure(f"concrete, {name}: NLL", mean.nll, at_most=share and peer.nll)
        limit = share and share * peer.seconds
        yield Figure(f"concrete, {name}: seconds", mean.seconds, at_most=limit)
        yield Figure(f"concrete, {name}: CPU seconds", mean.cpu_seconds)


def drawn_totals(data: str, names: list[str] | None) -> Record:
    """The CPU seconds of a default fit on each drawn table, and the geometric mean CRPS ratio."""
    from drawn import score

    folder = Path(data) / "drawn"
    index = json.loads((folder / "index.json").read_text())
    found = pd.DataFrame([score(folder, name, index[name], n_jobs=1) for name in names or index])
    totals = {"fitting": found["cpu_seconds"].sum(), "ratio": np.exp(np.log(found["ratio"]).mean())}
    return totals | {"tables": found.to_dict("records")}


def drawn(args: argparse.Namespace, scratch: Path) -> Iterator[Figure]:
    """All the tables in one process, beside one that runs the earlier release."""
    new, old = side_by_side("fit_speed.drawn_totals", args.released, args.data, args.tables)
    for name, found in {"tercet": new, "released": old}.items():  # for drawn.py to report on
        (path := args.results / f"drawn-{name}.jsonl").unlink(missing_ok=True)
        for record in found["tables"]:
            append_record(path, record)
    yield Figure("drawn tables, released: CPU seconds", old["fitting"])
    yield Figure("drawn tables: times as fast", old["fitting"] / new["fitting"], at_least=1.5)
    yield Figure("drawn tables, released: CRPS ratio", old["ratio"])
    yield Figure("drawn tables: CRPS ratio", new["ratio"], at_most=old["ratio"])


def dated_totals(data: str) -> Record:
    """The CPU seconds of a default fit on each series, up to its last origin."""
    import series

    from tercet import StagedRegressor

    seconds = {}
    for name, each in series.shared(Path(data) / "series").items():
        *_, (train, _) = each.cuts()
        with stopwatch() as times:
            StagedRegressor(n_jobs=1).fit(train.iloc[:, :-1], train.iloc[:, -1])
        seconds[name] = times["cpu_seconds"]
    return seconds


def dated(args: argparse.Namespace, scratch: Path) -> Iterator[Figure]:
    new, old = side_by_side("fit_speed.dated_totals", args.released, args.data)
    for name in new:
        yield Figure(f"{name}: share of the released CPU seconds", new[name] / old[name], at_most=1)


def large(args: argparse.Namespace, scratch: Path) -> Iterator[Figure]:
    """Each table in a new process, taking turns with the earlier release."""
    for table in LARGE_TABLES:
        arguments = args.data, table, 0
        old_costs, old = call("tables.run_split", "released", *arguments, env=source(args.released))
        costs, new = call("tables.run_split", "tercet", *arguments, env=NO_CACHE)
        for model, record in {"released": old | old_costs, "tercet": new | costs}.items():
            record |= {"model": model, "table": table, "split": 0}
            append_record(args.results / f"tables-{model}.jsonl", record)
        yield Figure(f"{table}, released: seconds", old_costs["seconds"])
        yield Figure(f"{table}: seconds", costs["seconds"], at_most=old_costs["seconds"])
        yield Figure(
            f"{table}: peak GB", costs["gigabytes"], at_most=min(2, old_costs["gigabytes"])
        )
        yield Figure(f"{table}: CRPS", new["crps"], at_most=old["crps"])


def time_quick_fits(data: str) -> list[float]:
    """Seconds for each of four quick fits in one process, on different rows of concrete."""
    from tercet import StagedRegressor

    split = load_split(Path(data), "concrete", 0)
    table = pd.concat([split.train, split.test])
    seconds = []
    for seed in range(4):
        rows = table.sample(1000, random_state=seed)
        with stopwatch() as times:
            StagedRegressor(effort="quick").fit(rows[split.X.columns], rows[split.target])
        seconds.append(times["seconds"])
    return seconds


def quick(args: argparse.Namespace, scratch: Path) -> Iterator[Figure]:
    _, (first, *repeats) = call("fit_speed.time_quick_fits", args.data, env=NO_CACHE)
    yield Figure("quick fit of 1,000 rows, first: seconds", first)
    yield Figure("quick fit of 1,000 rows, repeated: seconds", np.median(repeats), at_most=3)


def command_line(args: argparse.Namespace, scratch: Path) -> Iterator[Figure]:
    split = load_split(args.data, "concrete", 0)
    train, test = scratch / "train.csv", scratch / "test.csv"
    model = scratch / "model.tercet"
    split.train.to_csv(train, index=False)
    split.test.to_csv(test, index=False)

    fit, _ = measure(TERCET, "fit", train, "--target", split.target, "-o", model, env=NO_CACHE)
    evaluate, output = measure(TERCET, "evaluate", model, test, "--json", env=NO_CACHE)
    scores, both = json.loads(output), "`tercet fit` and `evaluate` on concrete"
    yield Figure(f"{both}: NLL", scores["nll"], at_most=2.85)
    yield Figure(f"{both}: 90% coverage", scores["coverage"], at_least=0.82, at_most=0.97)
    yield Figure(f"{both}: seconds", fit["seconds"] + evaluate["seconds"], at_most=60)
    yield Figure(f"{both}: peak GB", max(fit["gigabytes"], evaluate["gigabytes"]), at_most=1.5)
    yield Figure("`tercet --help`: seconds", median_seconds("--help"), at_most=0.5)


def median_seconds(*words: object, env: dict[str, str] = NO_CACHE) -> float:
    return np.median([measure(TERCET, *words, env=env)[0]["seconds"] for _ in range(5)])


BENCHMARKS: dict[str, Callable[[argparse.Namespace, Path], Iterator[Figure]]] = {
    "concrete": concrete,
    "drawn": drawn,
    "dated": dated,
    "large": large,
    "quick": quick,
    "cli": command_line,
}


def absolute(path: str) -> Path:
    return Path(path).absolute()  # Not resolved: an environment's python is a link.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=absolute, required=True, help="folder with uci/ and so on")
    parser.add_argument("--tables", nargs="+", help="of the drawn tables; by default all")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--bde-python", type=absolute, help="the python of bde's environment")
    parser.add_argument("--released", type=absolute, help="the src folder of commit 1146b98")
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    if "concrete" in args.only and args.bde_python is None:
        parser.error("concrete runs beside bde: give --bde-python, or choose others with --only")
    if {"drawn", "dated", "large"} & set(args.only) and args.released is None:
        parser.error("drawn, dated and large run beside an earlier release: give --released")

    with TemporaryDirectory() as scratch:
        figures = (figure for name in args.only for figure in BENCHMARKS[name](args, Path(scratch)))
        report(figures, args.results / "speed.jsonl")


if __name__ == "__main__":
    main()

"""CPU seconds from a saved table to encoded values, and for `tercet inspect` on a small file.

    python benchmarks/reading_speed.py [--rows 1000000] [--beside OTHER_CHECKOUT/src]

Each figure comes from a process of its own. `--beside` times another version on the same files.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
from openpyxl.styles import PatternFill

COLUMNS = 20
READ = """
import sys, time
from pathlib import Path
import openpyxl
from tercet.cli.inputs import read_training_rows
from tercet.tabular.encoding import TableEncoder
start = time.process_time()
X = read_training_rows(Path(sys.argv[1]), ["y"]).X
TableEncoder.fit(X).transform(X)
print(time.process_time() - start)
"""


def write_files(folder: Path, rows: int) -> list[Path]:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(50, 20, (rows, COLUMNS - 4)).round(3)).add_prefix("x")
    table["count"] = rng.poisson(5, rows)
    table["town"] = rng.choice(["Bath", "York", "Hull"], rows)
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(999, size=rows), "D")
    table["y"] = rng.normal(size=rows).round(3)
    table.to_csv(folder / "plain.csv", index=False)
    table.to_csv(folder / "german.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    table.to_parquet(folder / "typed.parquet")
    table[: rows // 200].to_excel(folder / "long.xlsx", index=False)
    table[:60].to_excel(folder / "small.xlsx", index=False)
    book = openpyxl.load_workbook(folder / "small.xlsx")
    for row in range(1, 62):
        book.active.cell(row, 16_384).fill = PatternFill("solid", "FFFF00")
    book.save(folder / "coloured.xlsx")
    files = sorted(folder.iterdir())
    table[:60].to_csv(folder / "small.csv", index=False)
    return files


def run(arguments: list[str], source: str | None = None) -> str:
    environment = os.environ | ({"PYTHONPATH": source} if source else {})
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stdout


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--beside", help="the src folder of another version")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for path in write_files(Path(folder), args.rows):
            line = f"{path.name:<16}{float(run(['-c', READ, str(path)])):8.2f} s"
            if args.beside:
                line += f"   beside {float(run(['-c', READ, str(path)], args.beside)):.2f} s"
            print(line, flush=True)
        start = children_seconds()
        run(["-m", "tercet", "inspect", f"{folder}/small.csv"])
        print(f"{'inspect':<16}{children_seconds() - start:8.2f} s, from start to end")


if __name__ == "__main__":
    main()

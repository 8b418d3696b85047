"""Print the Markdown tables of the benchmarks page from the records that tables.py left."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
from datasets import SMALL_SPLITS, SPLITS, UCI_SPLITS
from tables import MODELS, RESULTS, read_records

NAMES = {"tercet": "tercet", "ngboost": "NGBoost", "catboost": "CatBoost", "gp": "GP", "bde": "bde"}
FIGURES = {
    "nll": ("NLL", ".3f"),
    "crps": ("CRPS", ".3g"),
    "rmse": ("RMSE", ".3g"),
    "coverage": ("90% coverage", ".3f"),
    "seconds": ("seconds", ".1f"),
    "cpu_seconds": ("CPU seconds", ".1f"),
}
NLL_TARGETS = {
    "concrete": 2.65,
    "energy": 0.40,
    "yacht": -0.85,
    "wine": 0.92,
    "kin8nm": -1.35,
    "power": 2.68,
    "naval": -6.9,
    "protein": 2.48,
}
# The best NLL of BayesianRidge, a Matern GP, CatBoost, NGBoost and bde, when the targets were set.
BEST_REFERENCE = {
    "cars": ("GP", 2.833),
    "college": ("bde", 7.276),
    "credit": ("bde", 3.598),
    "gag": ("bde", 2.688),
    "prestige": ("BayesianRidge", 3.444),
    "sacramento": ("BayesianRidge", 12.515),
}

Runs = dict[tuple[str, str], pd.DataFrame]
"""For each (table, model), its figures indexed by split."""


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(map(str, line)) + " |\n" for line in lines)


def with_error(values: pd.Series, style: str = ".3f") -> str:
    """The mean, and its standard error if there are several values."""
    mean = _number(values.mean(skipna=False), style)
    if len(values) == 1:
        return mean
    return f"{mean} ± {_number(values.sem(), style.replace('3g', '2g'))}"


def _number(value: float, style: str) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else format(value, style)


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def load_runs(results: Path) -> Runs:
    runs = {}
    for model in MODELS:
        if records := read_records(results / f"tables-{model}.jsonl"):
            for table, rows in pd.DataFrame(records).groupby("table"):
                runs[table, model] = rows.groupby("split").tail(1).set_index("split")
    return {(t, m): runs[t, m] for t in SPLITS for m in MODELS if (t, m) in runs}


def every_figure(runs: Runs, tables: Iterable[str]) -> str:
    header = ["table", "model", "splits", *(title for title, _ in FIGURES.values())]
    rows = [
        [table, NAMES[model], len(run), *(with_error(run[f], s) for f, (_, s) in FIGURES.items())]
        for (table, model), run in runs.items()
        if table in tables
    ]
    return markdown(header, rows)


def uci_targets(runs: Runs) -> str:
    rows, coverages = [], []
    for table, target in NLL_TARGETS.items():
        if (run := runs.get((table, "tercet"))) is None:
            continue
        outcome = verdict(run["nll"].mean(skipna=False) <= target)
        if len(run) < UCI_SPLITS[table]:
            outcome += f" so far, on {len(run)} of {UCI_SPLITS[table]} splits"
        coverages.append(run["coverage"].mean())
        rows.append([table, with_error(run["nll"]), target, outcome, with_error(run["coverage"])])
    in_band = sum(0.87 <= coverage <= 0.95 for coverage in coverages)
    low = sum(coverage < 0.85 for coverage in coverages)
    return markdown(["table", "NLL", "at most", "target", "90% coverage"], rows) + (
        f"\nCoverage is between 0.87 and 0.95 on {in_band} of {len(rows)} tables "
        f"(at least 6: {verdict(in_band >= 6)}) and under 0.85 on {low} "
        f"(none: {verdict(low == 0)}).\n"
    )


def small_targets(runs: Runs) -> str:
    rows, gaps = [], []
    for table, (peer, best) in BEST_REFERENCE.items():
        if (table, "tercet") in runs:
            nll = runs[table, "tercet"]["nll"].item()
            gaps.append(nll - best)
            rows.append([table, f"{nll:.3f}", f"{best:.3f} ({peer})", f"{nll - best:+.3f}"])
    mean, worst = pd.Series(gaps).mean(skipna=False), pd.Series(gaps).max(skipna=False)
    return markdown(["table", "NLL", "best of five peers", "gap"], rows) + (
        f"\nOver {len(gaps)} of {len(BEST_REFERENCE)} tables the mean gap is {mean:+.3f} "
        f"(at most 0: {verdict(mean <= 0)}) and the largest is {worst:+.3f} "
        f"(at most 0.15: {verdict(worst <= 0.15)}).\n"
    )


def losses(runs: Runs) -> str:
    """Every score on which a peer is ahead, over the splits that both ran."""
    rows = []
    for (table, model), theirs in runs.items():
        if model == "tercet" or (table, "tercet") not in runs:
            continue
        ours, theirs = runs[table, "tercet"].align(theirs, join="inner", axis=0)
        for score in ("nll", "crps", "rmse"):
            title, style = FIGURES[score]
            behind = ours[score] - theirs[score]
            if behind.mean() > 0:
                means = [_number(run[score].mean(), style) for run in (ours, theirs)]
                gap = with_error(behind, style)
                rows.append([table, NAMES[model], title, len(behind), *means, gap])
    header = ["table", "peer", "score", "shared splits", "tercet", "the peer", "behind by"]
    return markdown(header, rows) if rows else "No peer is ahead on the splits that both ran.\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS)
    runs = load_runs(parser.parse_args().results)
    scored = {table for table, model in runs if model == "tercet"}

    print("### UCI tables", every_figure(runs, UCI_SPLITS), sep="\n\n")
    if scored & UCI_SPLITS.keys():
        print(uci_targets(runs))
    print("### Small tables", every_figure(runs, SMALL_SPLITS), sep="\n\n")
    if scored & SMALL_SPLITS.keys():
        print(small_targets(runs))
    if scored:
        print("### Where tercet loses", losses(runs), sep="\n\n")


if __name__ == "__main__":
    main()

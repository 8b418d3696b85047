"""Print the records that tables.py left: our figures, the peers' beside them, and the targets."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from math import inf
from pathlib import Path

import pandas as pd
from datasets import DATED, GROUPED, KINDS, SMALL_SPLITS, SPLITS
from tables import MODELS, RESULTS, read_records

NAMES = {"tercet": "tercet", "ngboost": "NGBoost", "catboost": "CatBoost", "gp": "GP", "bde": "bde"}
SCORES = {"nll": ("NLL", ".3f"), "crps": ("CRPS", ".3g"), "rmse": ("RMSE", ".3g")}
AT_MOST = {
    "nll": {
        **{"concrete": 2.65, "energy": 0.40, "yacht": -0.85, "kin8nm": -1.35},
        **{"power": 2.42, "protein": 1.90},
        **{"chicks": 4.12, "gasoline": 0.2, "workers": 7.03, "births": 7.26, "weather": 3.02},
    },
    "rmse": {"hotels": 13.48, "builds": 76.4},  # CatBoost's
    "crps": {"hotels": 0.95 * 7.21, "builds": 0.95 * 28.8},  # of a quantile forest's
}
COVERAGE = dict.fromkeys(GROUPED, (0.85, 1.0)) | dict.fromkeys(DATED, (0.83, 0.97))
# The best peer's figures when the targets were set. The benchmarks page says which peers ran.
BEST_NLL = {
    **{"cars": 2.833, "college": 7.276, "credit": 3.598},
    **{"gag": 2.688, "prestige": 3.444, "sacramento": 12.515},
}
BEST_LOG_SCORE_AND_CRPS = {
    "articles": (1.710, 0.913),
    "absences": (3.970, 8.90),
    "stays": (3.154, 3.96),
    "hours": (5.090, 383),
    "medical": (4.901, 121.9),
    "checks": (5.095, 29.7),
    "saratoga": (12.244, 27_431),
    "plans": (3.029, 7.40),
    "food": (-0.709, 0.0671),
    "returns": (-2.850, 0.0081),
    "geyser": (1.291, 0.470),
}
INDEPENDENT = ["concrete", "energy", "yacht", "wine", *SMALL_SPLITS, *KINDS]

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


def our_figures(runs: Runs) -> str:
    columns = {**SCORES, "coverage": ("coverage", ".3f"), "cpu_seconds": ("CPU s", ".0f")}
    rows = [
        [table, len(run), *(with_error(run[name], style) for name, (_, style) in columns.items())]
        for (table, model), run in runs.items()
        if model == "tercet"
    ]
    return markdown(["table", "splits", *(title for title, _ in columns.values())], rows)


def beside_peers(runs: Runs) -> str:
    """Each score, on the splits that both ran."""
    rows = []
    for (table, model), theirs in runs.items():
        if model != "tercet" and (table, "tercet") in runs:
            pair = runs[table, "tercet"].align(theirs, join="inner", axis=0)
            names = [name for name in (*SCORES, "log_score") if name in theirs.dropna(axis=1)]
            shown = [
                f"{name} {pair[0][name].mean():.4g} / {pair[1][name].mean():.4g}" for name in names
            ]
            rows.append([table, NAMES.get(model, model), len(pair[0]), ", ".join(shown)])
    return markdown(["table", "peer", "splits", "tercet / the peer"], rows)


def targets(runs: Runs) -> Iterator[tuple[str, float, float, float]]:
    """Each figure, and the range that it is held to."""
    means = pd.DataFrame(
        {t: run.mean(numeric_only=True) for (t, model), run in runs.items() if model == "tercet"}
    ).T.reindex(list(SPLITS))
    for score, limits in AT_MOST.items():
        for table, limit in limits.items():
            yield f"{table}: {SCORES[score][0]}", means.loc[table, score], -inf, limit
    for table, limits in COVERAGE.items():
        yield f"{table}: coverage", means.loc[table, "coverage"], *limits

    gaps = means["nll"][list(BEST_NLL)] - pd.Series(BEST_NLL)
    yield "small tables: mean NLL less the best peer's", gaps.mean(skipna=False), -inf, 0
    yield "small tables: the worst of those", gaps.max(skipna=False), -inf, 0.15

    best = pd.DataFrame(BEST_LOG_SCORE_AND_CRPS, ["log_score", "pinball_crps"]).T
    kinds = means.loc[KINDS].reindex(columns=[*best.columns, "impossible", "mean_error"])
    gains, ratios = best.log_score - kinds.log_score, kinds.pinball_crps / best.pinball_crps
    yield "kinds: mean gain in log score", gains.mean(skipna=False), 0.13, inf
    yield "kinds: the least gain", gains.min(skipna=False), -0.04, inf
    yield "kinds: mean CRPS over the best peer's", ratios.mean(skipna=False), -inf, 0.98
    yield "kinds: most impossible intervals", kinds.impossible.max(skipna=False), -inf, 0.01
    yield "kinds: worst mean, in standard errors", kinds.mean_error.abs().max(), -inf, 2

    flattery = means["nll"] - means["claimed_nll"]
    excess = (means["claimed_coverage"] - means["coverage"])[INDEPENDENT]
    yield "independent rows: NLL less the claim", flattery[INDEPENDENT].mean(), -0.1, 0.1
    yield "independent rows: claimed coverage less the test's", excess.mean(), -0.03, 0.03
    yield "units and dates: NLL less the claim", flattery[GROUPED + DATED].mean(), -inf, 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS)
    runs = load_runs(parser.parse_args().results)
    rows = [
        [name, f"{value:.4g}", f"{low:.4g} to {high:.4g}", verdict(low <= value <= high)]
        for name, value, low, high in targets(runs)
        if not pd.isna(value)
    ]
    print(our_figures(runs), beside_peers(runs), sep="\n")
    print(markdown(["figure", "value", "target", "outcome"], rows))


if __name__ == "__main__":
    main()

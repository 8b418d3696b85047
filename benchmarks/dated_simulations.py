"""Totals of forecasts against simulated truth, and `update` against refitting at every period."""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
import series
from forecasts import deciles_of, losses
from tables import stopwatch

from tercet import StagedRegressor

SHOPS, WEEKS, AHEAD, FUTURES = 10, 40, 8, 400
# The sds of each week's shared shock, of the shared level's step, of a shop's own, and of noise.
SIMULATIONS = {"shared shock": (8, 0, 0, 3), "shared walk": (0, 3, 0, 3), "own walks": (4, 1, 2, 3)}


def totals(sds, seed, effort):
    """The chance that a 90% interval holds a week's total, and one shop's over the horizon."""
    rng, (shock, shared, own, noise) = np.random.default_rng(seed), sds

    def weeks(start, *shape):
        steps = rng.normal(0, shared, (*shape, 1)) + rng.normal(0, own, (*shape, SHOPS))
        level = start + steps.cumsum(axis=-2)
        return level, level + rng.normal(0, shock, (*shape, 1)) + rng.normal(0, noise, level.shape)

    level, sales = weeks(rng.normal(200, 20, SHOPS), WEEKS)
    futures = weeks(level[-1], FUTURES, AHEAD)[1]
    dates = pd.date_range("2024-01-01", periods=WEEKS, freq="7D").repeat(SHOPS)
    X = pd.DataFrame({"week": dates, "shop": [f"shop {i}" for i in range(SHOPS)] * WEEKS})
    model = StagedRegressor(effort=effort, n_jobs=1).fit(X, sales.ravel())
    found = {}
    for by, sums in (("week", futures.sum(axis=2)), ("shop", futures.sum(axis=1))):
        total = model.predict_total(model.ahead(AHEAD), by=by)
        is_held = (total["lower"].to_numpy() <= sums) & (sums <= total["upper"].to_numpy())
        found[f"by {by}"] = is_held.mean()
    return found


def rolled(dated):
    """One period ahead, at each period of the last season."""
    dates, table, found = np.unique(dated.table["date"])[-dated.season :], dated.table, []
    updated = None
    for date in dates:
        past, now = table[table["date"] < date], table[table["date"] == date]
        X, y, latest = past.iloc[:, :-1], past.iloc[:, -1], past["date"] == past["date"].max()
        with stopwatch() as refitting:
            refit = StagedRegressor(n_jobs=1).fit(X, y)
        with stopwatch() as updating:
            updated = updated.update(X[latest], y[latest]) if updated else refit
        outcome, scales = now.iloc[:, -1].to_numpy(), dated.scales(past, now)
        loss = [
            losses(deciles_of(each.predict_distribution(now.iloc[:, :-1])), outcome, scales).mean()
            for each in (updated, refit)
        ]
        found.append([*loss, updating["cpu_seconds"], refitting["cpu_seconds"]])
    return pd.DataFrame(found[1:], columns=["update", "refit", "update s", "refit s"]).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="folder with series/")
    parser.add_argument("--rolled", nargs="*", default=[], help="such as drugs, or arrivals")
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--effort", default="quick")
    options = parser.parse_args()
    for name, sds in SIMULATIONS.items() if options.seeds else ():
        found = pd.DataFrame(totals(sds, seed, options.effort) for seed in range(options.seeds))
        print(name, json.dumps(found.agg(["mean", "min"]).round(3).to_dict()), flush=True)
    for name in options.rolled:
        dated = series.shared(options.data / "series").get(name) or series.OTHERS[name]()
        print(name, rolled(dated).round(3).to_dict(), flush=True)


if __name__ == "__main__":
    main()

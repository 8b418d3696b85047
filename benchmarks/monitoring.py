"""How often `monitor` raises a false alarm, and how soon a true one, for fitted models.

    python benchmarks/monitoring.py [--streams 200] [--models 10] [--only independent]

Each model is fitted at quick effort on a table of its own, and then watches several streams. An
alarm stays once it is raised, so one run on a whole stream shows whether it ever had one. In a
shifted stream the target rises by half a noise sd at a random row, and 200 more rows are given.
"""

import argparse
import time

import numpy as np
import pandas as pd

from tercet import StagedRegressor
from tercet.checks import monitor

ROWS, DELAY, SHIFT = 2000, 200, 0.5


def independent(rng, count):
    X = pd.DataFrame(
        {
            "load": rng.uniform(0, 10, count),
            "heat": rng.lognormal(3, 0.3, count),
            "alloy": rng.choice(["a", "b", "c"], count, p=[0.6, 0.3, 0.1]),
        }
    )
    mean = 3 * np.sin(X["load"]) + 0.3 * X["heat"] + 2 * (X["alloy"] == "b")
    return X, mean + rng.normal(size=count)


def batches(rng, count):
    """Each batch of 25 rows is new, and has an effect as large as the noise."""
    X, y = independent(rng, count)
    batch = np.arange(count) // 25
    names = rng.integers(10**12, size=batch[-1] + 1).astype(str)
    return X.assign(batch=np.char.add("b", names[batch])), y + rng.normal(size=len(names))[batch]


def dated(rng, count, first_row, series, shock, drift):
    day = (first_row + np.arange(count)) // series
    X = pd.DataFrame({"date": pd.Timestamp("2020") + pd.to_timedelta(day, "D")})
    if series > 1:
        X["shop"] = [f"shop {each % series}" for each in range(count)]
    days, own = day[-1] - day[0] + 1, day - day[0]
    level = shock * rng.normal(size=days) + drift * rng.normal(size=days).cumsum()
    mean = 50 + np.arange(count) % series + 2 * (day % 7 > 4) + level[own]
    return X, pd.Series(mean + rng.normal(size=count)), level[-1] if drift else 0.0


def scenario(name, rng):
    """A training table, the keywords of its fit, and a maker of later rows."""
    if name in ("independent", "batches"):
        make = independent if name == "independent" else batches
        given = {"groups": "batch"} if name == "batches" else {}
        return *make(rng, 500), given, lambda count: make(rng, count)
    kind = {"shared shocks": (10, 1.5, 0.0), "wandering level": (1, 0.0, 0.15)}[name]
    X, y, level = dated(rng, 1000, 0, *kind)

    def later(count):
        X, y, _ = dated(rng, count, 1000, *kind)
        return X, y + level

    return X, y, {}, later


def measure(name, models, streams, seed):
    false, caught, misdated = [], [], []
    for index in range(models):
        rng = np.random.default_rng([seed, index])
        X, y, given, later = scenario(name, rng)
        model = StagedRegressor(effort="quick", n_jobs=1, verbose=False).fit(X, y, **given)
        for _ in range(streams // models):
            false.append([alarm.kind for alarm in monitor(model, *later(ROWS)).alarms])
            if name == "independent":  # elsewhere, such a shift is within what the model expects
                start = rng.integers(ROWS - DELAY + 1)
                X, y = later(start + DELAY)
                alarms = monitor(model, X, y + SHIFT * (X.index >= start)).alarms
                found = [each for each in alarms if each.kind == "bias" and each.raised >= start]
                caught.append(bool(found))
                misdated += [abs(each.since - start) for each in found]
    kinds = pd.Series([kind for each in false for kind in each]).value_counts().to_dict()
    print(f"{name}: {sum(map(bool, false))} of {len(false)} unchanged streams alarmed {kinds}")
    if caught:
        print(
            f"{name}: {sum(caught)} of {len(caught)} shifts were caught within {DELAY} rows; the "
            f"start was named to a median of {np.median(misdated):.0f} rows"
        )


def main():
    names = ["independent", "batches", "shared shocks", "wandering level"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--streams", type=int, default=200)
    parser.add_argument("--models", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=names, action="append")
    options = parser.parse_args()
    for name in options.only or names:
        start = time.process_time()
        measure(name, options.models, options.streams, options.seed)
        print(f"{name}: {time.process_time() - start:.0f} CPU seconds", flush=True)


if __name__ == "__main__":
    main()

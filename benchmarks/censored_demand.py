"""Learn demand from sales that stopped at the stock on 40% of days, then choose a new stock.

The cost of each choice is exact, since the demand's distribution is known. Each finished fit adds
a line to RESULTS/censored.jsonl and is skipped by later runs.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from table_summary import markdown, verdict
from tables import RESULTS, Record, append_record, read_records

from tercet import StagedRegressor
from tercet.decisions import newsvendor, newsvendor_cost
from tercet.predictive import Gaussian

DAYS, NEW_DAYS, SOLD_OUT, TARGET = 730, 2000, 0.4, 0.05
COSTS = {"under_cost": 3, "over_cost": 1}
POLICIES = ["forecast", "rule of thumb"]
FITS = {"censored": "`censored=` given", "ignored": "sales taken for demand"}


def make_days(count: int, rng: np.random.Generator) -> tuple[pd.DataFrame, Gaussian]:
    warmth, price = rng.uniform(0, 30, count), rng.uniform(2, 4, count)
    weekend = rng.random(count) < 2 / 7
    mean = (80 + 30 * np.tanh((warmth - 18) / 6)) * (3 / price) ** 0.8 * (1 + 0.4 * weekend)
    days = pd.DataFrame({"warmth": warmth, "price": price, "weekend": weekend})
    return days, Gaussian(mean, 4 + 0.15 * mean)


def past_stock(
    policy: str, days: pd.DataFrame, usual: np.ndarray, demand: np.ndarray
) -> np.ndarray:
    """A good forecast, or a rule of thumb that underrates the weather and ignores the price."""
    thumb = ((50 + days["warmth"]) * (1 + 0.3 * days["weekend"])).to_numpy()
    rule = usual if policy == "forecast" else thumb
    return rule * np.quantile(demand / rule, 1 - SOLD_OUT)


def run(policy: str, fit: str, seed: int) -> Record:
    rng = np.random.default_rng(seed)
    (days, past), (new_days, truth) = make_days(DAYS, rng), make_days(NEW_DAYS, rng)
    demand = rng.normal(past.loc, past.scale)
    stock = past_stock(policy, days, past.loc, demand)
    censored = demand >= stock if fit == "censored" else None
    model = StagedRegressor().fit(days, np.minimum(demand, stock), censored=censored)
    chosen = newsvendor(model.predict_distribution(new_days), **COSTS)
    cost, best = (
        newsvendor_cost(truth, amount, **COSTS).mean()
        for amount in (chosen, newsvendor(truth, **COSTS))
    )
    return {"excess": cost / best - 1, "sold_out": 1 - truth.cdf(chosen).mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()

    path = args.results / "censored.jsonl"
    finished = {(each["policy"], each["fit"], each["seed"]) for each in read_records(path)}
    for case in product(POLICIES, FITS, range(args.seeds)):
        if case not in finished:
            append_record(
                path, dict(zip(["policy", "fit", "seed"], case, strict=True)) | run(*case)
            )
    rows = [
        [
            policy,
            FITS[fit],
            f"{runs['excess'].mean():.1%}",
            ", ".join(f"{excess:.1%}" for excess in runs["excess"]),
            f"{runs['sold_out'].mean():.0%}",
            f"at most {TARGET:.0%}: {verdict(runs['excess'].mean() <= TARGET)}"
            * (fit == "censored"),
        ]
        for (policy, fit), runs in pd.DataFrame(read_records(path)).groupby(["policy", "fit"])
    ]
    header = ["past stock", "fit", "cost above the oracle's", "by seed", "days sold out", "target"]
    print(markdown(header, rows))


if __name__ == "__main__":
    main()

"""Failure probabilities and B-basis values from small simulated studies, against their truth."""

import argparse
import time
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from tercet import StagedRegressor
from tercet.decisions import failure_probability

RUNS, TESTS, DESIGN_SDS = 40, 30, 4
SCATTER = {"load": stats.norm(5, 0.4), "thickness": stats.norm(10, 0.3), "heat": stats.norm(60, 10)}
NOISES = {"simulated": 0.0, "measured": 1.5}  # the sd of a run's error, against 7 from the scatter
STRENGTH_SD, SERVICE_HEAT = 20.0, 80.0


def stress(load: Any, thickness: Any, heat: Any) -> Any:
    """Of a bracket in bending, whose material softens as it warms."""
    return 1200 * load / thickness**2 * (1 + ((heat - 20) / 150) ** 2)


def strength(heat: Any) -> Any:
    return 520 - 0.006 * heat**2


def true_probability(limit: float, noise: float) -> float:
    """Stress is proportional to the normal load, which leaves a quadrature over the other two."""
    nodes, weights = special.roots_hermitenorm(60)
    load, thickness, heat = SCATTER.values()
    per_load = stress(1, thickness.mean() + thickness.std() * nodes[:, None], 60 + 10 * nodes)
    assert (heat.mean(), heat.std()) == (60, 10)
    chances = stats.norm.sf(limit, per_load * load.mean(), np.hypot(per_load * load.std(), noise))
    return float(weights @ chances @ weights / (2 * np.pi))


def limit_for(probability: float, noise: float) -> float:
    return optimize.brentq(lambda limit: true_probability(limit, noise) - probability, 60, 200)


def failure_study(seed: int, effort: str, probabilities: list[float]) -> list[dict[str, Any]]:
    """Runs in a Latin hypercube that reaches 4 sds each way. Odd studies have noise."""
    generator, (kind, noise) = np.random.default_rng(seed), list(NOISES.items())[seed % 2]
    scores = DESIGN_SDS * (2 * stats.qmc.LatinHypercube(3, rng=generator).random(RUNS) - 1)
    pairs = zip(SCATTER.items(), scores.T, strict=True)
    X = pd.DataFrame({name: each.mean() + each.std() * z for (name, each), z in pairs})
    y = generator.normal(stress(**X), noise)
    model = StagedRegressor(effort, random_state=seed, n_jobs=1, verbose=False).fit(X, y)
    records = []
    for truth in probabilities:
        start = time.process_time()
        found = failure_probability(model, SCATTER, above=limit_for(truth, noise), seed=seed)
        records.append(
            {
                "truth": truth,
                "runs": kind,
                "holds": found.lower <= truth <= found.upper,
                "mean_over_truth": found.mean / truth,
                "upper_over_lower": found.upper / found.lower,
                "cpu_seconds": time.process_time() - start,
            }
        )
    return records


def basis_study(seed: int, effort: str) -> dict[str, Any]:
    """Coupons tested at random temperatures, and the value to design to at one of them."""
    generator = np.random.default_rng([1, seed])
    X = pd.DataFrame({"heat": generator.uniform(20, 120, TESTS)})
    y = generator.normal(strength(X["heat"]), STRENGTH_SD)
    model = StagedRegressor(effort, random_state=seed, n_jobs=1, verbose=False).fit(X, y)
    dist = model.predict_distribution(pd.DataFrame({"heat": [SERVICE_HEAT]}))[0]
    truth = stats.norm.ppf(0.1, strength(SERVICE_HEAT), STRENGTH_SD)
    # The peer is the classical limit of a quadratic regression, which is the true form here.
    design, at = np.vander(X["heat"], 3), np.vander([SERVICE_HEAT], 3)[0]
    slopes, [squares], *_ = np.linalg.lstsq(design, y)
    spread, freedom = np.sqrt(at @ np.linalg.solve(design.T @ design, at)), TESTS - 3
    factor = spread * stats.nct.ppf(0.95, freedom, stats.norm.ppf(0.9) / spread)
    limits = {
        "tolerance_limit": dist.tolerance_limit(),
        "quantile(0.1)": dist.quantile(0.1),
        "classical": at @ slopes - factor * np.sqrt(squares / freedom),
    }
    return {name: float(truth - limit) / STRENGTH_SD for name, limit in limits.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--studies", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--probabilities", type=float, nargs="+", default=[1e-3])
    parser.add_argument("--only", choices=["failure", "basis"])
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.studies)
    if args.only != "basis":
        found = [r for seed in seeds for r in failure_study(seed, args.effort, args.probabilities)]
        table = pd.DataFrame(found)
        table = pd.concat([table, table.assign(runs="all")]).groupby(["truth", "runs"])
        summary = table.median().assign(holds=table["holds"].mean())
        print("The share of 90% intervals that hold the truth, and medians")
        print(summary.round(2).to_string(), flush=True)
    if args.only != "failure":
        margins = pd.DataFrame([basis_study(seed, args.effort) for seed in seeds])
        print("The share of B-basis values that are safe, and their median margin in sds")
        print(pd.DataFrame({"safe": (margins >= 0).mean(), "margin": margins.median()}).round(2))


if __name__ == "__main__":
    main()

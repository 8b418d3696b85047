"""Time RandomEffects, standard errors and compilation included, against statsmodels' MixedLM.

Each fit runs in a fresh process:  python benchmarks/latent_speed.py
"""

import argparse
import multiprocessing
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np


def measure(tool, groups, giant):
    sizes = np.full(groups, 10)
    sizes[0] *= giant
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(groups), sizes)
    X = rng.normal(size=(len(labels), 3))
    predictor = 1 + X @ [0.5, -0.3, 0.0] + rng.normal(size=groups)[labels]
    y = rng.normal(predictor) if tool != "binomial" else rng.logistic(predictor) > 0
    if tool == "MixedLM":
        from statsmodels.api import MixedLM, add_constant

        def fit():
            return MixedLM(y, add_constant(X), labels).fit(reml=False)
    else:
        from tercet.latent import FitWarning, RandomEffects

        warnings.simplefilter("ignore", FitWarning)

        def fit():
            return RandomEffects(tool).fit(X, y, labels)

    def timed():
        wall, cpu = time.perf_counter(), time.process_time()
        result = fit()
        slope = np.asarray(result.params)[1], np.asarray(result.bse)[1], result.conf_int()
        return f"{time.perf_counter() - wall:.1f} | {time.process_time() - cpu:.1f}", slope

    first, (slope, error, _) = timed()
    again = "- | -" if tool == "MixedLM" else timed()[0]
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return (
        f"| {tool} | {groups:,} | {sizes[0]:,} | {len(y):,} | {first} | {again} | {megabytes:.0f} "
        f"| {slope:.6f} | {error:.5f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peer", action="store_true", help="leave out MixedLM")
    parser.add_argument("--shrink", type=int, default=1, help="divide the groups by this")
    cases = [
        ("gaussian", 10_000, 1),
        ("MixedLM", 10_000, 1),
        ("gaussian", 10_000, 1000),
        ("gaussian", 20_000, 1000),
        ("gaussian", 40_000, 1000),
        ("binomial", 10_000, 1),
    ]
    arguments = parser.parse_args()
    print("| fit | groups | largest | rows | s | CPU s | again, s | CPU s | MB | slope | error |")
    print("| --- " * 11 + "|")
    for tool, groups, giant in cases:
        if not (arguments.no_peer and tool == "MixedLM"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                job = pool.submit(measure, tool, groups // arguments.shrink, giant)
                print(job.result(), flush=True)


if __name__ == "__main__":
    main()

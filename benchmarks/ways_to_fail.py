"""The sampler of `failure_probability`, where there are several separate ways to fail.

Each way is a plane in a random direction, so the true probability is known, and no fit is needed.
"""

import argparse

import numpy as np
from scipy import special, stats

from tercet.decisions.rare_events import find_proposal
from tercet.explain.bands import REPLICATES

NOISE = 0.05
CASES = [(5, 4, 1e-6), (20, 4, 1e-3), (20, 4, 1e-6), (20, 10, 1e-6), (20, 4, 1e-9), (40, 4, 1e-6)]


def estimate_over_truth(inputs, ways, probability, seed):
    directions = stats.ortho_group.rvs(inputs, random_state=1)[:, :ways]
    limit = stats.norm.isf(probability / ways, scale=np.hypot(1, NOISE))

    def log_chances(scores):
        return special.log_ndtr(((scores @ directions).max(axis=1) - limit) / NOISE)[None]

    proposal = find_proposal(log_chances, inputs, generator := np.random.default_rng(seed))
    scores = np.vstack([proposal.sample(generator) for _ in range(REPLICATES)])
    return np.exp(log_chances(scores)[0] - proposal.log_ratio(scores)).mean() / probability


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = range(parser.parse_args().seeds)
    for case in CASES:
        ratios = [estimate_over_truth(*case, seed) for seed in seeds]
        print(
            "{} inputs, {} ways, probability {:g}:".format(*case),
            f"{min(ratios):.2f} to {max(ratios):.2f} of the truth",
        )

"""Is a default StagedNetwork calibrated, near its data and away from them, and as good as a deep
ensemble?

The peer is five networks with Gaussian heads (Lakshminarayanan, Pritzel and Blundell, 2017). Each
has its own start and its own fifth of the rows for validation, takes 2,000 steps of AdamW in the
same compiled loop as ours, and is kept at its best epoch. Times are CPU seconds. They include
compiling, which the first seed pays for, so run this without a compilation cache.

Each fit adds a line to RESULTS/own-networks.jsonl, and a second run skips the finished ones.
"""

import argparse
import json
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from flax import nnx
from network_problems import PROBLEMS

import tercet
from tercet.training.schedule import cosine_adam

LEVEL, PEERS, PEER_STEPS, EPOCH_STEPS, PEER_DECAY = 0.9, 5, 2000, 20, 0.3
COMPARED = ["MLP", "CNN", "GRU", "attention"]
KEYS = ["problem", "model", "seed"]
SETTINGS = {
    "default": {},
    "one member": {"members": 1},
    "fixed noise": {"noise": "fixed"},
    "two rounds": {"rounds": 2},
    "MCLMC": {"method": tercet.MCLMC()},
    "Laplace": {"method": tercet.Laplace()},
    "pSGLD": {"method": tercet.PreconditionedSGLD(1e-3)},  # its step has no default
    "BBB": {"method": tercet.BayesByBackprop()},
    "dropout": {"method": tercet.MCDropout()},
}


class DeepEnsemble:
    def __init__(self, problem, train, seed):
        self.centre, self.spread = train.targets.mean(axis=0), train.targets.std(axis=0)
        targets = (train.targets - self.centre) / self.spread
        self.networks = []
        for own in range(PEERS * seed, PEERS * (seed + 1)):
            network = problem.network(own, tercet.GaussianHead)
            train_peer(network, train.inputs, targets, own, held_out=0.2)
            self.networks.append(network)

    def predict(self, inputs):
        dists = [call(network, inputs).to_numpy() for network in self.networks]
        means = np.stack([self.centre + self.spread * dist.loc for dist in dists])
        return tercet.PosteriorPredictive(
            means, np.stack([(self.spread * dist.scale) ** 2 for dist in dists])
        )


class PlainEnsemble:
    """Five networks trained by squared error on all the rows, and averaged: no error bars."""

    def __init__(self, problem, train, seed):
        self.networks = [problem.network(own) for own in range(PEERS * seed, PEERS * (seed + 1))]
        self.centre, self.spread = train.targets.mean(axis=0), train.targets.std(axis=0)
        targets = (train.targets - self.centre) / self.spread
        for own, network in enumerate(self.networks, PEERS * seed):
            train_peer(network, train.inputs, targets, own, held_out=0)

    def mean(self, inputs):
        outputs = [call(network, inputs) for network in self.networks]
        return self.centre + self.spread * np.mean(outputs, axis=0)


def train_peer(network, inputs, targets, seed, held_out):
    settings = {"validation_fraction": held_out, "batches_per_epoch": EPOCH_STEPS, "seed": seed}
    loader = tercet.ArrayLoader(inputs, targets, **settings)
    adam = cosine_adam(0.01, PEER_STEPS, PEER_DECAY, decays_vectors=False)
    options = tercet.SupervisedStageOptions(PEER_STEPS // EPOCH_STEPS, safeguard=held_out > 0)
    stage = tercet.MeanStage(network, tercet.create_optimizer(network, adam), loader, options)
    stage.prepare(state := tercet.TrainingState(seed))
    stage.train(state)


@nnx.jit
def call(network, inputs):
    return network(inputs)


PEER_KINDS = {"deep ensemble": DeepEnsemble, "plain ensemble": PlainEnsemble}


def fit(problem, name, train, seed):
    if name in PEER_KINDS:
        return PEER_KINDS[name](problem, train, seed)
    network = problem.network(seed)
    if name == "dropout":
        network.dropout.rate = 0.1
    model = tercet.StagedNetwork(network, seed=seed, **SETTINGS[name])
    return model.fit(train.inputs, train.targets)


def holds(samples, truth):
    lower, upper = np.quantile(samples, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    return np.mean((lower <= truth) & (truth <= upper))


def scores(model, rows):
    """`band` is how often the draws hold the true mean, and `area` a curve's sum its interval."""
    if isinstance(model, PlainEnsemble):
        return {"rmse": float(np.sqrt(np.mean((model.mean(rows.inputs) - rows.targets) ** 2)))}
    dist, y = model.predict(rows.inputs).to_numpy(), rows.targets
    parts = dist.moment_matched()
    found = {
        "nll": -dist.log_prob(y).mean(),
        "rmse": np.sqrt(np.mean((dist.mean() - y) ** 2)),
        "coverage": np.mean(abs(dist.cdf(y) - 0.5) < LEVEL / 2),
        "noise sd": np.sqrt(parts.aleatoric_variance.mean()),
        "doubt sd": np.sqrt(parts.epistemic_variance.mean()),
    }
    if y.shape[1] > 2:
        found["area"] = holds(dist.sample(0, (200,)).sum(axis=-1), y.sum(axis=1))
    else:
        found["crps"] = dist.crps(y).mean()
    if rows.mean is not None:
        found["true noise sd"] = np.sqrt(np.mean(rows.sd**2))
        found["band"] = holds(dist.draws, rows.mean)
    if hasattr(model, "extrapolating"):
        found["flagged"] = model.extrapolating(rows.inputs).mean()
    return {name: float(value) for name, value in found.items()}


def measure(problem, name, seed):
    train, test, outside = PROBLEMS[problem].samples(np.random.default_rng(seed))
    start = time.process_time()
    model = fit(PROBLEMS[problem], name, train, seed)
    found = {"seconds": time.process_time() - start} | scores(model, test)
    if outside is not None:
        found |= {f"outside {key}": value for key, value in scores(model, outside).items()}
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    models = [*SETTINGS, *PEER_KINDS]
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--models", nargs="+", choices=models, default=["default", "deep ensemble"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results")
    args = parser.parse_args()
    args.results.mkdir(parents=True, exist_ok=True)
    (path := args.results / "own-networks.jsonl").touch()
    lines = map(json.loads, path.read_text().splitlines())
    known = {tuple(record[key] for key in KEYS): record for record in lines}
    cases = [
        case
        for case in product(args.problems, args.models, args.seeds)
        if case[1] not in PEER_KINDS or case[0] in COMPARED
    ]
    for case in sorted(cases, key=lambda each: each[-1]):
        if case not in known:
            known[case] = dict(zip(KEYS, case, strict=True)) | measure(*case)
            with path.open("a") as stream:
                print(json.dumps(known[case]), file=stream)
    table = pd.DataFrame([known[case] for case in cases]).drop(columns="seed")
    table = table.groupby(KEYS[:2], sort=False).mean()
    outside = table.filter(like="outside").dropna(how="all")
    for part in table.drop(columns=outside.columns), outside:
        print(part.to_string(float_format="{:.3f}".format, na_rep=""), end="\n\n")


if __name__ == "__main__":
    main()

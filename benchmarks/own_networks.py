"""Are the stages calibrated on networks that can overfit? Every setting is a default.

Each fit adds a line to RESULTS/own-networks.jsonl, and a second run skips the finished ones.
"""

import argparse
import json
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax import nnx

import tercet

ROWS, TEST_ROWS, STEPS, LEVEL = 640, 2000, 8, 0.9
DROPOUT = 0.1  # MCDropout needs some, so it has a network of its own
KEYS = ["problem", "units", "seed", "method", "rounds"]
METHODS = {
    "MCLMC": tercet.MCLMC(),
    "SGHMC": tercet.SGHMC(),
    "Laplace": tercet.Laplace(),
    "pSGLD": tercet.PreconditionedSGLD(1e-3),  # its step has no default
    "BBB": tercet.BayesByBackprop(),
    "dropout": tercet.MCDropout(),
}
UNITS = {"y": (1, 0), "40y+900": (40, 900)}


class Perceptron(nnx.Module):
    def __init__(self, inputs, rngs, width=64):
        self.first = nnx.Linear(inputs, width, rngs=rngs)
        self.second = nnx.Linear(width, width, rngs=rngs)
        self.dropout = nnx.Dropout(0.0, rngs=rngs)
        self.head = nnx.Linear(width, 1, rngs=rngs)

    def __call__(self, x):
        return self.head(self.dropout(jnp.tanh(self.second(jnp.tanh(self.first(x))))))


class Recurrent(nnx.Module):
    def __init__(self, rngs, head=nnx.Linear, width=16):
        self.cell = nnx.GRUCell(3, width, rngs=rngs)
        self.norm = nnx.LayerNorm(width, rngs=rngs)
        self.dropout = nnx.Dropout(0.1, rngs=rngs)
        self.head = head(width, 2, rngs=rngs)

    def __call__(self, x):
        start = jnp.zeros((len(x), self.cell.hidden_features))
        last, _ = jax.lax.scan(self.cell, start, x.swapaxes(0, 1))
        return self.head(self.dropout(self.norm(last)))


class Attention(nnx.Module):
    def __init__(self, rngs, width=16):
        self.embed = nnx.Linear(3, width, rngs=rngs)
        self.attend = nnx.MultiHeadAttention(2, width, decode=False, rngs=rngs)
        self.norm = nnx.LayerNorm(width, rngs=rngs)
        self.hidden = nnx.Linear(width, width, rngs=rngs)
        self.dropout = nnx.Dropout(0.0, rngs=rngs)
        self.head = nnx.Linear(width, 1, rngs=rngs)

    def __call__(self, x):
        tokens = self.embed(x)
        tokens = nnx.gelu(self.hidden(self.norm(tokens + self.attend(tokens))))
        return self.head(self.dropout(tokens.mean(axis=1)))


@dataclass(frozen=True)
class Rows:
    """Inputs, and each target's true mean and noise sd."""

    inputs: np.ndarray
    mean: np.ndarray
    sd: np.ndarray


def table_rows(rng, count, columns=10):
    x = rng.uniform(-2, 2, (count, columns))
    return Rows(x, np.sin(2 * x[:, :1]) + x[:, 1:2] / 2, np.full((count, 1), 0.3))


def sequence_rows(rng, count):
    x = rng.normal(size=(count, STEPS, 3))
    mean = np.c_[np.tanh(x[:, :, 0].sum(axis=1) / 2), x[:, -1, 1] * x[:, -2, 1] / 2]
    return Rows(x, mean, np.tile([0.2, 0.4], (count, 1)))


def set_rows(rng, count):
    """The value of the tokens with the highest keys, under noise that grows with a third input."""
    x = rng.normal(size=(count, STEPS, 3))
    shares = np.exp(2 * x[:, :, 0])
    mean = np.average(x[:, :, 1], axis=1, weights=shares)
    return Rows(x, 1.5 * mean[:, None], 0.3 * np.exp(x[:, :, 2:].mean(axis=1)))


def xsin_rows(rng, count):
    x = rng.uniform(0, 10, (count, 1))
    return Rows((x - 5) / 2.5, x * np.sin(x), 0.3 * np.sqrt(x**2 + 1))


PROBLEMS = {
    "MLP": (table_rows, lambda rngs: Perceptron(10, rngs)),
    "GRU": (sequence_rows, Recurrent),
    "attention": (set_rows, Attention),
    "XSin": (xsin_rows, lambda rngs: Perceptron(1, rngs, 32)),
}


def measure(problem, units, seed, fits):
    """Yield the scores of each (method, rounds). They share the mean and variance stages."""
    (make_rows, build), (unit, origin) = PROBLEMS[problem], UNITS[units]
    rng, network = np.random.default_rng(seed), build(nnx.Rngs(seed))
    train, test = make_rows(rng, ROWS), make_rows(rng, TEST_ROWS)
    y, y_test = (origin + unit * rng.normal(rows.mean, rows.sd) for rows in (train, test))
    if fits[0][0] == "dropout":
        network.dropout.rate = DROPOUT
    variants = [{"method": METHODS[method], "rounds": rounds} for method, rounds in fits]
    for model in tercet.StagedNetwork(network, seed=seed).fit_variants(variants, train.inputs, y):
        yield scores(model.predict(test.inputs), test, y_test, unit, origin)


def scores(dist, test, y_test, unit=1, origin=0):
    """`noise` is the aleatoric sd over the truth, `doubt` the epistemic sd, `error` the mean's."""
    parts, levels = dist.moment_matched(), dist.cdf(y_test)
    return {
        "coverage": np.mean(abs(levels - 0.5) < LEVEL / 2, axis=0).tolist(),
        "noise": np.mean(parts.aleatoric_variance**0.5 / (unit * test.sd), axis=0).tolist(),
        "doubt": float(np.sqrt(parts.epistemic_variance.mean()) / unit),
        "error": float(np.sqrt(np.mean(((dist.mean() - origin) / unit - test.mean) ** 2))),
        "nll": float(-dist.log_prob(y_test).mean() - np.log(unit)),
    }


def summary(groups):
    """Coverage and noise range over the seeds and the outputs. The others are averages."""

    def extremes(column):
        values = np.concatenate(column.tolist())
        return f"{values.min():.3f} to {values.max():.3f}"

    columns = dict.fromkeys(["coverage", "noise"], extremes)
    columns |= dict.fromkeys(["doubt", "error", "nll"], "mean")
    return groups.agg(columns).to_string(float_format="{:.3f}".format)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS)[:3])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--units", nargs="+", choices=UNITS, default=list(UNITS))
    parser.add_argument("--rounds", nargs="+", type=int, default=[1])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results")
    args = parser.parse_args()
    args.results.mkdir(parents=True, exist_ok=True)
    (path := args.results / "own-networks.jsonl").touch()
    lines = map(json.loads, path.read_text().splitlines())
    known = {tuple(record[key] for key in KEYS): record for record in lines}
    cases = list(product(args.problems, args.units, args.seeds))
    fits = list(product(args.methods, args.rounds))
    for case, has_dropout in product(cases, [False, True]):
        due = [
            fit for fit in fits if (fit[0] == "dropout") == has_dropout and case + fit not in known
        ]
        for fit, found in zip(due, measure(*case, due) if due else [], strict=True):
            known[case + fit] = dict(zip(KEYS, case + fit, strict=True)) | found
            with path.open("a") as stream:
                print(json.dumps(known[case + fit]), file=stream)
    records = [known[case + fit] for case, fit in product(cases, fits)]
    print(summary(pd.DataFrame(records).groupby([k for k in KEYS if k != "seed"], sort=False)))


if __name__ == "__main__":
    main()

"""Are the stages calibrated when they are run one by one, with plain Adam for 200 epochs?

The networks are as large as those of own_networks.py, and here the variance has one of its own.
Every run measures afresh.
"""

import argparse
from itertools import product

import numpy as np
import optax
import pandas as pd
from flax import nnx
from network_problems import TEST_ROWS, Recurrent, sequences, table
from own_networks import scores

import tercet

ROWS, ADAM = 640, optax.adam(1e-2)
LAST_LAYER = {"inferred_subnetwork": nnx.PathContains("head")}
POSTERIORS = {
    "SGHMC": (tercet.SGHMC(), 500, {}),
    "SGHMC, averaged noise": (tercet.SGHMC(), 500, {"noise": "averaged"}),
    "Laplace": (tercet.Laplace(), 1, {}),
    "Laplace, last layer": (tercet.Laplace(), 1, LAST_LAYER),
}


class OneLayer(nnx.Module):
    def __init__(self, rngs, head, inputs=10, width=64):
        self.hidden, self.head = nnx.Linear(inputs, width, rngs=rngs), head(width, 1, rngs=rngs)

    def __call__(self, x):
        return self.head(nnx.tanh(self.hidden(x)))


PROBLEMS = {
    "MLP": (table, OneLayer, None),
    "MLP, stopped early": (table, OneLayer, tercet.EarlyStopper()),
    "wide MLP": (
        lambda rng, count: table(rng, count, columns=50),
        lambda rngs, head: OneLayer(rngs, head, inputs=50),
        None,
    ),
    "GRU": (sequences, lambda rngs, head: Recurrent(3, 2, 16, rngs, head), None),
}


def run(stage, state):
    stage.prepare(state)
    stage.train(state)
    return stage


def measure(problem, seed, methods):
    (make_rows, build, stopper), rng = PROBLEMS[problem], np.random.default_rng(seed)
    train, test = make_rows(rng, ROWS), make_rows(rng, TEST_ROWS)
    loader = tercet.ArrayLoader(train.inputs, train.targets, batch_size=64, validation_fraction=0.2)
    rngs, state = nnx.Rngs(seed), tercet.TrainingState(seed)
    watching = {"validation_loader": loader, "early_stopper": stopper} if stopper else {}
    options = tercet.SupervisedStageOptions(200, **watching)
    for kind, head in (tercet.MeanStage, nnx.Linear), (tercet.GammaVarianceStage, tercet.GammaHead):
        network = build(rngs, head)
        run(kind(network, tercet.create_optimizer(network, ADAM), loader, options), state)
    for name in methods:
        method, epochs, settings = POSTERIORS[name]
        options = tercet.PosteriorStageOptions(epochs)
        stage = tercet.PosteriorStage(method, loader, loader.dataset_size, options, **settings)
        yield {"problem": problem, "method": name} | scores(run(stage, state.branch()), test)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--methods", nargs="+", choices=POSTERIORS, default=list(POSTERIORS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    args = parser.parse_args()
    cases = product(args.problems, args.seeds)
    records = [record for case in cases for record in measure(*case, args.methods)]
    averages = pd.DataFrame(records).groupby(["problem", "method"], sort=False).mean()
    print(averages.to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()

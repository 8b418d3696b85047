"""Every inference method on y = x sin x, whose noise grows with x.

The networks see x between 0 and 10 and are tested from -5 to 15. Inside that range the methods
agree. Outside it, they differ in how much doubt they admit, and all admit too little until
`Novelty` adds some.
"""

import argparse
from pathlib import Path

import numpy as np
import optax
import pandas as pd
from flax import nnx
from matplotlib.figure import Figure

import tercet
from tercet.report.plots import INK, MISS, plot_band

LEVEL, WIDTH, BATCH_SIZE, DRAWS = 0.95, 32, 50, 200
X_CENTRE, X_SCALE = 5.0, 2.5  # the stages see to the targets' units, but not to the inputs'
ADAM = optax.adam(lambda step: 1e-2 / (1 + step / 1000))


class Network(nnx.Module):
    def __init__(self, head, rngs, dropout=0.0):
        self.first = nnx.Linear(1, WIDTH, rngs=rngs)
        self.second = nnx.Linear(WIDTH, WIDTH, rngs=rngs)
        self.dropout = nnx.Dropout(dropout, rngs=rngs)
        self.head = head(WIDTH, 1, rngs=rngs)

    def __call__(self, x):
        hidden = nnx.tanh(self.first((x - X_CENTRE) / X_SCALE))
        return self.head(self.dropout(nnx.tanh(self.second(hidden))))


def methods(epochs):
    """Each method, with its epochs. The samplers get the longer runs that they need to travel."""
    return {
        "bbb": (tercet.BayesByBackprop(), 4 * epochs),
        "dropout": (tercet.MCDropout(), epochs),
        "laplace": (tercet.Laplace(), 1),
        "psgld": (tercet.PreconditionedSGLD(1e-3), 10 * epochs),
        "sghmc": (tercet.SGHMC(), 10 * epochs),
        "mclmc": (tercet.MCLMC(full_batch_steps=40), epochs),
    }


def run(stage, state):
    stage.prepare(state)
    stage.train(state)
    return stage


def predictives(problem, chosen, epochs, seed):
    """Yield each model's name, its predictive at the test inputs, and any with `Novelty`."""
    rngs, inputs = nnx.Rngs(seed), problem.X_test
    loader = tercet.ArrayLoader(problem.X, problem.y[:, None], BATCH_SIZE, seed=seed)

    def supervised(stage, network, epochs, state, loader=loader):
        optimizer = tercet.create_optimizer(network, ADAM)
        return run(stage(network, optimizer, loader, tercet.SupervisedStageOptions(epochs)), state)

    state = tercet.TrainingState(rng_state=seed)
    supervised(tercet.MeanStage, mean := Network(nnx.Linear, rngs), epochs, state)
    novelty = tercet.Novelty.fit(mean, problem.X, problem.y[:, None])
    noise = Network(tercet.GammaHead, rngs)
    variance = supervised(tercet.GammaVarianceStage, noise, max(1, epochs // 5), state)
    yield "variance stage", variance.predict(inputs), None

    # A head that gives its own sd cannot be rescaled, so this one learns on targets of unit size.
    joint, unit = Network(tercet.GaussianHead, rngs), problem.y.std()
    scaled = tercet.ArrayLoader(problem.X, problem.y[:, None] / unit, BATCH_SIZE, seed=seed)
    supervised(tercet.MeanStage, joint, epochs, tercet.TrainingState(rng_state=seed), scaled)
    dist = joint(inputs).to_numpy()
    yield "joint head", tercet.Gaussian(unit * dist.loc, unit * dist.scale), None

    for name, (method, length) in methods(epochs).items():
        if name in chosen:
            options = tercet.PosteriorStageOptions(length, num_draws=DRAWS)
            stand_in = Network(nnx.Linear, rngs, dropout=0.05) if name == "dropout" else None
            stage = tercet.PosteriorStage(method, loader, len(problem.y), options, model=stand_in)
            # Each method starts from the same two networks, which it never changes.
            draws = run(stage, state.branch()).draws()
            yield name, draws.predictive(inputs), novelty.predictive(draws, inputs)


def scores(dist, problem):
    regions = {"in": problem.inside, "out": ~problem.inside}
    lower, upper = dist.interval(LEVEL).T
    by_row = {
        "NLL": -dist.log_prob(problem.y_test),
        "CRPS": dist.crps(problem.y_test),
        "coverage": (lower <= problem.y_test) & (problem.y_test <= upper),
        "epistemic sd": np.sqrt(dist.moment_matched().epistemic_variance),
    }
    return {
        f"{name} {region}": values[rows].mean()
        for name, values in by_row.items()
        for region, rows in regions.items()
    }


def draw(problem, dists, widened):
    rows = -(-len(dists) // 2)
    figure = Figure(figsize=(10, 2.3 * rows + 0.4), layout="constrained")
    x, reference = problem.X_test[:, 0], dists["variance stage"].interval(LEVEL)
    for index, (name, dist) in enumerate(dists.items(), start=1):
        ax = plot_band(x, dist, LEVEL, figure.add_subplot(rows, 2, index))
        ax.plot(x, reference[:, 0], ":", color=INK, lw=1, label="the variance stage's band")
        ax.plot(x, reference[:, 1], ":", color=INK, lw=1)
        if name in widened:
            lower, upper = widened[name].interval(LEVEL).T
            ax.plot(x, lower, "--", color=INK, lw=1, label="the band with Novelty")
            ax.plot(x, upper, "--", color=INK, lw=1)
        ax.plot(x, problem.truth.mean(), color=MISS, lw=1, label="true mean")
        ax.plot(problem.X, problem.y, ".", color="grey", ms=1.5, label="training rows")
        ax.set(title=name, xlim=(x[0], x[-1]), ylim=(-35, 25))
        ax.get_legend().remove()
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def main(output, chosen, epochs, seed):
    problem = tercet.problems.xsin(seed=seed)
    found = list(predictives(problem, chosen, epochs, seed))
    dists = {name: dist.to_numpy()[:, 0] for name, dist, _ in found}
    widened = {name: dist[:, 0] for name, _, dist in found if dist is not None}
    table = pd.DataFrame({name: scores(dist, problem) for name, dist in dists.items()}).T
    table.loc["truth"] = scores(problem.truth, problem)
    table["growth"] = table["epistemic sd out"] / table["epistemic sd in"]
    for name, dist in widened.items():
        covered = abs(dist.cdf(problem.y_test) - 0.5) <= LEVEL / 2
        table.loc[name, "coverage out with Novelty"] = covered[~problem.inside].mean()
    print(f"Inside and outside the training range; coverage is of the {LEVEL:.0%} interval.")
    print(table.to_string(float_format="{:.2f}".format, na_rep="-"))
    output.mkdir(parents=True, exist_ok=True)
    draw(problem, dists, widened).savefig(output / "xsin.png", dpi=90)
    print(f"The picture is {output / 'xsin.png'}")
    return table


if __name__ == "__main__":
    names = list(methods(1))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=names, default=names)
    parser.add_argument("--epochs", type=int, default=400, help="of the mean; the rest follow")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=Path("examples/output"), metavar="DIR")
    given = parser.parse_args()
    main(given.output, given.methods, given.epochs, given.seed)

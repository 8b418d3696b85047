"""Active learning with your own network: each batch of runs goes where it removes the most doubt.

A simulator with two settings has been run only in one corner of their range. The picture shows
where `suggest` sends the next runs, and how the error falls beside runs that are placed at random.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from flax import nnx
from matplotlib.figure import Figure

import tercet
from tercet.decisions import suggest

FIRST_RUNS, BATCH, NOISE_SD = 24, 10, 0.03
KELVIN, HOURS = np.meshgrid(np.linspace(300, 500, 25), np.linspace(1, 9, 25))
GRID = pd.DataFrame({"kelvin": KELVIN.ravel(), "hours": HOURS.ravel()})


def hardness(settings):
    """Stands in for a slow simulator: an alloy hardens as it is aged, and then softens again."""
    ageing = (settings["kelvin"] - 400) / 45 + np.log(settings["hours"] / 4)
    return (np.exp(-(ageing**2)) + 0.3 * np.sin(settings["hours"] / 1.5)).rename("hardness")


def network():
    rngs = nnx.Rngs(0)
    first, second, last = (nnx.Linear(*size, rngs=rngs) for size in [(2, 32), (32, 32), (32, 1)])
    return nnx.Sequential(first, nnx.tanh, second, nnx.tanh, last)


def with_results(batch, step, generator):
    results = hardness(batch) + generator.normal(0, NOISE_SD, len(batch))
    return batch.assign(hardness=results, round=step)


def fitted(runs, seed):
    return tercet.StagedNetwork(network(), seed=seed).fit(runs[GRID.columns], runs[["hardness"]])


def campaign(choose, runs, model, rounds, generator):
    """Yield each round's runs so far, and the predictive over the grid of a model of them."""
    yield runs, model.predict(GRID)[:, 0]
    for step in range(1, rounds + 1):
        batch = choose(model, GRID.drop(runs.index), generator)[GRID.columns]
        runs = pd.concat([runs, with_results(batch, step, generator)])
        model = fitted(runs, model.seed)
        yield runs, model.predict(GRID)[:, 0]


def suggested(model, candidates, _):
    return suggest(model, candidates, BATCH, goal="learn")


def at_random(_, candidates, generator):
    return candidates.sample(BATCH, random_state=generator)


def draw(found, errors):
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    first, last, curves = figure.subplots(1, 3)
    every_run, rounds = found[-1][0], len(found) - 1
    for ax, step, title in (first, 0, "before"), (last, rounds, f"after {rounds} batches"):
        runs, dist = found[step]
        doubt = np.sqrt(dist.moment_matched().epistemic_variance).reshape(KELVIN.shape)
        shades = ax.pcolormesh(KELVIN, HOURS, doubt, cmap="Blues", vmin=0, vmax=0.6)
        ax.plot(runs["kelvin"], runs["hours"], "k.", label="runs")
        ax.set(title=title, xlabel="kelvin", ylabel="hours")
    batch = every_run[every_run["round"] == 1]
    first.plot(batch["kelvin"], batch["hours"], "*", color="C1", ms=10, label="suggested")
    figure.legend(*first.get_legend_handles_labels(), loc="outside lower left", ncols=2)
    figure.colorbar(shades, ax=last, label="epistemic sd", extend="max")
    errors.plot(ax=curves, marker="o", ylim=(0, None), ylabel="RMSE over the whole range")
    return figure


def main(output, rounds, seed):
    generator, corner = np.random.default_rng(seed), GRID.query("kelvin < 390 and hours < 5")
    first = with_results(corner.sample(FIRST_RUNS, random_state=generator), 0, generator)
    start = first, fitted(first, seed), rounds, generator
    found = {each: list(campaign(each, *start)) for each in (suggested, at_random)}
    errors = pd.DataFrame(
        {
            choose.__name__.replace("_", " "): {
                len(runs): np.sqrt(np.mean((dist.mean() - hardness(GRID)) ** 2))
                for runs, dist in steps
            }
            for choose, steps in found.items()
        }
    ).rename_axis("runs")
    print("RMSE against the true hardness, over the whole range:")
    print(errors.to_string(float_format="{:.3f}".format))
    output.mkdir(parents=True, exist_ok=True)
    draw(found[suggested], errors).savefig(output / "active_learning.png", dpi=90)
    print(f"The picture is {output / 'active_learning.png'}")
    return found[suggested][-1][0], errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("examples/output"), metavar="DIR")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))

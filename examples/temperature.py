"""The temperature changes a posterior a lot, and its predictions less and less as rows are added.

The first three panels are the normal location model, x ~ N(theta, 1) under a N(0, 1) prior, in
closed form. The last is the estimator on XSin.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tercet import StagedRegressor, problems
from tercet.checks import temperature_sweep, total_variation
from tercet.predictive import Gaussian

TEMPERATURES = (0.25, 1.0, 4.0)
TRUTHS = {"right model": Gaussian(1.0, 1.0), "wrong model": Gaussian(1.0, 2.0)}


def posterior(rows, average, temperature):
    variance = 1 / (1 + rows * temperature)
    return Gaussian(variance * rows * temperature * average, variance**0.5)


def predictive(rows, average, temperature):
    theta = posterior(rows, average, temperature)
    return Gaussian(theta.mean(), (1 + theta.variance()) ** 0.5)


def location_distances(sizes=(10, 30, 100, 300, 1000, 3000), samples=50):
    """The largest distance over the temperatures, averaged over samples from each truth."""
    lines = {}
    for name, truth in TRUTHS.items():
        for rows in sizes:
            averages = truth.sample(rows, (rows, samples)).mean(axis=0)
            fits = [predictive(rows, averages, temperature) for temperature in TEMPERATURES]
            others = {
                "plug-in": Gaussian(averages, 1.0),
                "truth": Gaussian(np.full(samples, truth.loc), truth.scale),
            }
            for to, other in others.items():
                worst = np.max([total_variation(fit, other) for fit in fits], axis=0)
                lines.setdefault(f"{name}, to the {to}", {})[rows] = worst.mean()
    return pd.DataFrame(lines).rename_axis("rows")


def network_distances(sizes, effort):
    """The largest mean distance over the temperatures, inside and outside the training range."""
    lines = {}
    for rows in sizes:
        problem = problems.xsin(rows=rows, seed=0)
        X_test, y_test, inside = problem.X_test[::5], problem.y_test[::5], problem.inside[::5]
        model = StagedRegressor(effort=effort)
        sweep = temperature_sweep(model, problem.X, problem.y, X_test, y_test, TEMPERATURES)
        print(f"XSin, {rows} rows: {sweep.verdict}")
        distances = sweep.scores["tv_to_plug_in"]
        lines[rows] = {
            f"{name} the range": distances[:, chosen].mean(axis=(1, 2)).max()
            for name, chosen in [("inside", inside), ("outside", ~inside)]
        }
    return pd.DataFrame(lines).T.rename_axis("rows")


def main(output, sizes, effort):
    figure = Figure(figsize=(10, 7.5), layout="constrained")
    parameter_axis, outcome_axis, *distance_axes = figure.subplots(2, 2).flat
    rows, average, grid = 10, 1.0, np.linspace(-3, 5, 400)
    for temperature in TEMPERATURES:
        for ax, make in [(parameter_axis, posterior), (outcome_axis, predictive)]:
            density = np.exp(make(rows, average, temperature).log_prob(grid))
            ax.plot(grid, density, label=f"temperature {temperature:g}")
    outcome_axis.plot(grid, np.exp(Gaussian(average, 1.0).log_prob(grid)), "k--", label="plug-in")
    parameter_axis.set(title=f"The posterior after {rows} rows", xlabel="theta", xlim=(-1, 3))
    outcome_axis.set(title="Its predictive", xlabel="the next x")

    tables = {"Normal location": location_distances(), "XSin": network_distances(sizes, effort)}
    for (name, table), ax in zip(tables.items(), distance_axes, strict=True):
        print(f"\n{name}: total-variation distance\n{table.round(4).to_string()}")
        for label, line in table.items():
            ax.loglog(line, "o--" if "truth" in label else "o-", ms=4, label=label)
        ax.set(xlabel="training rows", ylabel="distance, at the worst temperature")
    distance_axes[0].set(title="Normal location model")
    distance_axes[1].set(title="Networks on XSin, to the plug-in", yscale="linear", ylim=(0, 1))
    for ax in figure.axes:
        ax.legend(frameon=False, fontsize="small")
    output.mkdir(parents=True, exist_ok=True)
    figure.savefig(output / "temperature.png", dpi=100)
    print(f"\nThe picture is {output / 'temperature.png'}")
    return tables


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("examples/output"), metavar="DIR")
    parser.add_argument("--sizes", type=int, nargs="+", default=[30, 120, 480, 1920], metavar="N")
    parser.add_argument("--effort", choices=["quick", "standard", "thorough"], default="quick")
    main(**vars(parser.parse_args()))

"""A small campaign on a simulated reaction: the best yield at a cost of at most 40."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tercet import StagedRegressor
from tercet.decisions import suggest

CHOICES = {"heat": (20, 80), "minutes": (5, 60), "solvent": ["water", "ethanol"]}
MOST_COST, FIRST_TRIALS, BATCH = 40, 10, 4


def run_trials(trials, generator):
    """Stands in for the laboratory."""
    heat, minutes, is_ethanol = trials["heat"], trials["minutes"], trials["solvent"] == "ethanol"
    converted = 1 - np.exp(-minutes / 25 * np.exp((heat - 50) / 20))
    spared = np.exp(-(((heat - 50 - 8 * is_ethanol) / 22) ** 2))
    results = {
        "yield": generator.normal((70 + 22 * is_ethanol) * converted * spared, 1),
        "cost": generator.normal(5 + heat * minutes / 60 + 8 * is_ethanol, 0.5),
    }
    return trials[list(CHOICES)].assign(**results).round(1)


def main(output, rounds):
    generator = np.random.default_rng(0)
    first = {
        name: generator.uniform(*each, FIRST_TRIALS)
        if isinstance(each, tuple)
        else generator.choice(each, FIRST_TRIALS)
        for name, each in CHOICES.items()
    }
    sheet = run_trials(pd.DataFrame(first), generator)
    figure = Figure(figsize=(7.5, 3.8), layout="constrained")
    ax = figure.subplots()
    for step in range(rounds):
        model = StagedRegressor(effort="quick").fit(sheet[list(CHOICES)], sheet[["yield", "cost"]])
        batch = suggest(model, CHOICES, BATCH, goal="max", require={"cost": (None, MOST_COST)})
        print(batch.round(2).to_string())
        trial, label = len(sheet) + 1 + batch.index, None if step else "90% interval, beforehand"
        ax.vlines(trial, batch["yield_lower"], batch["yield_upper"], "0.8", lw=4, label=label)
        sheet = pd.concat([sheet, run_trials(batch, generator)], ignore_index=True)

    yields, affordable = sheet["yield"].set_axis(sheet.index + 1), sheet["cost"].values <= MOST_COST
    ax.plot(yields.where(affordable).cummax().ffill(), drawstyle="steps-post", label="best so far")
    ax.plot(yields[affordable], "o", color="C0", label="trial")
    ax.plot(yields[~affordable], "x", color="C3", label="too costly")
    ax.axvline(FIRST_TRIALS + 0.5, color="0.5", linestyle=":")
    ax.set(xlabel="trial: ten at random, then suggested in fours", ylabel="yield", ylim=(0, 100))
    ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0.48, 0))
    output.mkdir(parents=True, exist_ok=True)
    sheet.to_csv(output / "trials.csv", index=False)
    figure.savefig(output / "campaign.png", dpi=100)
    print(f"The trials and the picture are in {output}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("examples/output"), metavar="DIR")
    parser.add_argument("--rounds", type=int, default=4)
    main(**vars(parser.parse_args()))

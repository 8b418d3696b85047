"""A campaign on a simulated coating, from an empty sheet to the front of strength and cost."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tercet.decisions import suggest, trade_off

RANGES = {
    "resin": (0.2, 0.9),
    "filler": (0.0, 0.6),
    "water": (0.1, 0.5),
    "catalyst": (0.001, 10),
    "coats": (1, 4),
}
GOAL = {"strength": "max", "cost": "min"}
CONSTRAINTS = ["resin + filler + water = 1"]
FIRST_TRIALS, BATCH = 12, 6


def run_trials(batch, generator):
    """Stands in for the laboratory. With too much filler, the coating cracks."""
    resin, filler, _, catalyst, coats = (batch[name] for name in RANGES)
    cured = 0.4 + 0.6 * np.exp(-((np.log10(catalyst / 0.2) / 1.2) ** 2))
    strength = cured * (60 * resin + 150 * resin * filler) * (1 - np.exp(-coats / 1.5))
    cost = coats * (1 + 8 * resin + filler + catalyst / 5)
    results = pd.DataFrame({"strength": generator.normal(strength, 1), "cost": cost}).round(1)
    return batch[list(RANGES)].join(results.astype(object).mask(filler > 0.4, "failed"))


def main(output, rounds):
    generator, sheet = np.random.default_rng(0), pd.DataFrame()
    for count in [FIRST_TRIALS] + [BATCH] * rounds:
        batch = suggest(None, RANGES, count, goal=GOAL, trials=sheet, constraints=CONSTRAINTS)
        finished = run_trials(batch, generator)
        print(finished.to_string(index=False), end="\n\n")
        sheet = pd.concat([sheet, finished], ignore_index=True)

    front = trade_off(None, RANGES, GOAL, trials=sheet, constraints=CONSTRAINTS)
    figure = Figure(figsize=(7, 4.4), layout="constrained")
    front.plot(x="cost", ax=figure.subplots())
    output.mkdir(parents=True, exist_ok=True)
    sheet.to_csv(output / "trials.csv", index=False)
    front.table.to_csv(output / "front.csv", index=False)
    figure.savefig(output / "campaign.png", dpi=100)
    print(f"The trials, the front and its picture are in {output}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("examples/output"), metavar="DIR")
    parser.add_argument("--rounds", type=int, default=3)
    main(**vars(parser.parse_args()))

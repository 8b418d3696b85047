"""Does `goal="learn"` go where nothing is known, and not where the results are noisy?

The first rows lie in a very noisy region and a quiet one, and leave a third unexplored. The error
is the RMSE of the predicted mean against the true one, over all three, after each round.
"""

import argparse

import numpy as np
import pandas as pd

from tercet import StagedRegressor
from tercet.decisions import suggest

NOISY_BELOW, UNEXPLORED_ABOVE = 0.3, 0.65
START, ROUNDS, BATCH = 40, 3, 5
CANDIDATES = pd.DataFrame({"x": np.linspace(0, 1, 201)})


def truth(x: np.ndarray) -> np.ndarray:
    return np.sin(9 * x) + x


def measure(x: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    return generator.normal(truth(x), np.where(x < NOISY_BELOW, 1.0, 0.05))


def campaign(picker: str, seed: int) -> dict[str, float]:
    generator, grid = np.random.default_rng(seed), CANDIDATES["x"].to_numpy()
    x = generator.uniform(0, UNEXPLORED_ABOVE, START)
    y, record = measure(x, generator), {}
    for step in range(ROUNDS + 1):
        model = StagedRegressor("quick", random_state=seed, verbose=False)
        model.fit(pd.DataFrame({"x": x}), y)
        record[f"error_{step}"] = np.sqrt(np.mean((model.predict(CANDIDATES) - truth(grid)) ** 2))
        if picker == "learn":
            new = suggest(model, CANDIDATES, BATCH, goal="learn")["x"].to_numpy()
        else:
            new = generator.choice(grid, BATCH, replace=False)
        if step == 0:
            record["first_pick_unexplored"] = new[0] > UNEXPLORED_ABOVE
            record["first_batch_unexplored"] = np.mean(new > UNEXPLORED_ABOVE)
            record["first_batch_noisy"] = np.mean(new < NOISY_BELOW)
        x, y = np.r_[x, new], np.r_[y, measure(new, generator)]
    return record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = range(parser.parse_args().seeds)
    means = {
        picker: pd.DataFrame([campaign(picker, seed) for seed in seeds]).mean().sort_index()
        for picker in ("learn", "random")
    }
    print(pd.DataFrame(means).round(3).to_string())


if __name__ == "__main__":
    main()

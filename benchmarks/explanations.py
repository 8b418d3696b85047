"""Contributions beside SHAP's exact explainer, the bands of idle inputs, and the page's cost."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import shap
from fit_speed import measure
from functions import SIMULATORS
from tables import stopwatch

from tercet import StagedRegressor
from tercet.explain import contribution_bands, contributions, effect, sensitivity

SMALL_ROWS, EXPLAINED, BACKGROUND = 200, 5, 50
PAGE_ROWS, PAGE_COLUMNS = 1000, 20


def table(rows: int, columns: int, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    """Friedman's function with noise. Every input after the fifth does nothing."""
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(generator.random((rows, columns))).add_prefix("x")
    return X, pd.Series(generator.normal(SIMULATORS["friedman"](X)), name="y")


def beside_shap(model: StagedRegressor, X: pd.DataFrame) -> None:
    """With the smaller background ours are exact too. With the larger, orders are sampled."""
    shap.explainers.Exact(model.predict, X.head(2))(X.tail(1), silent=True)  # it compiles
    for size in (BACKGROUND, SMALL_ROWS):
        rows, background = X.tail(EXPLAINED), X.head(size)
        with stopwatch() as our_time:
            ours = contributions(model, rows, background)
        with stopwatch() as their_time:
            masker = shap.maskers.Independent(background, max_samples=size)
            theirs = shap.explainers.Exact(model.predict, masker)(rows, silent=True)
        miss = abs(ours[X.columns].to_numpy() - theirs.values).max() / abs(theirs.values).max()
        print(
            f"{X.shape[1]} inputs, {size} background rows: the greatest difference from SHAP is "
            f"{miss:.2g} of the greatest contribution, and from the prediction "
            f"{abs(ours.sum(axis=1) - model.predict(rows)).max():.1g}; "
            f"{our_time['cpu_seconds']:.1f} CPU seconds against {their_time['cpu_seconds']:.1f}"
        )


def idle_bands(model: StagedRegressor, X: pd.DataFrame) -> dict[str, float]:
    """The share of the idle inputs' 90% bands that hold zero."""
    idle = list(X.columns[5:])
    curves = pd.concat([effect(model, X, name) for name in idle])
    parts = contribution_bands(model, X.tail(EXPLAINED), X).query("input in @idle")
    indices = sensitivity(model, dict.fromkeys(X, (0, 1)), max_predictions=20_000).loc[idle]
    return {
        "effect": ((curves["change_lower"] <= 0) & (curves["change_upper"] >= 0)).mean(),
        "contribution": ((parts["lower"] <= 0) & (parts["upper"] >= 0)).mean(),
        "first index": (indices["first_lower"] == 0).mean(),
        "total index": (indices["total_lower"] == 0).mean(),
    }


def page_costs(folder: Path) -> None:
    """Of the command, with one row explained, on the default model."""
    X, y = table(PAGE_ROWS, PAGE_COLUMNS, 0)
    StagedRegressor(verbose=False).fit(X, y).save(model := folder / "model.tercet")
    X.join(y).to_csv(source := folder / "table.csv", index=False)
    command = "explain", model, source, "--row", 2, "-o", folder / "page.html"
    costs = pd.DataFrame([measure(sys.executable, "-m", "tercet", *command)[0] for _ in range(3)])
    print(
        f"tercet explain, {PAGE_ROWS:,} rows by {PAGE_COLUMNS}:", costs.median().round(2).to_dict()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", default="quick", help="of the small models")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    held = []
    for seed in range(args.seeds):
        X, y = table(SMALL_ROWS, 7, seed)
        model = StagedRegressor(args.effort, random_state=seed, n_jobs=1, verbose=False).fit(X, y)
        held.append(idle_bands(model, X))
        if not seed:
            beside_shap(model, X)
    print("Bands of idle inputs that hold zero:", pd.DataFrame(held).mean().round(2).to_dict())
    with TemporaryDirectory() as folder:
        page_costs(Path(folder))


if __name__ == "__main__":
    main()

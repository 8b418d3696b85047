"""The default estimator on simulated targets and rows that are not tidy, against their truth.

The base problem is 200 rows of y = 20 + 2a + 3 sin(b / 2) + N(0, 1), with a, b and c uniform on
(0, 10). Coverage is that of the 90% interval on new rows. Every run measures afresh.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from fit_speed import Figure, report
from scipy import stats
from tables import RESULTS

from tercet import StagedRegressor
from tercet.tabular.fitting.recipe import EFFORTS

Generator = np.random.Generator
Targets = dict[str, tuple[float | None, float | None]]
Scenario = Callable[[Generator], dict[str, float]]

NEW_ROWS = 2000
HONEST = (0.86, 0.95)
UNSPOILT = {"median_moved_by": (None, 0.15), "width_over_the_clean_fits": (0.85, 1.15)}
LOSS = stats.lognorm(0.4, scale=300_000)
SCENARIOS: dict[str, tuple[Scenario, int, Targets]] = {}


def scenario(tables: int, **targets: tuple[float | None, float | None]) -> Callable:
    """Average the figures over this many `tables`, and hold the named ones to these ranges."""

    def register(function: Scenario) -> Scenario:
        SCENARIOS[function.__name__] = function, tables, targets
        return function

    return register


def base(rng: Generator, rows: int = 200) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Inputs, targets and their true means."""
    X = pd.DataFrame(rng.uniform(0, 10, (rows, 3)), columns=list("abc"))
    mean = (20 + 2 * X.a + 3 * np.sin(X.b / 2)).to_numpy()
    return X, rng.normal(mean), mean


def fit(X: pd.DataFrame, y: np.ndarray, **arguments: object) -> StagedRegressor:
    return StagedRegressor().fit(X, y, **arguments)


def coverage(model: StagedRegressor, X: pd.DataFrame, y: np.ndarray) -> float:
    lower, upper = model.predict_interval(X).T
    return float(np.mean((lower <= y) & (y <= upper)))


def width(model: StagedRegressor, X: pd.DataFrame) -> float:
    return float(np.median(np.diff(model.predict_interval(X))))


def moves(model: StagedRegressor, clean: StagedRegressor, X: pd.DataFrame) -> dict[str, float]:
    """How far a typical row's median and width are from those of the `clean` fit."""
    found, usual = (each.predict_distribution(X).quantile(0.5) for each in (model, clean))
    return {
        "median_moved_by": float(np.median(abs(found / usual - 1))),
        "width_over_the_clean_fits": width(model, X) / width(clean, X),
    }


@scenario(5, coverage=HONEST, aleatoric_sd=(0.9, 1.1))
def clean(rng: Generator) -> dict[str, float]:
    model, (X, y, _) = fit(*base(rng)[:2]), base(rng, NEW_ROWS)
    noise = model.predict_table(X)["aleatoric_sd"].mean()
    return {"coverage": coverage(model, X, y), "aleatoric_sd": noise}


@scenario(3, NLL_less_the_truths=(None, 0.1))
def student_t_2(rng: Generator) -> dict[str, float]:
    (X, _, mean), (X_new, _, new_mean) = base(rng, 500), base(rng, 10 * NEW_ROWS)
    model, noise = fit(X, mean + rng.standard_t(2, len(X))), rng.standard_t(2, len(X_new))
    found = model.predict_distribution(X_new).log_prob(new_mean + noise)
    return {"NLL_less_the_truths": np.mean(stats.t(2).logpdf(noise) - found)}


@scenario(2, mean_over_the_rows_own=(0.85, 1.15), lowest_bound=(0, None))
def zeros(rng: Generator) -> dict[str, float]:
    X, y, _ = base(rng)
    y = y * (rng.random(len(y)) > 0.6)
    table = fit(X, y).predict_table(base(rng, NEW_ROWS)[0])
    return {
        "mean_over_the_rows_own": table["mean"].mean() / y.mean(),
        "lowest_bound": table["lower"].min(),
    }


@scenario(2, mean_over_the_rows_own=(0.85, 1.15))
def lognormal(rng: Generator) -> dict[str, float]:
    X, y = pd.DataFrame(rng.normal(size=(1000, 12))), rng.lognormal(5, 1.5, 1000)
    return {"mean_over_the_rows_own": fit(X, y).predict(X).mean() / y.mean()}


@scenario(2, error_over_the_clean_fits=(None, 1.15), **UNSPOILT)
def one_slipped_point(rng: Generator) -> dict[str, float]:
    (X, y, _), (X_new, y_new, _) = base(rng), base(rng, NEW_ROWS)
    models = fit(X, np.r_[1000 * y[0], y[1:]]), fit(X, y)
    errors = [np.median(abs(model.predict(X_new) - y_new)) for model in models]
    return {"error_over_the_clean_fits": errors[0] / errors[1]} | moves(*models, X_new)


def claims(rng: Generator, rows: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Inputs, lognormal claims, and their true means."""
    X = pd.DataFrame(rng.uniform(0, 1, (rows, 2)), columns=["a", "b"])
    return X, rng.lognormal(7 + X.a, 0.8), np.exp(7 + X.a.to_numpy() + 0.8**2 / 2)


@scenario(2, total_off_in_standard_errors=(None, 2), **UNSPOILT)
def three_total_losses(rng: Generator) -> dict[str, float]:
    (X, y, _), X_new = claims(rng, 1000), claims(rng, NEW_ROWS)[0]
    y[:3] = LOSS.rvs(3, random_state=rng)
    model, error = fit(X, y), y.std() * len(y) ** 0.5
    off = abs(model.predict_total(X)["mean"].item() - y.sum()) / error
    return {"total_off_in_standard_errors": off} | moves(model, fit(X[3:], y[3:]), X_new)


@scenario(100, total_over_its_expectation=(0.9, 1.1))
def portfolios(rng: Generator) -> dict[str, float]:
    """Each of 500 claims is a total loss with chance 0.004, which makes a third of the expectation.

    The total is of 500 new claims. So that a hundred fits are cheap, each is a quick one with only
    two kinds of network and 32 draws.
    """
    chance, (X, y, _), (X_new, _, mean) = 0.004, claims(rng, 500), claims(rng, 500)
    y = np.where(rng.random(len(y)) < chance, LOSS.rvs(len(y), random_state=rng), y)
    with mock.patch.dict(EFFORTS, quick=replace(EFFORTS["quick"], kinds=2, runs=1, draws=32)):
        total = StagedRegressor("quick").fit(X, y).predict(X_new).sum()
    expected = np.sum((1 - chance) * mean + chance * LOSS.mean())
    return {
        "total_over_its_expectation": total / expected,
        "the_rows_own_over_it": y.sum() / expected,
    }


@scenario(3, coverage=HONEST)
def every_row_twice(rng: Generator) -> dict[str, float]:
    X, y, _ = base(rng, 100)
    model = fit(pd.concat([X, X]), np.r_[y, y])
    return {"coverage": coverage(model, *base(rng, NEW_ROWS)[:2])}


@scenario(3, coverage=HONEST)
def a_quarter_copied(rng: Generator) -> dict[str, float]:
    X, y, _ = base(rng, 160)
    model = fit(pd.concat([X, X[:40]]), np.r_[y, y[:40]])
    return {"coverage": coverage(model, *base(rng, NEW_ROWS)[:2])}


@scenario(3, coverage=HONEST)
def lognormal_weights(rng: Generator) -> dict[str, float]:
    model = fit(*base(rng)[:2], sample_weight=rng.lognormal(-0.5, 1, 200))
    return {"coverage": coverage(model, *base(rng, NEW_ROWS)[:2])}


@scenario(10, known_coverage=HONEST, new_coverage=HONEST, known_width_over_new=(None, 1))
def batches(rng: Generator) -> dict[str, float]:
    """20 batches of 10 rows. The inputs are constant in a batch, whose effect has sd 0.5."""
    inputs = pd.DataFrame(rng.uniform(-1, 1, (500, 2)), columns=["a", "b"])
    inputs["batch"] = "batch " + inputs.index.astype(str)
    means = (inputs.a + np.sin(2 * inputs.b) + rng.normal(0, 0.5, 500)).to_numpy()

    def rows(batch: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        return inputs.iloc[batch], rng.normal(means[batch], 0.1)

    model = fit(*rows(np.arange(20).repeat(10)), groups="batch")
    known, new = rows(np.arange(20).repeat(25)), rows(np.arange(20, 500))
    return {
        "known_coverage": coverage(model, *known),
        "new_coverage": coverage(model, *new),
        "known_width_over_new": width(model, known[0]) / width(model, new[0]),
    }


@scenario(30, coverage_26_weeks_ahead=(0.85, 0.95))
def series(rng: Generator) -> dict[str, float]:
    """Three years of weeks, with a season and a level that wanders. Each has many futures."""
    past, ahead, futures = 156, 26, 400
    X = pd.DataFrame({"week": pd.date_range("2020-01-06", periods=past + ahead, freq="7D")})
    season = 50 + 5 * np.sin(2 * np.pi * np.arange(len(X)) / 52.18)
    level = rng.normal(0, 0.5, past).cumsum()
    model = fit(X[:past], rng.normal(season[:past] + level))
    wandering = rng.normal(0, 0.5, (futures, ahead)).cumsum(axis=1)
    y = rng.normal(season[past:] + level[-1] + wandering)
    lower, upper = model.predict_interval(X[past:]).T
    held = (lower <= y) & (y <= upper)
    return {"coverage_26_weeks_ahead": held[:, -1].mean(), "coverage_up_to_then": held.mean()}


@scenario(100, coverage=(0.85, 0.95))
def total_of_500_rows(rng: Generator) -> dict[str, float]:
    model, (X, _, mean) = fit(*base(rng, 100)[:2]), base(rng, 500)
    total, truth = model.predict_total(X).iloc[0], stats.norm(mean.sum(), len(X) ** 0.5)
    return {"coverage": truth.cdf(total["upper"]) - truth.cdf(total["lower"])}


@scenario(1, conformal_coverage=(0.9 - 0.003, 0.9 + 1 / 50 + 0.003))
def a_model_made_wrong(rng: Generator) -> dict[str, float]:
    """It learnt a third of the noise, and is conformalized on 49 rows, 1,000 times over.

    The bounds are the guarantee's, widened by twice the simulation's standard error.
    """
    X, y, mean = base(rng)
    model, found = fit(X, mean + (y - mean) / 3), []
    for _ in range(1000):
        found.append(coverage(model.conformalize(*base(rng, 49)[:2]), *base(rng, 100)[:2]))
    before = coverage(model, *base(rng, NEW_ROWS)[:2])
    return {"coverage": before, "conformal_coverage": np.mean(found)}


def figures(names: list[str], most: int | None) -> Iterator[Figure]:
    for name in names:
        function, tables, targets = SCENARIOS[name]
        found = pd.DataFrame(function(np.random.default_rng(seed)) for seed in range(tables)[:most])
        for figure, value in found.mean().items():
            title = f"{name}, {len(found)} tables: {figure}".replace("_", " ")
            yield Figure(title, value, *targets.get(figure, (None, None)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--tables", type=int, help="at most this many for each scenario")
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    report(figures(args.only, args.tables), args.results / "simulations.jsonl")


if __name__ == "__main__":
    main()

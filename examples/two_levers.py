"""Predictive checks pass, SBC fails, and the decision costs 38% more.

Demand is a known base + b1 x1 + b2 x2 + N(0, 1) noise, with a N(0, I) prior on b. The two levers
were moved together on 99 days and apart on one, so the data fix b1 + b2 and say little about
b1 - b2. Mean-field variational inference finds the right mean but drops the correlation.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from tercet.checks import calibration, predictive_check, sbc, total_variation
from tercet.decisions import newsvendor, newsvendor_cost
from tercet.predictive import Gaussian, PosteriorPredictive
from tercet.predictive.numerics import numpy_generator

X = np.array([[1.0, 1.0]] * 99 + [[1.0, -1.0]])
PRECISION = np.eye(2) + X.T @ X
# Both are in closed form: the best mean-field Gaussian keeps only the precision's diagonal.
COVARIANCES = {"exact": np.linalg.inv(PRECISION), "mean-field": np.diag(1 / np.diag(PRECISION))}
USUAL_PLAN, NEW_PLAN = np.array([1.0, 1.0]), np.array([3.0, -3.0])
COSTS = {"under_cost": 9, "over_cost": 1}
QUANTITIES = {
    "b1 + b2": lambda b, y: b[0] + b[1],
    "b1 - b2": lambda b, y: b[0] - b[1],
    "log-likelihood": lambda b, y: -0.5 * np.sum((y - X @ b) ** 2),
}


def simulate(key):
    generator = numpy_generator(key)
    b = generator.normal(size=2)
    return b, X @ b + generator.normal(size=len(X))


def posterior_mean(y):
    return np.linalg.solve(PRECISION, X.T @ y)


def fit(covariance, key, y, draws=99):
    return numpy_generator(key).multivariate_normal(posterior_mean(y), covariance, draws)


def predict(covariance, y, plan):
    return Gaussian(plan @ posterior_mean(y), np.sqrt(1 + plan @ covariance @ plan))


def misfit(y, draw):
    return np.sum((y - draw.mean()) ** 2)


def check_next_day(covariance, shops=200):
    """One held-out day from each of many fits, so that the days are independent."""
    histories = [simulate(shop) for shop in range(shops)]
    noise = numpy_generator(shops).normal(size=shops)
    outcomes = np.array([b @ USUAL_PLAN for b, _ in histories]) + noise
    sales = np.transpose([y for _, y in histories])
    return calibration(predict(covariance, sales, USUAL_PLAN), outcomes)


def main(output):
    _, y = simulate(0)
    truth = predict(COVARIANCES["exact"], y, NEW_PLAN)
    figure = Figure(figsize=(13, 4), layout="constrained")
    *rank_axes, cost_axis = figure.subplots(1, 3)
    stocks = truth.mean() + np.linspace(-1, 8, 100)
    cost_axis.plot(stocks, [newsvendor_cost(truth, s, **COSTS) for s in stocks], color="grey")

    costs = {}
    for (name, covariance), ax in zip(COVARIANCES.items(), rank_axes, strict=True):
        draws = fit(covariance, 2, y, draws=500)
        in_sample = PosteriorPredictive(draws @ X.T, 1.0)
        ranks = sbc(simulate, partial(fit, covariance), QUANTITIES, n_simulations=200, seed=0)
        stock = newsvendor(predict(covariance, y, NEW_PLAN), **COSTS)
        costs[name] = newsvendor_cost(truth, stock, **COSTS)

        print(f"{name} posterior")
        print(f"  {predictive_check(in_sample, y, misfit)}")
        print(f"  The next usual day, in 200 shops: {check_next_day(covariance).verdict}")
        print(f"  SBC {'passed' if ranks.passed else 'failed'}: {ranks.verdict}")
        print(
            f"  For the new plan it stocks the mean + {stock - truth.mean():.2f}, which costs "
            f"{costs[name]:.2f} and runs out {1 - truth.cdf(stock):.0%} of the time"
        )
        ranks.plot(ax).set(title=f"SBC of the {name} posterior", ylim=(-0.5, 0.5))
        cost_axis.plot(stock, costs[name], "o", label=f"{name} choice")

    usual = [predict(covariance, y, USUAL_PLAN) for covariance in COVARIANCES.values()]
    print(f"On a usual day the predictives differ by {total_variation(*usual):.4f} (0 to 1).")
    print(f"The mean-field decision costs {costs['mean-field'] / costs['exact'] - 1:.0%} more.")

    cost_axis.set(title="Stocking for the new plan", xlabel="stock", ylabel="true expected cost")
    cost_axis.legend(frameon=False)
    output.mkdir(parents=True, exist_ok=True)
    figure.savefig(output / "two_levers.png", dpi=120)
    print(f"The picture is {output / 'two_levers.png'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("examples/output"), metavar="DIR")
    main(parser.parse_args().output)

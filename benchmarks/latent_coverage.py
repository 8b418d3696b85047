"""How often tercet.latent's 95% intervals cover, and how often its consistency test rejects.

python benchmarks/latent_coverage.py [STUDY ...] [--datasets 500]
"""

import argparse
import warnings

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.scipy.stats import norm
from scipy.special import expit

from tercet.errors import TercetError
from tercet.latent import FitWarning, RandomEffects, VariationalEM

DRAWS = {
    "gaussian": lambda rng, predictor: rng.normal(predictor),
    "binomial": lambda rng, predictor: rng.binomial(1, expit(predictor)),
    "poisson": lambda rng, predictor: rng.poisson(np.exp(predictor)),
}


def exponential_log_joint(params, log_z, x):
    """z ~ Exp(rate), x ~ Exp(z): a log-normal q is wrong, yet the estimate is consistent."""
    return jnp.log(params["rate"]) + 2 * log_z - (x + params["rate"]) * jnp.exp(log_z)


def exponential_simulate(rng, params, x):
    return rng.exponential(1 / rng.exponential(1 / params["rate"], len(x)))


def sum_log_joint(params, z, x):
    """x ~ N(z1 + z2, 1): a mean-field q makes the estimate of z's variance inconsistent."""
    return norm.logpdf(z, 0, params["variance"] ** 0.5).sum() + norm.logpdf(x, z.sum())


def sum_simulate(rng, params, x):
    return rng.normal(0, np.sqrt(1 + 2 * params["variance"]), len(x))


def covers(intervals, truth):
    return (intervals["lower"] <= truth) & (truth <= intervals["upper"])


def exponential(rng):
    model = VariationalEM(
        exponential_log_joint, {"rate": 1.0}, positive=["rate"], simulate=exponential_simulate
    )
    fit = model.fit(exponential_simulate(rng, {"rate": 1.0}, np.empty(200)))
    naive = np.sqrt(fit.cov_params("naive").iloc[0, 0])
    return {
        "interval covers": covers(fit.conf_int(), 1.0)["rate"],
        "naive interval covers": abs(fit.params["rate"] - 1) < 1.96 * naive,
        "test rejects": not fit.consistency_test(rng.integers(2**31), 1000).passed,
    }


def mean_field(rng):
    model = VariationalEM(
        sum_log_joint,
        {"variance": 1.0},
        positive=["variance"],
        latent_shape=2,
        mean_field=True,
        nodes=2,
        simulate=sum_simulate,
    )
    fit = model.fit(sum_simulate(rng, {"variance": 1.0}, np.empty(200)))
    return {
        "interval covers": covers(fit.conf_int(), 1.0)["variance"],
        "one-step interval covers": covers(fit.one_step().conf_int(), 1.0)["variance"],
        "test rejects": not fit.consistency_test(rng.integers(2**31), 1000).passed,
    }


def twenty_groups(rng, family="gaussian", between=1.0, awkward=False):
    """One column varies within groups and one between them."""
    sizes = np.geomspace(2, 40, 20).round().astype(int) if awkward else np.full(20, 10)
    # Each group gets one more row, and so do twenty unseen groups, to test the predictives.
    groups = np.concatenate([np.repeat(np.arange(20), sizes), np.arange(40)])
    per_group = rng.exponential(size=40) if awkward else rng.normal(size=40)
    X = pd.DataFrame({"within": rng.normal(size=len(groups)), "between": per_group[groups]})
    slope = 0.5 + (rng.normal(0, 0.3, 40)[groups] if awkward else 0)
    predictor = 0.2 + slope * X["within"] - 0.3 * X["between"]
    predictor = predictor.to_numpy() + rng.normal(0, between**0.5, 40)[groups]
    y = DRAWS[family](rng, predictor)
    fit = RandomEffects(family).fit(X[:-40], y[:-40], groups[:-40])

    truth = pd.Series([0.2, 0.5, -0.3, between, 1.0][: len(fit.params)], fit.params.index)
    result = covers(fit.conf_int(), truth).to_dict()
    result["between, uncorrected"] = abs(fit.params["between"] + 0.3) < 1.96 * fit.bse["between"]
    if family == "gaussian" and awkward:
        del result["noise_variance"]  # The slopes' scatter adds to it, so 1 is not its true value.
    elif family == "gaussian":
        result["share"] = covers(fit.between_share(), between / (between + 1))
        below = fit.predict_distribution(X[-40:], groups[-40:]).cdf(y[-40:])
        inside = np.abs(below - 0.5) < 0.475
        result |= {"row of known group": inside[:20].mean(), "of new group": inside[20:].mean()}
    return result


def few_groups(rng, family="gaussian", count=4):
    """Too few groups for a sandwich, of unequal sizes: the errors are model-based."""
    sizes = np.linspace(6, 24, count).round().astype(int)
    return _study(rng, family, sizes, np.diag([1.0, 0.0]), slopes=None)


def random_slopes(rng, family="gaussian", variances=(1.0, 0.25), correlation=0.3):
    covariance = np.diag(variances)
    covariance[0, 1] = covariance[1, 0] = correlation * np.sqrt(np.prod(variances))
    return _study(rng, family, np.full(20, 10), covariance, slopes="within")


def _study(rng, family, sizes, covariance, slopes):
    count = len(sizes)
    groups = np.concatenate([np.repeat(np.arange(count), sizes), np.arange(2 * count)])
    X = pd.DataFrame({"within": rng.normal(size=len(groups))})
    X["between"] = rng.normal(size=2 * count)[groups]
    own = rng.multivariate_normal([0.2, 0.5], covariance, 2 * count)[groups]
    y = DRAWS[family](rng, (own[:, 0] + own[:, 1] * X["within"] - 0.3 * X["between"]).to_numpy())
    seen = np.arange(len(y)) < sizes.sum()
    try:
        fit = RandomEffects(family, slopes=slopes).fit(X[seen], y[seen], groups[seen])
    except TercetError:
        return {"refused": True}

    components = [*np.diag(covariance), covariance[0, 1]] if slopes else [covariance[0, 0]]
    truth = pd.Series([0.2, 0.5, -0.3, *components, 1.0][: len(fit.params)], fit.params.index)
    result = covers(fit.conf_int(), truth).to_dict() | {"refused": False}
    if family == "gaussian":
        below = fit.predict_distribution(X[~seen], groups[~seen]).cdf(y[~seen])
        known, new = np.split(np.abs(below - 0.5) < 0.475, 2)
        result |= {"row of known group": known.mean(), "of new group": new.mean()}
    return result


STUDIES = {
    "exponential": exponential,
    "mean-field": mean_field,
    "gaussian": twenty_groups,
    "gaussian-faint": lambda rng: twenty_groups(rng, between=0.05),
    "gaussian-awkward": lambda rng: twenty_groups(rng, awkward=True),
    "binomial": lambda rng: twenty_groups(rng, "binomial"),
    "poisson": lambda rng: twenty_groups(rng, "poisson"),
    "few-groups": few_groups,
    "few-groups-poisson": lambda rng: few_groups(rng, "poisson"),
    "slopes": random_slopes,
    "slopes-absent": lambda rng: random_slopes(rng, variances=(1.0, 0.0)),
    "slopes-alone": lambda rng: random_slopes(rng, variances=(0.0, 0.25)),
    "slopes-no-effects": lambda rng: random_slopes(rng, variances=(0.0, 0.0)),
    "slopes-binomial": lambda rng: random_slopes(rng, "binomial"),
    "slopes-poisson": lambda rng: random_slopes(rng, "poisson"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES), help=", ".join(STUDIES))
    parser.add_argument("--datasets", type=int, default=500)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", FitWarning)
    for name in arguments.studies:
        runs = [STUDIES[name](np.random.default_rng(seed)) for seed in range(arguments.datasets)]
        rates = pd.DataFrame(runs, dtype=float).mean()
        print(f"{name}: " + "; ".join(f"{k} {v:.1%}" for k, v in rates.items()), flush=True)


if __name__ == "__main__":
    main()

"""Reproduce reference fits of lme4's sleepstudy and cbpp data; exit 1 on any disagreement.

python benchmarks/latent_reference.py --data FOLDER

FOLDER holds grouped/sleepstudy.csv and grouped/cbpp.csv.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from tercet.latent import RandomEffects


def errors(fit, kind):
    return pd.Series(np.sqrt(np.diag(fit.cov_params(kind))), fit.params.index)


def with_log_variance(fit):
    return [*fit.params.iloc[:-1], np.log(fit.params.iloc[-1])]


def log_variance_errors(fit, kind):
    found = errors(fit, kind)
    return [*found.iloc[:-1], found.iloc[-1] / fit.params.iloc[-1]]


def sleepstudy(folder):
    data = pd.read_csv(folder / "sleepstudy.csv")
    fit = RandomEffects().fit(data[["Days"]], data["Reaction"], data["Subject"])
    yield "estimates", fit.params, "251.4051 10.4673 1296.870 954.528"
    yield "log likelihood", [fit.objective], "-897.039322"
    yield "sandwich errors", fit.bse[:2], "6.6323 1.5022"
    yield "profiled errors", errors(fit, "profiled")[:2], "9.50619 0.80174"
    yield "naive errors", errors(fit, "naive")[:2], "4.2801 0.80174"


def cbpp(folder):
    data = pd.read_csv(folder / "cbpp.csv", dtype={"period": "category"})
    model = RandomEffects("binomial")
    fit = model.fit(data[["period"]], data["incidence"], data["herd"], trials=data["size"])
    yield "estimates", with_log_variance(fit), "-1.39806 -0.99235 -1.12878 -1.58064 -0.88015"
    yield "ELBO", [fit.objective], "-92.01748"
    for kind, expected in {
        "sandwich": "0.28607 0.45455 0.51354 0.36201 0.34007",
        "profiled": "0.23275 0.30674 0.32675 0.42758 0.55673",
        "naive": "0.15015 0.29731 0.31862 0.41822 0.36515",
    }.items():
        yield f"{kind} errors", log_variance_errors(fit, kind), expected
    outer = with_log_variance(fit.one_step("outer"))
    yield "one outer-product step", outer, "-1.40213 -0.99149 -1.12611 -1.57192 -0.84508"
    best = fit.one_step().one_step()
    yield "ML", with_log_variance(best), "-1.39923 -0.99140 -1.12782 -1.57947 -0.86922"
    yield "ML log likelihood", [best.objective], "-91.98337"
    yield "ML errors", log_variance_errors(best, "profiled"), "0.2335 0.3068 0.3268 0.4276 0.5576"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder, failed = parser.parse_args().data / "grouped", False
    for study in (sleepstudy, cbpp):
        for name, found, expected in study(folder):
            pairs = list(zip(found, expected.split(), strict=True))
            digits = [len(text.partition(".")[2]) for _, text in pairs]
            gaps = [
                abs(x - float(text)) * 10**d for (x, text), d in zip(pairs, digits, strict=True)
            ]
            failed |= max(gaps) > 1
            ours = " ".join(f"{x:.{d}f}" for (x, _), d in zip(pairs, digits, strict=True))
            verdict = "agrees" if max(gaps) <= 1 else f"DIFFERS from {expected}"
            print(f"{study.__name__}, {name}: {ours}  {verdict}")
    raise SystemExit(failed)


if __name__ == "__main__":
    main()

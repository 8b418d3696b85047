"""Check fits of six classic grouped tables against references; exit 1 on any disagreement.

python benchmarks/latent_reference.py --data FOLDER

FOLDER/grouped holds lme4's sleepstudy, cbpp, dyestuff and penicillin, and nlme's machines and
oats, as CSV files. A reference is text, and its last digit sets the tolerance.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy import stats

from tercet.errors import TercetError
from tercet.latent import FitWarning, RandomEffects


def written(values, digits):
    return " ".join(f"{value:.{digits}f}" for value in values)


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

    fit = RandomEffects(slopes="Days").fit(data[["Days"]], data["Reaction"], data["Subject"])
    peer = smf.mixedlm("Reaction ~ Days", data, groups="Subject", re_formula="~Days")
    peer = peer.fit(reml=False, method="bfgs", gtol=1e-5)
    covariance = peer.cov_re.to_numpy()
    expected = [*peer.fe_params, *np.diag(covariance), covariance[0, 1], peer.scale]
    yield "slopes beside MixedLM, estimates", fit.params, written(expected, 2)
    yield "its log likelihood", [fit.objective], written([peer.llf], 6)
    yield "its errors", errors(fit, "profiled")[:2], written(peer.bse_fe, 4)
    gap = np.abs(fit.predict(data, data["Subject"]) - peer.fittedvalues).max()
    yield "largest gap between fitted values", [gap], "0.000"
    # A prediction adds the doubt about the parameters to the spread that the rows show.
    new = fit.predict_distribution({"Days": [0, 9]}).variance() ** 0.5
    shown = data.groupby("Days")["Reaction"].std()[[0, 9]]
    name = f"a new subject's sd on days 0 and 9, {written(new, 0)}, within 20% of the rows'"
    yield f"{name} {written(shown, 0)}", np.abs(new / shown - 1) < 0.2, "1.0 1.0"


def t_test(values):
    test = stats.ttest_1samp(values, 0)
    return written([test.pvalue, *test.confidence_interval()], 3)


def machines(folder):
    data = pd.read_csv(folder / "machines.csv")
    means = data.pivot_table("score", "Worker", "Machine")
    for slopes in (None, "Machine"):
        fit = RandomEffects(slopes=slopes).fit(data[["Machine"]], data["score"], data["Worker"])
        found = fit.table().loc["Machine[B]", ["p_value", "lower", "upper"]]
        yield f"B - A as the paired t-test, slopes={slopes}", found, t_test(means["B"] - means["A"])


def dyestuff(folder):
    data = pd.read_csv(folder / "dyestuff.csv")
    table = RandomEffects().fit(None, data["Yield"], data["Batch"]).table()
    found = table.loc["intercept", ["p_value", "lower", "upper"]]
    yield "the intercept as the t-test", found, t_test(data.groupby("Batch")["Yield"].mean())


def oats(folder):
    data = pd.read_csv(folder / "oats.csv").rename(columns={"yield": "crop"})
    fit = RandomEffects().fit(data[["Variety", "nitro"]], data["crop"], data["Block"])
    yield "says that its errors are model-based", ["model-based" in fit.notes[0]], "1.0"
    peer = smf.mixedlm("crop ~ Variety + nitro", data, groups="Block")
    for name, column, reml in [("ML", "se", False), ("REML", "corrected_se", True)]:
        expected = peer.fit(reml=reml, method="bfgs", gtol=1e-8).bse_fe
        yield f"{column} as MixedLM's {name}", fit.table()[column][:4], written(expected, 3)


def penicillin(folder):
    data, message = pd.read_csv(folder / "penicillin.csv"), ""
    try:
        RandomEffects().fit(None, data["diameter"], data[["sample", "plate"]])
    except TercetError as error:
        message = str(error)
    yield "crossed groups are refused by name", ["'sample', 'plate'" in message], "1.0"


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
    warnings.simplefilter("ignore", FitWarning)
    for study in (sleepstudy, cbpp, machines, dyestuff, oats, penicillin):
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
    raise SystemExit(int(failed))


if __name__ == "__main__":
    main()

"""The real estimator, its term for time and its checks, around a line in place of the networks."""

from unittest import mock

import numpy as np
import pandas as pd
from linear_fits import DRAWS, linear_member

from tercet import StagedRegressor
from tercet.tabular.fitting import target
from tercet.tabular.fitting.exact_members import fit_exact
from tercet.tabular.fitting.judging import judge_new_groups
from tercet.tabular.fitting.plans import LINE, MemberPlan
from tercet.tabular.model.diagnostics import Assessment, Basis


def _ensemble(plan, assumption, fold):
    if plan.layout.groups is None:
        kind = vars(plan.recipe.networks[0]) | {"kind": LINE, "view": 0, "draws": DRAWS}
        member, _ = fit_exact(plan.run(MemberPlan(**kind), assumption, fold, 0, 1.0))
        return plan.ensemble([member], assumption, fold)
    rows = plan.rows.take(fold.training)
    seen, group = np.unique(rows.group, return_inverse=True)
    z = assumption.likelihood.to_networks_scale(rows.y)
    member = linear_member(plan.views[0](rows.inputs), z, rows.weight, group, 1.0)
    effects = np.zeros((DRAWS, len(plan.layout.groups.labels) + 1))
    effects[:, seen] = member.effects[:, :-1]
    return plan.ensemble([type(member)(**vars(member) | {"effects": effects})], assumption, fold)


def fit_dated(X, y, checked=False, *, fit=None, **settings):
    """`fit` holds further arguments of `fit`. Only if `checked` is the fit judged."""

    def fit_target(plan, temperatures):
        assumption = plan.assumption(plan.warps()[0])
        ensemble, horizons = _ensemble(plan, assumption, plan.all_rows), []
        folds = plan.check_folds() if checked else []
        checks = [(fold, _ensemble(plan, assumption, fold)) for fold in folds]
        ensemble, scores = judge_new_groups(plan, ensemble, checks)
        if plan.layout.chronology:
            ensemble, scores, horizons = target.judge_forecasts(plan, ensemble, checks)
        figures = {"nll": scores.nll if scores else 0.0, "coverage": 0.9, "rhat": None, "ess": None}
        told = {"target": plan.rows.names[0], "basis": Basis.LATEST_ROWS, "rows": len(plan.rows)}
        member = target.MemberRecord(kind=LINE, weight=1.0, nll=0.0)
        return [(ensemble, Assessment(**told, **figures, members=[member], horizons=horizons))]

    with mock.patch.object(target, "fit_target", fit_target):
        return StagedRegressor(**settings).fit(X, y, **fit or {})


def shops(seed, weeks, count=10, shock=8.0, walk=0.0, noise=3.0):
    """Weekly sales that share each week's shock. Each shop's own level may walk."""
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2024-01-01", periods=weeks, freq="7D")
    X = pd.DataFrame({"week": dates.repeat(count), "shop": [f"s{i}" for i in range(count)] * weeks})
    y = rng.normal(0, 10, count) + rng.normal(0, shock, (weeks, 1))
    y = y + rng.normal(0, walk, (weeks, count)).cumsum(axis=0) + rng.normal(0, noise, y.shape)
    return X, y.ravel()


def walk(seed, days, step=1.0, noise=0.5):
    """A daily random walk, with noise and with an input whose slope is 2."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=days), "x": rng.normal(size=days)})
    return X, 2 * X["x"].to_numpy() + rng.normal(0, step, days).cumsum() + rng.normal(
        0, noise, days
    )

"""From members and their weights to an ensemble and its limits."""

from dataclasses import replace
from functools import partial

import numpy as np

from tercet.predictive.observation import EXACT
from tercet.rows import Rows
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.views import View, scaling_of_distances
from tercet.tabular.fitting.curvature import Profiles, fit_rule, profile
from tercet.tabular.fitting.rare_levels import rare_level_sds
from tercet.tabular.model.assumption import Assumption
from tercet.tabular.model.ensemble import (
    Ensemble,
    Limits,
    baseline_inputs,
    noise_variances,
    pool,
    with_draws,
)
from tercet.tabular.model.extrapolation import Extrapolation
from tercet.terms.line import LinearBaseline
from tercet.terms.member import Member
from tercet.terms.process.member import ProcessMember

_PROFILE_DRAWS, _USUAL_ROWS, _NOISE_ROWS = 16, 512, 10_000
_FAR_BEYOND = 2.0  # times the doubt of the training rows' 99th percentile
_NEGLIGIBLE_DOUBT = 0.25  # of the noise sd: so little is no cause for alarm, however unusual
# A draw's noise variance may be the target's own. Or it may be twice that of the noisiest training
# row, up to that of values spread evenly over the target's range.
_NOISE_ALLOWANCE, _TARGET_VARIANCE = 2.0, 1.0
_FORMULA_SHARE = 0.1  # of a formula's own effect: the sd a quarter of its range beyond the data
# A formula that leaves less than this, in logarithms, would have its doubt damped to nothing.
_LEAST_DAMPED_SD = 0.25


def build_ensemble(
    members: list[Member],
    assumption: Assumption,
    views: list[View],
    encoder: TableEncoder,
    values: np.ndarray,
    some: Rows,
    floor: float,
) -> Ensemble:
    """`values` are all the training rows', and `some` a random part of those rows."""
    counts = np.array([member.num_draws for member in members])
    few = with_draws(members, min(_PROFILE_DRAWS, counts.sum()))

    def means_of(values: np.ndarray, alone: bool = True) -> np.ndarray:
        return pool(few, views, assumption, Rows(inputs=values), alone).outputs.mean

    def moments_of(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        outputs = pool(few, views, assumption, rows).outputs
        noise = noise_variances(assumption, outputs).mean(axis=0)
        return outputs.mean.mean(axis=0), outputs.mean.var(axis=0) + noise

    usual = pool(members, views, assumption, some.take(slice(_USUAL_ROWS)), alone=True).outputs
    variances = noise_variances(assumption, usual)
    doubt, noise = usual.mean.std(axis=0), np.sqrt(variances.mean(axis=0))
    if len(some.y) > _USUAL_ROWS:
        many = pool(few, views, assumption, some.take(slice(_NOISE_ROWS)), alone=True)
        variances = noise_variances(assumption, many.outputs)
    for member in members:
        if isinstance(member, ProcessMember):  # it can pass through its rows with no doubt at all
            doubt = np.maximum(
                doubt, member.unseen_doubt * (member.num_draws / counts.sum()) ** 0.5
            )
    noisiest = np.median(variances, axis=0).max()
    warped = scaling_of_distances(views, assumption.is_curved)
    ordered = np.zeros(0, int) if assumption.monotone is None else assumption.monotone.columns
    whole = profiles = profile(means_of, some.inputs, np.r_[views[0].columns, ordered], warped)
    if offsets := [each.column for each in (assumption.exposure, assumption.prior_mean) if each]:
        columns = np.unique(np.r_[views[0].columns, ordered, offsets])
        whole = profile(partial(means_of, alone=False), some.inputs, columns, warped)
    usual_noise = float(np.sqrt(np.mean(noise**2)))
    z, left = assumption.likelihood.to_networks_scale(some.y), assumption.left_to_members(some)
    draws, is_curved = int(counts.sum()), assumption.is_curved
    rule = fit_rule(values, encoder, profiles, means_of, usual_noise, draws, warped, is_curved)
    is_value = (some.side == EXACT) & (some.y != assumption.low) & (some.y != assumption.high)
    scaled = replace(some, y=np.where(is_value & (assumption.exposure is None), z, np.nan))
    rare_value, rare_sd = rare_level_sds(scaled, encoder, views[0], moments_of)
    rare_sd[ordered] = 0
    most_noise = min(_NOISE_ALLOWANCE * float(noisiest), float(np.ptp(left)) ** 2 / 12)
    return Ensemble(
        assumption=assumption,
        views=views,
        members=members,
        extrapolation=replace(
            _with_terms(rule, assumption, whole), rare_value=rare_value, rare_sd=rare_sd
        ),
        limits=Limits(
            doubt=_FAR_BEYOND * np.quantile(np.maximum(doubt, _NEGLIGIBLE_DOUBT * noise), 0.99),
            noise=max(_TARGET_VARIANCE, most_noise),
        ),
        baseline=_baseline(assumption, views[0], some, floor),
        importances=whole.by_column(encoder),
    )


def _baseline(assumption: Assumption, view: View, rows: Rows, floor: float) -> LinearBaseline:
    inputs = baseline_inputs(view, assumption, rows.inputs)
    if assumption.exposure is None:
        return LinearBaseline.fit(inputs, assumption.left_to_members(rows), rows.weight, floor)
    line, _ = assumption.exposure.line(replace(assumption.with_terms(rows), inputs=inputs))
    return replace(line, covariance=line.covariance[1:, 1:])


def _with_terms(rule: Extrapolation, assumption: Assumption, whole: Profiles) -> Extrapolation:
    """An exposure is never far. All draws fall back to a formula, and none to a free line."""
    linear, reverting, damped = rule.linear.copy(), rule.reverting, rule.damped
    if assumption.monotone is not None:
        reverting = np.zeros_like(reverting)
    if assumption.exposure is not None:
        linear[assumption.exposure.column] = 0
    if assumption.prior_mean is not None:
        column, reverting = assumption.prior_mean.column, np.ones_like(reverting)
        linear[column] = np.hypot(linear[column], _FORMULA_SHARE * whole.effects[column])
        damped = damped and assumption.sd > _LEAST_DAMPED_SD
    return replace(rule, linear=linear, reverting=reverting, damped=damped)

"""From members and their weights to an ensemble and its limits."""

from dataclasses import replace

import numpy as np

from tercet.predictive.observation import EXACT
from tercet.rows import Rows
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.views import View
from tercet.tabular.fitting.curvature import fit_rule, profile
from tercet.tabular.fitting.rare_levels import rare_level_sds
from tercet.tabular.model.assumption import Assumption
from tercet.tabular.model.ensemble import Ensemble, Limits, noise_variances, pool, with_draws
from tercet.terms.line import LinearBaseline
from tercet.terms.member import Member
from tercet.terms.process.member import ProcessMember

_PROFILE_DRAWS, _USUAL_ROWS, _NOISE_ROWS = 16, 512, 10_000
_FAR_BEYOND = 2.0  # times the doubt of the training rows' 99th percentile
_NEGLIGIBLE_DOUBT = 0.25  # of the noise sd: so little is no cause for alarm, however unusual
# A draw's noise variance may be the target's own. Or it may be twice that of the noisiest training
# row, up to that of values spread evenly over the target's range.
_NOISE_ALLOWANCE, _TARGET_VARIANCE = 2.0, 1.0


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

    def means_of(values: np.ndarray) -> np.ndarray:
        return pool(few, views, assumption, Rows(inputs=values)).outputs.mean

    def moments_of(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        outputs = pool(few, views, assumption, rows).outputs
        noise = noise_variances(assumption, outputs).mean(axis=0)
        return outputs.mean.mean(axis=0), outputs.mean.var(axis=0) + noise

    usual = pool(members, views, assumption, some.take(slice(_USUAL_ROWS))).outputs
    doubt, noise = usual.mean.std(axis=0), np.sqrt(noise_variances(assumption, usual).mean(axis=0))
    everywhere = usual
    if len(some.y) > _USUAL_ROWS:
        many = some.take(slice(_NOISE_ROWS))
        everywhere = pool(few, views, assumption, many).outputs
    for member in members:
        if isinstance(member, ProcessMember):  # it can pass through its rows with no doubt at all
            doubt = np.maximum(
                doubt, member.unseen_doubt * (member.num_draws / counts.sum()) ** 0.5
            )
    noisiest = np.median(noise_variances(assumption, everywhere), axis=0).max()
    warped = None if assumption.warp is None else views[-1].scaling
    profiles = profile(means_of, some.inputs, views[0].columns, warped)
    usual_noise = float(np.sqrt(np.mean(noise**2)))
    z = assumption.likelihood.to_networks_scale(some.y)
    rule = fit_rule(values, encoder, profiles, means_of, usual_noise, int(counts.sum()), warped)
    is_value = (some.side == EXACT) & (some.y != assumption.low) & (some.y != assumption.high)
    scaled = replace(some, y=np.where(is_value, z, np.nan))
    rare_value, rare_sd = rare_level_sds(scaled, encoder, views[0], moments_of)
    most_noise = min(_NOISE_ALLOWANCE * float(noisiest), float(np.ptp(z)) ** 2 / 12)
    return Ensemble(
        assumption=assumption,
        views=views,
        members=members,
        extrapolation=replace(rule, rare_value=rare_value, rare_sd=rare_sd),
        limits=Limits(
            doubt=_FAR_BEYOND * np.quantile(np.maximum(doubt, _NEGLIGIBLE_DOUBT * noise), 0.99),
            noise=max(_TARGET_VARIANCE, most_noise),
        ),
        baseline=LinearBaseline.fit(views[0](some.inputs), z, some.weight, floor),
        importances=profiles.by_column(encoder),
    )

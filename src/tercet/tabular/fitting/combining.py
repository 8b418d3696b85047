"""From members and their weights to an ensemble, with its limits and its right total."""

from dataclasses import replace

import numpy as np

from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.views import View
from tercet.tabular.fitting.curvature import fit_rule, profile
from tercet.tabular.fitting.sample import Sample
from tercet.tabular.fitting.stacking import apportion
from tercet.tabular.model.assumption import Assumption
from tercet.tabular.model.baseline import LinearBaseline
from tercet.tabular.model.ensemble import Ensemble, Limits, noise_variances, pool
from tercet.tabular.model.member import Member, thinned
from tercet.tabular.model.process import ProcessMember
from tercet.tabular.model.rows import Rows

_PROFILE_DRAWS, _USUAL_ROWS, _NOISE_ROWS = 16, 512, 10_000
_FAR_BEYOND = 2.0  # times the doubt of the training rows' 99th percentile
_NEGLIGIBLE_DOUBT = 0.25  # of the noise sd: so little is no cause for alarm, however unusual
# A draw's noise variance may be twice that of the noisiest training row, or the target's own.
_NOISE_ALLOWANCE, _TARGET_VARIANCE = 2.0, 1.0
_TOTAL_ROWS = 3000
_TOLERATED_ERRORS = 1.5  # standard errors by which the predicted mean may miss the rows' own
_MOST_TILT, _TILT_STEPS = 1.0, 4


def build_ensemble(
    members: list[Member],
    assumption: Assumption,
    views: list[View],
    encoder: TableEncoder,
    values: np.ndarray,
    some: Sample,
    floor: float,
) -> Ensemble:
    """`values` are all the training rows', and `some` a random part of those rows."""
    counts = np.array([member.num_draws for member in members])
    few = with_draws(members, min(_PROFILE_DRAWS, counts.sum()))

    def means_of(values: np.ndarray) -> np.ndarray:
        return pool(few, views, assumption, Rows.of(values, 0)).outputs.mean

    usual = pool(
        members, views, assumption, rows_of(some.take(slice(_USUAL_ROWS)), encoder)
    ).outputs
    doubt, noise = usual.mean.std(axis=0), np.sqrt(usual.variance.mean(axis=0))
    everywhere = usual
    if len(some.y) > _USUAL_ROWS:
        many = rows_of(some.take(slice(_NOISE_ROWS)), encoder)
        everywhere = pool(few, views, assumption, many).outputs
    for member in members:
        if isinstance(member, ProcessMember):  # it can pass through its rows with no doubt at all
            doubt = np.maximum(
                doubt, member.unseen_doubt * (member.num_draws / counts.sum()) ** 0.5
            )
    noisiest = np.median(noise_variances(assumption, everywhere), axis=0).max()
    warped = None if assumption.warp is None else views[-1].scaling
    profiles = profile(means_of, some.values, views[0].columns, warped)
    usual_noise = float(np.sqrt(np.mean(noise**2)))
    z = assumption.likelihood.to_networks_scale(some.y)
    return Ensemble(
        assumption=assumption,
        views=views,
        members=members,
        extrapolation=fit_rule(
            values,
            encoder,
            profiles,
            means_of,
            usual_noise,
            int(counts.sum()),
            warped,
        ),
        limits=Limits(
            doubt=_FAR_BEYOND * np.quantile(np.maximum(doubt, _NEGLIGIBLE_DOUBT * noise), 0.99),
            noise=max(_TARGET_VARIANCE, _NOISE_ALLOWANCE * float(noisiest)),
        ),
        baseline=LinearBaseline.fit(views[0](some.values), z, some.weight, floor),
        importances=profiles.by_column(encoder),
    )


def with_draws(members: list[Member], total: int) -> list[Member]:
    """The members with `total` draws between them, in the shares that they have now."""
    counts = np.array([member.num_draws for member in members])
    counts = apportion(counts / counts.sum(), total)
    return [thinned(each, count) for each, count in zip(members, counts, strict=True) if count]


def rows_of(sample: Sample, encoder: TableEncoder) -> Rows:
    return Rows.of(sample.values, len(encoder.columns), sample.unit)


def with_right_total(ensemble: Ensemble, some: Sample, encoder: TableEncoder) -> Ensemble:
    """Tilt the means as little as brings the predicted total within chance of the rows' own.

    A good log score does not make a mean right: it hardly feels a long tail, which may hold much
    of the total. A tilt of t noise sds costs about t^2 / 2 in log score.
    """
    if some.side.any():  # the rows' own total is then unknown
        return ensemble
    some = some.take(slice(_TOTAL_ROWS))
    outputs = ensemble.predict(rows_of(some, encoder)).outputs
    share = some.weight / some.weight.sum()

    def residuals(tilt: float) -> np.ndarray:
        moved = outputs._replace(mean=outputs.mean + tilt * np.sqrt(outputs.variance))
        return some.y - ensemble.distribution(moved).mean()

    untilted = residuals(0.0)
    miss = float(share @ untilted)
    error = min(np.linalg.norm(share * (each - share @ each)) for each in (untilted, some.y))
    if abs(miss) <= _TOLERATED_ERRORS * error or not error:
        return ensemble
    goal = np.sign(miss) * _TOLERATED_ERRORS * error
    tried, tilt = (0.0, miss), float(np.sign(miss) * np.linalg.norm(share))
    for _ in range(_TILT_STEPS):  # the secant method
        now = float(share @ residuals(tilt))
        if abs(now - goal) < error / 10 or now == tried[1]:
            break
        slope = (now - tried[1]) / (tilt - tried[0])
        tried, tilt = (
            (tilt, now),
            float(np.clip(tilt + (goal - now) / slope, -_MOST_TILT, _MOST_TILT)),
        )
    return replace(ensemble, tilt=tilt)

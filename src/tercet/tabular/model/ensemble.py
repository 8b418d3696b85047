"""All that is kept for one target, and its draws at new rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tercet.ensemble.stacking import apportion
from tercet.likelihoods import NormalMixture, Outputs
from tercet.predictive import Predictive
from tercet.predictive.layers import unrecorded
from tercet.predictive.shared_effects import SharedEffects
from tercet.predictive.shared_paths import SharedPaths
from tercet.rows import NEW_GROUP, Rows
from tercet.tabular.encoding.views import View
from tercet.tabular.model.assumption import NOISES, Assumption
from tercet.tabular.model.extrapolation import Extrapolation
from tercet.tabular.model.prediction import Drift, Prediction, carried_forward
from tercet.tabular.model.rare import RareEvents
from tercet.terms.groups import LearntGroups
from tercet.terms.line import LinearBaseline
from tercet.terms.member import Draws, Member, concatenate, evenly_spaced, with_known
from tercet.terms.time.term import TimeTerm


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What keeps a draw sensible far from the data, on the networks' scale. None is no limit.

    Attributes:
        doubt: The epistemic sd past which a row is extrapolating.
        noise: The most noise variance that training gives grounds for.
        excess_is_doubt: Whether what is cut off the noise moves into the spread of the means, as
            it does only in files of formats 1 and 2.
        lowest_mean, highest_mean, variance: Hard limits, which keep an exponential finite.
    """

    doubt: float
    noise: float | None = None
    excess_is_doubt: bool = False
    lowest_mean: float | None = None
    highest_mean: float | None = None
    variance: float | None = None


@dataclass(frozen=True, kw_only=True)
class Ensemble:
    """Members hold draws in proportion to their weights, so all draws count alike.

    Attributes:
        importances: `(columns,)`: how far the mean moves as each runs through its values.
        tilt: Every mean moves by this many of its noise sds, so that predicted totals are right.
            Only files of format 2 have one.
        rare: What any row may be, with a small chance, in place of what the members say.
        learnt_groups: The groups that `update` met, if there is no term for time to follow them.
    """

    assumption: Assumption
    views: list[View]
    members: list[Member]
    extrapolation: Extrapolation
    limits: Limits
    baseline: LinearBaseline
    importances: np.ndarray
    tilt: float = 0.0
    rare: RareEvents | None = None
    time: TimeTerm | None = None
    learnt_groups: LearntGroups | None = None

    def thinned(self, draws: int) -> Self:
        """With at most so many of its draws, which is quicker and rougher."""
        if draws >= len(self.extrapolation.multiples):
            return self
        by_member = _kept_draws(self.members, draws)
        members = _selected(self.members, by_member)
        if self.time is None and self.learnt_groups is None:
            return replace(self, members=members, extrapolation=self.extrapolation.thinned(draws))
        # What these terms have learnt belongs to each draw as it was.
        firsts = np.cumsum([0] + [each.num_draws for each in self.members])
        kept = np.concatenate(list(map(np.add, firsts, by_member)))
        return replace(
            self,
            members=members,
            extrapolation=self.extrapolation.of_draws(kept),
            time=self.time and self.time.of_draws(kept),
            learnt_groups=self.learnt_groups and self.learnt_groups.of_draws(kept),
        )

    def predict(self, rows: Rows, joint: bool = False) -> Prediction:
        """With `joint`, also find what joint samples need."""
        return self.from_draws(self.draws(rows), rows, joint)

    def has_learnt(self, rows: Rows) -> np.ndarray:
        """Whether the rows' series or group is one that a term follows."""
        if self.time is not None:
            return self.time.numbers(rows.series) > 0
        keys = np.zeros(0) if self.learnt_groups is None else self.learnt_groups.keys
        return np.isin(rows.group_key, keys)

    def draws(self, rows: Rows) -> Draws:
        """The members' own, before the extrapolation rule, the limits and what is known."""
        return pool(self.members, self.views, self.assumption, self._as_of(rows), alone=True)

    def from_draws(self, draws: Draws, rows: Rows, joint: bool = False) -> Prediction:
        found = self.of_networks(draws, rows, joint)
        if self.time is not None:
            found = carried_forward(self.time, self.assumption, found, rows)
        drift = found.drift and found.drift._replace(
            without_paths=self._finished(found.drift.without_paths, rows)
        )
        return found._replace(outputs=self._finished(found.outputs, rows), drift=drift)

    def of_networks(self, draws: Draws, rows: Rows, joint: bool = False) -> Prediction:
        """Before the term for time, the hard limits and what is known."""
        rule, ((mean, variance, shape), loadings) = self.extrapolation, draws
        rows = self._as_of(rows)
        if self.tilt:
            mean = mean + self.tilt * np.sqrt(variance)
        by_cause = rule.variances(rows)
        farthest, is_far = rule.sd(by_cause.sum(axis=1)), rule.is_far(by_cause)
        if (monotone := self.assumption.monotone) is not None:
            by_cause[:, monotone.columns] = 0  # their curves hold that doubt, in one direction
        beyond = rule.sd(from_distance := by_cause.sum(axis=1))
        if (is_out := beyond > 0).any():
            mean = mean.copy()
            mean[:, is_out] = self._reverted(mean[:, is_out], beyond[is_out], rows.take(is_out))
        noise = np.sqrt(variance.mean(axis=0))
        variance, excess = self._limit_noise(variance, shape)
        spread = np.broadcast_to(rule.sd(from_distance + excess), mean.shape)
        doubt = (mean + rule.multiples[:, None] * spread).std(axis=0)
        is_far |= (doubt > self.limits.doubt) | (farthest > noise)
        spread = np.sqrt(spread**2 + rule.rare_level_variance(rows))
        held = rule.multiples[:, None] * spread
        mean = mean + held
        if self.rare is not None and self.rare.peaks:
            mean = self.rare.with_peaks(mean, self.views[0](rows.inputs))

        sources = [(spread, rule.causes(rows, by_cause))] if joint else []
        if loadings is not None:
            own = np.sqrt(np.sum(loadings**2, axis=0) + variance)
            extra = rule.new_group_excess * own * (rows.groups_or_new == NEW_GROUP)
            loadings = np.concatenate([loadings, extra[None]])
            if self.learnt_groups is not None:
                shifts, loadings = self.learnt_groups.given(rows.group_key, loadings)
                mean = mean + shifts
            effect = rule.group_multiples[:, None] * np.linalg.norm(loadings, axis=0)
            mean, held = mean + effect, held + effect
            sources += [(loading, rows.group_key) for loading in loadings]
        return Prediction(
            Outputs(mean, variance, shape),
            _shared(held, sources) if joint else None,
            is_far if rows.unknown is None else is_far | rows.unknown.any(axis=1),
        )

    def _reverted(self, mean: np.ndarray, beyond: np.ndarray, rows: Rows) -> np.ndarray:
        """Far out, some draws return to the formula, to the line, or to their value at the edge."""
        rule = self.extrapolation
        if self.assumption.prior_mean is not None or not rule.reverting.any():
            return rule.reverted(mean, beyond, 0.0)
        if not rule.damped:
            return rule.reverted(mean, beyond, self.baseline.mean(self._baseline_inputs(rows)))
        # A line on a warped scale is an exponential, and members' priors return to one of their
        # own accord. So the more they come apart past the edge, the more these draws level off.
        edge = self.draws(replace(rows, inputs=rule.within_range(rows.inputs))).outputs.mean
        apart = np.maximum(mean.var(axis=0) - edge.var(axis=0), 0)
        return rule.reverted(mean, np.sqrt(beyond**2 + apart), edge)

    def _as_of(self, rows: Rows) -> Rows:
        return rows if self.time is None else self.time.seen_by_networks(rows)

    def predict_baseline(self, rows: Rows) -> Outputs:
        """The linear model's mean and total variance, as a single draw."""
        inputs = self._baseline_inputs(rows)
        found = Outputs(self.baseline.mean(inputs)[None], self.baseline.variance(inputs)[None])
        return self._finished(found, rows)

    def _baseline_inputs(self, rows: Rows) -> np.ndarray:
        return baseline_inputs(self.views[0], self.assumption, rows.inputs)

    def _finished(self, outputs: Outputs, rows: Rows) -> Outputs:
        """Within the limits, and with what is known of these rows added in."""
        if (exposure := self.assumption.exposure) is not None:
            outputs = outputs._replace(mean=np.minimum(outputs.mean, exposure.highest))
        if rows.y_sd is not None and rows.y is None:  # a warp's slope is then taken at the mean
            offset, likelihood = self.assumption.offset(rows.inputs), self.assumption.likelihood
            z = outputs.mean.mean(axis=0) + (0 if offset is None else offset)
            y = likelihood.recording.warp.inverse(likelihood.standardisation.inverse(z))
            rows = replace(rows, y=y)
        return self.within_limits(with_known(outputs, self.assumption.with_terms(rows)))

    def distribution(
        self, outputs: Outputs, effects: SharedEffects | None = None, drift: Drift | None = None
    ) -> Predictive:
        """The predictive of these draws, in the target's own units."""
        if effects is not None:
            sd = self.assumption.sd
            shared = sd * effects.held, sd * effects.loadings, effects.labels
            effects = SharedEffects(*shared) if effects.held.any() else None
            if drift is not None:
                apart = unrecorded(self.by_draw(drift.without_paths))[0]
                effects = SharedPaths(
                    *shared, apart, replace(drift.paths, sds=sd * drift.paths.sds)
                )
        return self.by_draw(outputs).pooled(effects)

    def by_draw(self, outputs: Outputs, draws: np.ndarray | None = None) -> Predictive:
        """Each draw's own distribution. `draws` says which they are, unless they are all."""
        likelihood = self.assumption.likelihood
        dist = likelihood.distribution(*outputs)
        if self.rare is None:
            return dist
        factors = (
            self.rare.factors(len(outputs.mean))
            if draws is None
            else self.rare.factors(len(self.extrapolation.multiples))[draws]
        )
        return self.rare.added_to(dist, likelihood.standardisation, factors)

    def _limit_noise(
        self, variance: np.ndarray, shape: np.ndarray | None
    ) -> tuple[np.ndarray, ...]:
        """The variance within its limit, and what was taken off the noise to get there."""
        if self.limits.noise is None:
            return variance, np.zeros(1)
        whole = noise_variances(self.assumption, Outputs(np.zeros_like(variance), variance, shape))
        excess = np.maximum(whole - self.limits.noise, 0) * self.limits.excess_is_doubt
        return variance * np.minimum(self.limits.noise / whole, 1), excess

    def within_limits(self, outputs: Outputs) -> Outputs:
        limits = self.limits
        if limits.variance is None:
            return outputs
        mean = outputs.mean.clip(limits.lowest_mean, limits.highest_mean)
        return Outputs(mean, np.minimum(outputs.variance, limits.variance), outputs.shape)


def pool(
    members: list[Member],
    views: list[View],
    assumption: Assumption,
    rows: Rows,
    alone: bool = False,
) -> Draws:
    """The members' draws, one after another; if `alone`, with no offset and no known error."""
    if alone:
        rows = replace(assumption.with_terms(replace(rows, y_sd=None)), offset=None)
    else:
        rows = assumption.with_terms(rows)
    used = {member.view for member in members}
    seen = {index: replace(rows, inputs=views[index](rows.inputs)) for index in used}
    size = assumption.likelihood.shape_size
    found = [member.draws(seen[member.view]) for member in members]
    return concatenate([with_shape_size(each, size) for each in found], axis=-2)


def baseline_inputs(view: View, assumption: Assumption, values: np.ndarray) -> np.ndarray:
    """The view, and then the monotone columns, which it hides."""
    if assumption.monotone is None:
        return view(values)
    return np.hstack([view(values), view.scaling(values)[:, assumption.monotone.columns]])


def with_draws(members: list[Member], total: int) -> list[Member]:
    """The members with `total` draws between them, in the shares that they have now."""
    return _selected(members, _kept_draws(members, total))


def _selected(members: list[Member], by_member: list[np.ndarray]) -> list[Member]:
    return [each.select(kept) for each, kept in zip(members, by_member, strict=True) if len(kept)]


def _kept_draws(members: list[Member], total: int) -> list[np.ndarray]:
    have = np.array([member.num_draws for member in members])
    return list(map(evenly_spaced, have, apportion(have / have.sum(), total)))


def with_shape_size(draws: Draws, size: int) -> Draws:
    """A member with Gaussian noise joins a mixture as one whose other parts have no weight."""
    mean, variance, shape = draws.outputs
    own = np.empty((0, *mean.shape)) if shape is None else shape
    if len(own) == size:
        return draws
    plain = np.broadcast_to(
        NormalMixture.GAUSSIAN_SHAPE[:, None, None], (size - len(own), *mean.shape)
    )
    return draws._replace(outputs=Outputs(mean, variance, np.concatenate([own, plain])))


def noise_variances(assumption: Assumption, outputs: Outputs) -> np.ndarray:
    """Each draw's, on the networks' scale and apart from any atoms."""
    noise = NOISES[assumption.noise]
    if not noise.shape_size or outputs.shape is None:
        return outputs.variance
    shape = outputs.shape[-noise.shape_size :]
    return noise.distribution(outputs.mean, outputs.variance, shape).variance()


def _shared(held: np.ndarray, sources: list[tuple[np.ndarray, np.ndarray]]) -> SharedEffects:
    loadings = np.stack([loading for loading, _ in sources])
    labels = np.stack([labels for _, labels in sources]).astype(float)
    return SharedEffects(held, loadings, np.broadcast_to(labels[:, None], loadings.shape))

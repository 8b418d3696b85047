"""Take in later rows with no refit. The networks stay as they are."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tercet.ensemble.fingerprints import row_hashes
from tercet.errors import TercetError
from tercet.files.names import list_names, quote
from tercet.rows import NEW_GROUP, Rows, joined_rows
from tercet.tabular.model.assumption import NOISES
from tercet.tabular.model.chronology import Chronology
from tercet.tabular.model.ensemble import Ensemble
from tercet.tabular.model.fitted import Fitted
from tercet.tabular.model.reading import group_labels, series_cells
from tercet.tabular.model.readings import BLOCK_ROWS, on_networks_scale, readings
from tercet.terms.groups import LearntGroups
from tercet.terms.time.noise import typical
from tercet.terms.time.term import TimeTerm

# A refit is due when errors have this multiple of the variance that they had at the fit, when this
# share of the rows is unlike training's, or when the groups have grown by this share.
_GROWN_VARIANCE, _UNFAMILIAR_SHARE, _NEW_GROUPS_SHARE = 3.0, 0.25, 0.25
_FEWEST_UNFAMILIAR = 5
_LONGEST_GAP = 2  # horizons that were checked, which is about the length of the history


@dataclass(frozen=True, repr=False)
class Update:
    """What an update did. With several targets, a row counts if any of them used it.

    Attributes:
        rows, skipped: How many rows were taken in, and how many were not.
        reasons: Why a refit is due, if it is.
        new_series: The labels of the series that the model had not seen.
    """

    rows: int
    skipped: int
    reasons: list[str]
    new_series: list[str]

    @property
    def is_refit_due(self) -> bool:
        return bool(self.reasons)

    def __repr__(self) -> str:
        sentences = [f"The model took in {self.rows:,} row{'s' * (self.rows != 1)}."]
        if self.skipped:
            sentences.append(
                f"It passed over {self.skipped:,}, as it does any that has no outcome, that it has "
                "seen, that is not later than the last of its series, or, where there are no "
                "dates, that is from a group in the fit."
            )
        if self.new_series:
            sentences.append(
                f"It had not seen the series {list_names(self.new_series)}. If that is a "
                "misspelling, correct it and update the earlier model again."
            )
        due = [f"A refit is due: {reason}." for reason in self.reasons]
        return "\n".join(sentences + (due or ["No refit is due yet."]))


def updated(fitted: Fitted, given: Rows) -> tuple[Fitted, Update]:
    """From rows whose inputs are still a table."""
    if fitted.groups is None and not any(each.time for each in fitted.ensembles):
        raise TercetError(
            "update moves a model's level over time, or learns new groups, and this model has "
            "neither a column of time nor groups (a file of format 2 has no time); fit it again"
        )
    encoded = joined_rows(list(fitted.blocks(given.inputs)))
    rows = replace(encoded, y=given.y, side=given.side, y_sd=given.y_sd, names=given.names)
    rows = replace(rows, weight=given.weight, label=given.label)
    _require_places(fitted, rows)
    ensembles, is_used, is_unfamiliar = [], *np.zeros((2, len(rows)), bool)
    for target, ensemble in enumerate(fitted.ensembles):
        own = rows.of_target(target)
        own = own.take(
            np.flatnonzero(np.isfinite(own.y) & (own.weight > 0) & _is_new(ensemble, own))
        )
        is_used[own.position] = True
        if ensemble.time is not None:
            _require_near(ensemble.time, own)
        for start in range(0, len(own), BLOCK_ROWS):
            some = own.take(slice(start, start + BLOCK_ROWS))
            is_far_ahead = ensemble.time is not None and ensemble.time.is_unchecked(some)
            is_unfamiliar[some.position] |= ensemble.predict(some).extrapolating > is_far_ahead
        ensembles.append(after(ensemble, own))
    chronology, new_series = _with_new_series(fitted, given, rows.series, is_used)
    fitted = replace(fitted, ensembles=ensembles, chronology=chronology)
    reasons = list(dict.fromkeys(_reasons(fitted, is_unfamiliar[is_used])))
    return fitted, Update(int(is_used.sum()), int(np.sum(~is_used)), reasons, new_series)


def _with_new_series(
    fitted: Fitted, given: Rows, keys: np.ndarray, is_used: np.ndarray
) -> tuple[Chronology | None, list[str]]:
    """The chronology with the series that these rows bring, and those series' names."""
    before, term = fitted.chronology, fitted.ensembles[0].time
    if not (before and before.series and term):
        return before, []
    is_first = is_used & (term.numbers(keys) == 0)
    cells = series_cells(given.inputs, fitted.encoder, fitted.groups, before.series)
    is_blank = np.all([group_labels(each) == "" for _, each in cells.items()], axis=0)
    if (lacks := is_first & is_blank).any():
        raise TercetError(
            f"update needs each row's series, in {list_names(before.series)}, and row "
            f"{given.label[lacks.argmax()]} has none"
        )
    chronology = before.with_labels(cells[is_first], keys[is_first])
    return chronology, [", ".join(each) for each in chronology.labels[len(before.labels) :]]


def after(ensemble: Ensemble, rows: Rows) -> Ensemble:
    """A copy that has seen these encoded rows of its target. All must be new to it."""
    if not len(rows):
        return ensemble
    if (term := ensemble.time) is None:
        return _with_groups_of(ensemble, rows)
    found = readings(ensemble, rows, rows)
    return replace(ensemble, time=term.after(found)) if len(found.time) else ensemble


def _with_groups_of(ensemble: Ensemble, rows: Rows) -> Ensemble:
    learnt = ensemble.learnt_groups
    for start in range(0, len(rows), BLOCK_ROWS):
        some = rows.take(slice(start, start + BLOCK_ROWS))
        unlearnt = replace(ensemble, learnt_groups=None)
        outputs, effects, *_ = unlearnt.of_networks(unlearnt.draws(some), some, joint=True)
        assert effects is not None
        loadings = effects.loadings[1:]  # the first source is the extrapolation's
        effect = ensemble.extrapolation.group_multiples[:, None] * np.linalg.norm(loadings, axis=0)
        centre, noise = typical(NOISES[ensemble.assumption.noise], outputs)
        value, known = on_networks_scale(ensemble, some)
        residual = np.where(np.isfinite(known), value - (centre - effect), 0)
        learnt = (learnt or LearntGroups.of_none(*loadings.shape[:2])).after(
            some.group_key, loadings, residual, noise + known, _hashes(some)
        )
    return replace(ensemble, learnt_groups=learnt)


def _hashes(rows: Rows) -> np.ndarray:
    """Too short to find a row from, and long enough that two rows seldom share one."""
    keyed = np.column_stack([rows.inputs, rows.group_key % 2**24])
    return (row_hashes(keyed, rows.y) >> 32).astype(np.uint32)


def _is_new(ensemble: Ensemble, rows: Rows) -> np.ndarray:
    if ensemble.time is not None:
        return ensemble.time.is_new(rows)
    if not any(getattr(member, "effects", None) is not None for member in ensemble.members):
        return np.zeros(len(rows), bool)
    seen = np.zeros(0) if ensemble.learnt_groups is None else ensemble.learnt_groups.seen
    return (rows.group == NEW_GROUP) & ~np.isin(_hashes(rows), seen)


def _require_places(fitted: Fitted, rows: Rows) -> None:
    has_outcome = np.isfinite(rows.y).any(axis=1)
    if fitted.groups is not None and (lacks := has_outcome & (rows.group_key < 0)).any():
        raise TercetError(
            f"update needs each row's group, in column {quote(fitted.groups.column)}, and row "
            f"{rows.label[lacks.argmax()]} has none"
        )
    if fitted.time_name is not None and (lacks := has_outcome & np.isnan(rows.time)).any():
        raise TercetError(
            f"update needs each row's time, in column {quote(fitted.time_name)}, and row "
            f"{rows.label[lacks.argmax()]} has none"
        )


def _require_near(term: TimeTerm, rows: Rows) -> None:
    """After a slip in a year, the model would pass over every true date as an old one."""
    steps = term.steps(rows.time)
    dates = np.unique(np.r_[term.steps_seen, steps[steps > term.steps_seen]])
    if (is_far := np.diff(dates) > _LONGEST_GAP * max(term.horizon, 1)).any():
        raise TercetError(
            f"row {rows.label[np.argmax(steps == dates[1:][is_far][0])]} comes "
            f"{np.diff(dates)[is_far][0]:,.0f} periods after the one before it, which is too far "
            "to follow; correct its date, or fit the model again"
        )


def _reasons(fitted: Fitted, is_unfamiliar: np.ndarray) -> Iterator[str]:
    if is_unfamiliar.sum() >= max(_FEWEST_UNFAMILIAR, _UNFAMILIAR_SHARE * len(is_unfamiliar)):
        yield f"{is_unfamiliar.mean():.0%} of these rows are unlike those of the fit"
    for ensemble in fitted.ensembles:
        term, learnt = ensemble.time, ensemble.learnt_groups
        if term and term.steps_seen > term.horizon:
            yield "more time has passed since the fit than its forecasts were tested over"
        if term and term.scale > _GROWN_VARIANCE * term.fitted_scale:
            yield "recent errors are much larger than they were at the fit"
        trained = len(fitted.groups.labels) if fitted.groups else np.inf
        new: float = len(learnt.keys) if learnt else 0
        if term:
            trained, new = term.fitted_series, len(term.keys) - 1 - term.fitted_series
        if new >= max(_FEWEST_UNFAMILIAR, _NEW_GROUPS_SHARE * trained):
            yield f"{new:,.0f} groups are new since the fit"

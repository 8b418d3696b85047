"""A campaign as it stands: what may be tried, what has been, and the model of the results."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tercet.decisions.experiments.axes import constrained_numbers
from tercet.decisions.experiments.constraints import (
    all_hold,
    columns_in,
    read_constraints,
    unsatisfiable,
)
from tercet.decisions.experiments.coordinates import Coordinates, holds_numbers
from tercet.decisions.experiments.failures import Successes
from tercet.decisions.experiments.forecast import Forecaster, read_limits
from tercet.decisions.experiments.gains import Aim
from tercet.decisions.experiments.goals import named_targets, read_goal
from tercet.decisions.experiments.ranges import Ranges
from tercet.decisions.experiments.trials import (
    Trials,
    as_frame,
    columns_with_failures,
    read_table,
)
from tercet.ensemble.fingerprints import row_hashes
from tercet.ensemble.protocol import Model, Outline, require_model
from tercet.errors import TercetError, require_count
from tercet.files.names import loosen
from tercet.files.numbers import read_numbers
from tercet.tabular.encoding.encoder import KEEP
from tercet.tabular.model.regularities import Regularities

MAX_EXPERIMENTS = 400
"""In a batch, and under way: a plate of 384 wells fits."""

_FEWEST_RESULTS = 5  # for a model; there must also be more than there are settings that vary
_TABLE_TOLERANCE = 1e-6  # of a constraint, on candidates that may have passed through float32
_STALE = (
    "The table of trials has results that the model was not fitted on, and so does not use. Fit it "
    "again, or give no model."
)


@dataclass(frozen=True, kw_only=True)
class Question:
    """The arguments that `suggest` and `trade_off` share."""

    candidates: Any
    goal: Any = None
    target: Any = None
    require: Any = None
    trials: Any = None
    pending: Any = None
    constraints: Any = None
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class Campaign:
    """
    Attributes:
        table: The candidates that meet the constraints, or a sample of `ranges`.
        places: Where those rows are in the table that was given.
        settings: The columns that tell one trial from another.
        under_way: The sheet's rows with no result yet, and the pending ones.
        successes: None unless some trial has failed.
        forecaster, aims: None and empty where there is no model. To learn, there are no aims.
        notes: Sentences on what was found and assumed.
    """

    table: pd.DataFrame
    places: np.ndarray
    ranges: Ranges | None
    settings: list[str]
    trials: Trials
    under_way: list[pd.DataFrame]
    successes: Successes | None
    forecaster: Forecaster | None
    aims: list[Aim]
    notes: list[str]

    @property
    def may_repeat(self) -> bool:
        """Whether lists may hold finished trials that no sheet names."""
        has_lists = self.ranges is not None and self.ranges.is_listed
        return has_lists and self.forecaster is not None and not self.trials.is_done.any()

    def warned(self) -> Self:
        """For a function that shows no notes: warn its caller of the one that needs action."""
        if _STALE in self.notes:
            warnings.warn(_STALE, stacklevel=3)
        return self

    def past(self) -> np.ndarray | None:
        """`(goals, draws, rows)`: the results so far that meet the requirements, without noise.

        With no sheet they are the model's own record, as one draw; None if it has none.
        """
        forecaster = self.forecaster
        assert forecaster is not None
        asked = [*forecaster.targets, *forecaster.limits]
        if len(done := self.trials.settings[self.trials.is_done]):
            results = Forecaster(forecaster.model, asked, {})(done).means
        elif (recorded := forecaster.outline.past_results) is not None:
            results = recorded.T[asked, None]
        else:
            return None
        goals, (low, high) = len(self.aims), np.reshape([*forecaster.limits.values()], (-1, 2)).T
        limited = results[goals:].mean(axis=1).T
        return results[:goals, :, ((low <= limited) & (limited <= high)).all(axis=1)]


def read_campaign(model: Model | None, question: Question) -> Campaign:
    """With no model, one is fitted to the sheet if that has enough results."""
    require_count("seed", question.seed, least=0)
    sheet = pd.DataFrame() if question.trials is None else as_frame(question.trials, "trials")
    notes: list[str] = []
    outline, forecaster, aims = None, None, list[Aim]()
    is_fitted_here = model is None
    if model is None:
        settings, targets = _columns_without_a_model(question, sheet)
        trials = Trials.read(sheet, settings, targets or columns_with_failures(sheet))
        if targets:
            model = _fit_if_ready(trials, question, notes)
    if model is not None:
        outline = _outline_of(model)
        limits = read_limits(outline, question.require)
        goals, aims = read_goal(outline, question.goal, question.target, limits)
        forecaster, settings = Forecaster(model, goals, limits), _columns_in_use(outline, sheet)
        trials = Trials.read(sheet, settings, [outline.targets[at] for at in {*goals, *limits}])
        if not is_fitted_here and _has_new_results(model, sheet, trials):
            notes.append(_STALE)

    table, places, ranges = _candidates(question, outline, trials)
    settings = [name for name in settings if loosen(name) in set(map(loosen, map(str, table)))]
    successes = None
    if trials.has_failed.any():
        tried = trials.settings[trials.has_outcome]
        coordinates = Coordinates(settings, table, tried)
        successes = Successes(coordinates, tried, trials.has_failed[trials.has_outcome])
    if len(trials.settings) and trials.results.size:
        notes.insert(0, trials.sentence())
    return Campaign(
        table=table,
        places=places,
        ranges=ranges,
        settings=settings,
        trials=trials,
        under_way=_under_way(outline, trials, question.pending),
        successes=successes,
        forecaster=forecaster and replace(forecaster, successes=successes),
        aims=aims,
        notes=notes + (ranges.notes if ranges else []),
    )


def _outline_of(model: Model) -> Outline:
    require_model(model)
    if (outline := model.outline()).inputs is None:
        raise TercetError(
            "suggest chooses settings for the columns of one table, and this model's inputs are "
            "images, sequences or several arrays. Rank your candidates by the epistemic variance "
            "of model.predict_distribution(candidates).moment_matched() instead"
        )
    return outline


def _columns_in_use(outline: Outline, sheet: pd.DataFrame) -> list[str]:
    if outline.encoder is None:
        return list(outline.inputs or [])
    groups, present = outline.groups, set(map(loosen, map(str, sheet)))
    labels = [groups.column] if groups and loosen(groups.column) in present else []
    return [column.name for column in outline.encoder.columns] + labels


def _columns_without_a_model(
    question: Question, sheet: pd.DataFrame
) -> tuple[list[str], list[str]]:
    """The settings, and the targets that the question names."""
    targets = named_targets(question.goal, question.target)
    if len(sheet) and question.goal is not None and not targets:
        raise TercetError("with no model, name the goal's target among the trials' columns")
    if targets and isinstance(question.require, Mapping):
        required = map(str, question.require)
        targets += [name for name in required if loosen(name) not in set(map(loosen, targets))]
    if isinstance(question.candidates, Mapping):
        settings = list(map(str, question.candidates))
    else:
        table = as_frame(question.candidates, "with no model, candidates")
        shared = set(map(loosen, map(str, sheet if len(sheet) else table)))
        shared -= set(map(loosen, targets))
        settings = [str(name) for name in table if loosen(str(name)) in shared]
    if not settings:
        raise TercetError("the candidates name no setting, or none that the trials have")
    return settings, targets


def _fit_if_ready(trials: Trials, question: Question, notes: list[str]) -> Model | None:
    """Every target and every range must have varied among the finished trials."""
    from tercet.tabular.regressor import StagedRegressor

    done, given = trials.settings[trials.is_done], question.candidates
    choices = given.items() if isinstance(given, Mapping) else ()
    ranged = [str(name) for name, each in choices if isinstance(each, tuple) and len({*each}) > 1]
    varies = done.nunique() > 1
    needed = max(_FEWEST_RESULTS, int(varies.sum()) + 1)
    is_ready = len(done) >= needed and varies[ranged].all()
    if not is_ready or not np.ptp(trials.results[trials.is_done], axis=0).all():
        notes.append(
            f"These trials fill the space. A model takes over from {needed} results, once they and "
            "every range have varied."
        )
        return None
    has_result = ~np.isnan(trials.results).all(axis=1)
    X = trials.settings[has_result]
    X.attrs[KEEP] = list(X.columns)  # the user has named each as a setting
    notes.append(f"Fitted a quick model to {len(X):,} trials.")
    model = StagedRegressor("quick", random_state=question.seed, verbose=False)
    return model.fit(X, trials.cells[has_result])


def _has_new_results(model: Model, sheet: pd.DataFrame, trials: Trials) -> bool:
    """A row whose bit is clear in the fit's fingerprints was certainly not among its rows."""
    fitted = getattr(model, "fitted_", None)
    if fitted is None or fitted.fingerprints is None or not trials.is_done.any():
        return False
    if not set(map(loosen, fitted.targets)) <= set(map(loosen, map(str, sheet))):
        return False
    whole = Trials.read(sheet, list(trials.settings), fitted.targets)
    is_done = whole.is_done
    # A fit moves a limit such as <5 a little, and would not know it again.
    if not is_done.any() or not all(holds_numbers(own[is_done]) for _, own in whole.cells.items()):
        return False
    values = np.vstack([block.inputs for block in fitted.blocks(whole.settings[is_done])])
    bits = np.unpackbits(fitted.fingerprints.bits)
    return not bits[row_hashes(values, whole.results[is_done]) % np.uint64(len(bits))].all()


def _candidates(
    question: Question, outline: Outline | None, trials: Trials
) -> tuple[pd.DataFrame, np.ndarray, Ranges | None]:
    if isinstance(given := question.candidates, Mapping):
        seen = outline.regularities if outline else None
        if seen is None and (outline or len(trials.settings)):
            columns = trials.settings.items() if len(trials.settings) else ()
            seen = Regularities.of(
                {str(n): read_numbers(c) for n, c in columns if holds_numbers(c)}
            )
        ranges = Ranges(given, outline, seen, question.constraints, question.seed)
        return ranges.rows(ranges.points), np.arange(len(ranges.points)), ranges
    table = read_table(outline, given, "candidates")
    constraints = read_constraints(question.constraints, list(map(str, table.columns)))
    if not constraints:
        return table, np.arange(len(table)), None
    numbers = np.zeros(table.shape)
    for at in columns_in(constraints):
        numbers[:, at] = constrained_numbers(table.iloc[:, at])
    if not (is_met := all_hold(constraints, numbers, _TABLE_TOLERANCE)).any():
        raise unsatisfiable(
            constraints, lambda some: all_hold(some, numbers, _TABLE_TOLERANCE).any(), "candidate"
        )
    return table[is_met], np.flatnonzero(is_met), None


def _under_way(outline: Outline | None, trials: Trials, pending: Any) -> list[pd.DataFrame]:
    given = {"trials": trials.settings[trials.is_under_way], "pending": pending}
    given = {name: table for name, table in given.items() if table is not None and len(table)}
    if outline and sum(map(len, given.values())) > MAX_EXPERIMENTS:
        raise TercetError(f"at most {MAX_EXPERIMENTS} experiments can be under way, or pending")
    return [read_table(outline, table, name) for name, table in given.items()]

"""`decide`: the action of greatest expected utility, and how sure that choice is."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tercet.decisions.parts import as_predictive, blocks
from tercet.decisions.quadrature import Quadrature
from tercet.decisions.search import Between, search
from tercet.decisions.sums import Sums
from tercet.decisions.utility import Utility
from tercet.errors import TercetError, require_positive
from tercet.predictive import Predictive

_ROUNDING = 1e-13  # expected utilities closer than this, relative to the utility's size, are tied


@dataclass(frozen=True, eq=False, repr=False)
class Decision:
    """The result of `decide`. `shape` is the predictive's, and A counts the listed actions.

    Attributes:
        actions: the listed actions, or the range.
        best: the action to take, `shape`.
        expected_utility: of every listed action, `(*shape, A)`; over a range, of `best`, `shape`.
        value_of_information: what knowing the true draw before acting would add to the expected
            utility, `shape`. No further data can be worth more.
        probability_optimal: the share of draws in which each action is best, `(*shape, A)`.
            None over a range.
        policy: the mixed choice, proportional to preference * exp(expected utility / strength),
            `(*shape, A)`. None without a preference, and over a range.
    """

    actions: list[Any] | Between
    best: np.ndarray
    expected_utility: np.ndarray
    value_of_information: np.ndarray
    probability_optimal: np.ndarray | None = None
    policy: np.ndarray | None = None

    @property
    def table(self) -> pd.DataFrame:
        """A line per row: the best action, then the other attributes."""
        columns = {"best": self.best, "value_of_information": self.value_of_information}
        if isinstance(self.actions, Between):
            columns["expected_utility"] = self.expected_utility
        else:
            for name in ("expected_utility", "probability_optimal", "policy"):
                if (values := getattr(self, name)) is not None:
                    columns |= {f"{name}[{a}]": values[..., i] for i, a in enumerate(self.actions)}
        return pd.DataFrame({name: np.ravel(column) for name, column in columns.items()})

    def __repr__(self) -> str:
        return repr(self.table)


def decide(
    dist: Predictive | Mapping[Any, Predictive],
    actions: Iterable[Any] | Between,
    utility: Utility,
    *,
    preference: Any = None,
    strength: float = 1.0,
) -> Decision:
    """Choose, for each row, the action a that maximises mean over draws of E[U(a, y) | draw].

    Args:
        dist: the outcome's predictive or, where the action changes the outcome, a mapping from
            each action to its predictive. Their draws are paired in order.
        actions: a list of anything, or a continuous range `Between(low, high)`.
        utility: `utility(action, y)`, for one action and a flat array of possible outcomes.
            Kinks and steps are fine. A constant is a sure payoff.
        preference: a weight per listed action, as a list or a mapping, or a function of the
            action. The choice then maximises expected utility + strength * log(weight), and a
            weight of zero forbids the action.
        strength: how much utility a preference ratio of e is worth.

    >>> from tercet.predictive import Gaussian
    >>> rain = Gaussian([0.0, 6.0], 2.0)
    >>> decide(rain, ["walk", "taxi"], lambda a, mm: -3.0 if a == "taxi" else -5.0 * (mm > 4)).best
    array(['walk', 'taxi'], dtype=object)
    """
    require_positive("strength", strength)
    if not callable(utility):
        raise TercetError(f"utility must be a function of (action, y); got {utility!r}")
    if isinstance(actions, Between):
        return _over_range(as_predictive(dist), actions, utility, preference, strength)
    if isinstance(actions, str) or not isinstance(actions, Iterable) or not (listed := [*actions]):
        raise TercetError(f"actions must be a list of some, or Between(low, high); got {actions!r}")

    logs = _log_preferences(preference, listed)
    allowed, groups = np.isfinite(logs), _outcomes(dist, listed)
    shape = groups[0][0].shape
    expected, optimal = np.empty((2, math.prod(shape), len(listed)))
    informed, chosen = np.empty(len(expected)), np.empty(len(expected), dtype=int)
    each_row = zip(*(_utilities_by_draw(*group, utility) for group in groups), strict=True)
    for row, results in enumerate(each_row):
        by_draw = [values for values, _ in results]
        tie = _ROUNDING * np.concatenate([size for _, size in results])
        expected[row] = np.concatenate([values.mean(axis=0) for values in by_draw])
        draws = np.arange(max(map(len, by_draw)))
        paired = np.where(allowed, np.hstack([u[draws % len(u)] for u in by_draw]), -np.inf)
        winners = _near_best(paired, tie)
        optimal[row] = (winners / winners.sum(axis=1, keepdims=True)).mean(axis=0)
        informed[row] = (paired.max(axis=1) - paired[:, paired.mean(axis=0).argmax()]).mean()
        chosen[row] = _near_best(expected[row] + strength * logs, tie).argmax()

    expected = expected.reshape(*shape, len(listed))
    numeric = all(isinstance(action, Real) for action in listed)
    choices = np.array(listed) if numeric else np.fromiter(listed, dtype=object)
    policy = None if preference is None else special.softmax(expected / strength + logs, axis=-1)
    best, informed = choices[chosen].reshape(shape), informed.reshape(shape)
    return Decision(listed, best, expected, informed, optimal.reshape(expected.shape), policy)


def _near_best(values: np.ndarray, tie: np.ndarray) -> np.ndarray:
    return values + tie >= (values - tie).max(axis=-1, keepdims=True)


def _outcomes(dist: Any, actions: list[Any]) -> list[tuple[Predictive, list[Any]]]:
    """Each predictive, with the actions whose outcome it describes."""
    if not isinstance(dist, Mapping):
        return [(as_predictive(dist), actions)]
    groups = [(as_predictive(_look_up("dist", dist, action)), [action]) for action in actions]
    if len(shapes := {outcome.shape for outcome, _ in groups}) > 1:
        raise TercetError(f"every action's predictive must have one shape; got {sorted(shapes)}")
    return groups


def _rule(parts: Predictive) -> Quadrature | Sums:
    return Sums(parts) if parts.step else Quadrature(parts)


def _utilities_by_draw(
    dist: Predictive, actions: list[Any], utility: Utility
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each row: E[U | draw], `(S, A)`, and the size E|U| that sets its rounding, `(A,)`."""
    waiting, due = {}, 0
    for rows, parts in blocks(dist, len(actions)):
        rule = _rule(parts)
        for place, utilities in enumerate(rule.utilities(utility, actions)):
            weights = rule.weights(place)
            waiting[rows[place]] = weights @ utilities, weights.mean(axis=0) @ abs(utilities)
            while due in waiting:  # targets of different kinds come out of order
                yield waiting.pop(due)
                due += 1


def _over_range(
    dist: Predictive, span: Between, utility: Utility, preference: Any, strength: float
) -> Decision:
    if not (preference is None or callable(preference)):
        raise TercetError(f"over a range, preference must be a function; got {preference!r}")

    def bonus(action: float) -> float:
        return 0.0 if preference is None else strength * _log_weight(action, preference(action))

    found = np.empty((3, math.prod(dist.shape)))
    for rows, parts in blocks(dist):
        for place, row in enumerate(rows):
            found[:, row] = search(_rule(parts[:, place : place + 1]), span, utility, bonus)
    best, expected, informed = found.reshape(3, *dist.shape)
    return Decision(span, best, expected, informed)


def _log_preferences(preference: Any, actions: list[Any]) -> np.ndarray:
    if preference is None:
        return np.zeros(len(actions))
    if callable(preference):
        weights = [preference(action) for action in actions]
    elif isinstance(preference, Mapping | pd.Series):
        weights = [_look_up("preference", preference, action) for action in actions]
    elif np.shape(preference) == (len(actions),):
        weights = np.asarray(preference).tolist()
    else:
        raise TercetError(
            f"preference needs {len(actions)} weights, one per action: {preference!r}"
        )
    logs = np.array([_log_weight(*pair) for pair in zip(actions, weights, strict=True)])
    if np.isneginf(logs).all():
        raise TercetError("preference is zero for every action; one at least must be allowed")
    return logs


def _log_weight(action: Any, weight: Any) -> float:
    value = np.asarray(weight)
    if value.shape or value.dtype.kind not in "biuf" or not 0 <= value < np.inf:
        raise TercetError(f"preference must be finite and >= 0; action {action!r} has {weight!r}")
    return math.log(value) if value else -math.inf


def _look_up(name: str, mapping: Any, action: Any) -> Any:
    if action not in mapping:
        raise TercetError(f"{name} has no entry for action {action!r}; it has {[*mapping.keys()]}")
    return mapping[action]

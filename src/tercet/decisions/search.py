"""The best action in a continuous range."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.optimize import minimize_scalar

from tercet.decisions.quadrature import Quadrature
from tercet.decisions.sums import Sums
from tercet.decisions.utility import Utility
from tercet.errors import TercetError

_GRID, _ZOOMS = 33, 8


@dataclass(frozen=True)
class Between:
    """Every action from `low` to `high`, both included."""

    low: float
    high: float

    def __post_init__(self) -> None:
        numbers = isinstance(self.low, Real) and isinstance(self.high, Real)
        if not (numbers and -math.inf < self.low < self.high < math.inf):
            raise TercetError(f"Between needs finite numbers with low < high; got {self!r}")


def search(
    rule: Quadrature | Sums, span: Between, utility: Utility, bonus: Callable[[float], float]
) -> tuple[float, float, float]:
    """One row's best action, its expected utility, and the value of information.

    Args:
        rule: for the draws of that row alone.
        bonus: what preference adds to an action's expected utility; -inf forbids the action.
    """
    weights = rule.weights(0)
    tried: dict[float, np.ndarray] = {}

    def attempt(actions: list[float]) -> None:
        [utilities] = rule.utilities(utility, actions)
        tried.update(zip(actions, (weights @ utilities).T, strict=True))

    def allowed(actions: np.ndarray) -> np.ndarray:
        return actions[(span.low <= actions) & (actions <= span.high)]

    def standings() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        actions = sorted(tried)
        by_draw, bonuses = np.array([tried[a] for a in actions]), np.array([*map(bonus, actions)])
        if np.isneginf(bonuses).all():
            raise TercetError(f"preference is zero for every action tried in {span}")
        by_draw[np.isneginf(bonuses)] = -np.inf
        return np.array(actions), by_draw, by_draw.mean(axis=1) + bonuses

    def around(actions: np.ndarray, winners: np.ndarray) -> tuple[float, float]:
        return actions[max(winners.min() - 1, 0)], actions[min(winners.max() + 1, len(actions) - 1)]

    # An action is often a level of the outcome, so look where the outcome lies as well: a wide
    # range alone could step over the only region in which anything happens.
    likely = allowed(rule.likely_values(0, _GRID))
    attempt(np.union1d(np.linspace(span.low, span.high, _GRID), likely).tolist())

    # The value of information needs every draw's own best action: close in on all of them.
    covered = math.inf
    for _ in range(_ZOOMS if len(weights) > 1 else 0):
        actions, by_draw, _ = standings()
        low, high = around(actions, by_draw.argmax(axis=0))
        if high - low > covered / 2:
            break
        attempt(np.linspace(low, high, _GRID + 1)[1:-1].tolist())
        covered = high - low

    actions, _, scores = standings()
    low, high = around(actions, scores.argmax(axis=0, keepdims=True))
    worst = scores[np.isfinite(scores)].min()

    def loss(fraction: float) -> float:
        attempt([action := float(low + fraction * (high - low))])
        return -max(tried[action].mean() + bonus(action), worst)

    minimize_scalar(loss, bounds=(0, 1), method="bounded", options={"xatol": 1e-4})
    # An atom puts a corner in the expected utility, which a search only comes near.
    actions, _, scores = standings()
    if len(corners := allowed(rule.atoms_near(actions[scores.argmax()]))):
        attempt(corners.tolist())
    actions, by_draw, scores = standings()
    best, expected = scores.argmax(), by_draw.mean(axis=1)
    informed = (by_draw.max(axis=0) - by_draw[expected.argmax()]).mean()
    return actions[best], expected[best], informed

"""What a campaign is after, as the user says it."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from tercet.decisions.experiments.forecast import Limits, find_target
from tercet.decisions.experiments.gains import Aim
from tercet.ensemble.protocol import Outline
from tercet.errors import TercetError
from tercet.files.names import list_names, quote

MAX_GOALS = 6  # with more, nearly every result is on the front


def named_targets(goal: Any, target: Any) -> list[str]:
    """Those that the goal names, once it is checked."""
    if not isinstance(goal, Mapping):
        if not (goal is None or _is_aim(goal) or (isinstance(goal, str) and goal == "learn")):
            raise TercetError(
                "goal must be 'max', 'min', 'learn', a number to hit, or like {'strength': 'max', "
                f"'cost': 'min'}}; got {goal!r}"
            )
        return [] if target is None else [str(target)]
    if target is not None:
        raise TercetError("give no target beside a goal that names its own")
    if not 1 <= len(goal) <= MAX_GOALS:
        raise TercetError(f"there may be 1 to {MAX_GOALS} goals; got {len(goal):,}")
    for name, aim in goal.items():
        if not _is_aim(aim):
            raise TercetError(
                f"the goal for {quote(name)} must be 'max', 'min' or a number to hit; got {aim!r}"
            )
    return list(map(str, goal))


def read_goal(
    outline: Outline, goal: Any, target: Any, limits: Limits
) -> tuple[list[int], list[Aim]]:
    """The targets' places in the model, and the aim for each. To learn, there are no aims."""
    named = [find_target(outline, name) for name in named_targets(goal, target)]
    if isinstance(goal, Mapping):
        if len(set(named)) < len(named):
            raise TercetError(f"a target has two goals, among {list_names(list(goal))}")
        return named, list(goal.values())
    targets = named or list(range(len(outline.targets)))
    if goal == "learn":
        return targets, []
    if len(targets) > 1:
        targets = [index for index in targets if index not in limits]
    if len(targets) != 1:
        raise TercetError(f"name the goal's target: one of {list_names(outline.targets)}")
    return targets, ["max" if goal is None else goal]


def _is_aim(aim: Any) -> bool:
    if isinstance(aim, str):
        return aim in ("max", "min")
    return isinstance(aim, Real) and not isinstance(aim, bool) and math.isfinite(aim)

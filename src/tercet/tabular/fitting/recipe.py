"""Which members a table gets, and how long each runs. Only the table's size decides.

The numbers were set on the tables of `benchmarks/tables.py` and the problems of `known_truth.py`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tercet.inference.bayes_by_backprop import BayesByBackprop
from tercet.inference.dropout import MCDropout
from tercet.inference.laplace import Laplace
from tercet.inference.mclmc import MCLMC
from tercet.inference.problem import InferenceMethod
from tercet.inference.psgld import PreconditionedSGLD
from tercet.inference.sghmc import SGHMC
from tercet.tabular.fitting.plans import (
    EPOCH_STEPS,
    FULL_BATCH_EPOCH_STEPS,
    LINE,
    WARM_EPOCH_STEPS,
    MemberPlan,
    Recipe,
    Schedule,
)
from tercet.tabular.fitting.priors import (
    GROUPED_TABLE_KINDS,
    LARGE_TABLE_KINDS,
    PRIORS,
    SMALL_TABLE_KINDS,
)
from tercet.tabular.settings import Settings
from tercet.terms.network.architecture import Architecture, NetworkPrior

SMALL_ROWS = 3000
"""Up to here a table is small: every step sees all of it, and its members end on all the rows."""

_PROCESS_ROWS, _PROCESS_COLUMNS = 400, 64  # past these it costs more than it adds
# On so few rows a process seldom loses, so a quick fit tries only two kinds of network beside it.
_LEAN_ROWS, _LEAN_KINDS = 64, 2
_TINY_ROWS = 256  # too few for a third layer, or for periodic features
_LONG_ROWS = 20_000  # enough to fill three wide layers
_FEW_COLUMNS = 16  # rows lie close enough in so few for wider layers to find more detail
_SMALL_PERIODIC_FEATURES, _LARGE_PERIODIC_FEATURES = 32, 64  # each widens the first layer
_SMALL_STEPS, _SMALL_MCLMC_STEPS, _SMALL_WARM_STEPS = 4000, 3250, 600
# A chain needs so many steps to rank its kind, and so many more for its trial and its final.
_PILOT_STEPS, _FEWEST_LATER_STEPS = 750, 1500
_BRIEF_STEPS = 750  # enough to settle to new rows or a new kind of noise, and to leave its draws
_GROUPED_STEPS = 10_000  # groups' effects and the scale of their population mix slowly
# A group with as many effects as rows is fitted exactly, and the noise then collapses.
_ROWS_PER_EFFECT, _MOST_EFFECTS = 3, 3
# A large table's error falls as the root of its rows, and its steps grow to match. A long one needs
# more than that, so that each row is seen 64 times. Both hold within these limits.
_STEPS_PER_ROOT_ROW, _STEPS_PER_ROW = 50, 0.25
_FEWEST_LARGE_STEPS, _MOST_LARGE_STEPS = 7000, 25_000
_LARGE_WARM_SHARE = 0.25
# Full-batch steps on a large table: as many rows in all as this, so that the time stays bounded.
_FULL_BATCH_ROW_VISITS, _FEWEST_FULL_BATCH_STEPS = 2e7, 2000
_MOST_ENERGY_ERROR, _WIDTH_OF_UNIT_ERROR, _SCARCE_ROWS_PER_COLUMN = 0.04, 18, 8
# Of groups or dates. Their members are thrown away, so each runs for a fraction of the steps.
_CHECK_FOLDS, _LARGE_CHECK_FOLDS, _FEWEST_CHECK_STEPS, _CHECKS_IN_A_RUN = 4, 2, 1250, 5
_DROPOUT_RATE = 0.1
# The folds hold out so many rows in all, each within these shares of a small table. A larger fold
# makes the fit's own scores harsher than its predictions, and a smaller one makes them less sure.
_JUDGED_ROWS, _LEAST_FOLD_SHARE, _MOST_FOLD_SHARE = 80, 1 / 7, 1 / 5
_FEW_ROWS = 128  # up to here there is one more fold
_MANY_ROWS = 600  # from here there is one fold less, and so fewer pilots, but a larger one
# A large table has one fold, of a twentieth of its rows within these limits.
_LARGE_FOLD_SHARE, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 1 / 20, 400, 5000
# A larger table's doubt is smaller, and its networks are costlier to run, so it keeps fewer draws.
_DRAWS_DIVISORS = {0: 1, SMALL_ROWS: 4, _LONG_ROWS: 8, 500_000: 12}  # above so many rows


@dataclass(frozen=True, kw_only=True)
class Effort:
    """
    Attributes:
        kinds: How many kinds of member get a pilot run.
        folds, runs: A small table's folds, and the chains in each that go on from the pilots.
        steps: A multiple of the standard length of a chain.
        legs: The most that a trial has, while its scores still rise.
        draws: What a small table keeps.
    """

    kinds: int
    folds: int
    runs: int
    steps: float
    legs: int
    draws: int


EFFORTS = {
    "quick": Effort(kinds=4, folds=1, runs=2, steps=1 / 3, legs=1, draws=128),
    "standard": Effort(kinds=6, folds=2, runs=3, steps=1, legs=4, draws=256),
    "thorough": Effort(kinds=7, folds=3, runs=5, steps=2.5, legs=4, draws=512),
}


def choose(
    rows: int,
    width: int,
    views: int,
    settings: Settings,
    continuous: int | None = None,
    groups: int = 0,
    varies_in_groups: bool = False,
    exact_kinds: Sequence[str] = (),
    curves: int = 0,
    is_dated: bool = False,
) -> Recipe:
    """The recipe for `rows` rows, seen through `views` views of `width` columns.

    The first `continuous` of those take many values; by default all. `exact_kinds` are those of a
    process and a line that suit the target.
    """
    small, effort = rows <= SMALL_ROWS, EFFORTS[settings.effort]
    method = settings.method
    if method == "auto":
        method = "mclmc" if small else "sghmc"
    steps, warm_steps = (effort.steps * each for each in _steps(rows, method, groups))
    kinds = (GROUPED_TABLE_KINDS if groups else SMALL_TABLE_KINDS) if small else LARGE_TABLE_KINDS
    most_effects = _MOST_EFFECTS if varies_in_groups else 1  # or there is no slope to learn
    effects = int(np.clip(rows // (_ROWS_PER_EFFECT * groups), 1, most_effects)) if groups else 0
    networks = [
        MemberPlan(
            kind=kind,
            view=min(view, views - 1),
            shape=replace(
                _architecture(PRIORS[kind], rows, width, continuous or width, method),
                groups=groups,
                effects=effects,
                curves=curves,
            ),
            batch_size=128 if small else 256,
            warm_epochs=math.ceil((_SMALL_WARM_STEPS if small else warm_steps) / WARM_EPOCH_STEPS),
            method=_method(method, rows, width),
            noise=settings.noise,
            draws=64 if small else 32,
        )
        for kind, view in kinds[: effort.kinds]
    ]
    draws = effort.draws // max(each for above, each in _DRAWS_DIVISORS.items() if rows > above)
    fits_process = rows <= _PROCESS_ROWS and width <= _PROCESS_COLUMNS
    exact = [
        replace(
            networks[0], kind=kind, view=0 if kind == LINE else views - 1, method=None, draws=draws
        )
        for kind in exact_kinds
        if settings.method == "auto" and not groups and (kind == LINE or fits_process)
    ]
    has_process = any(each.kind != LINE for each in exact)
    is_lean = has_process and settings.effort == "quick" and rows <= _LEAN_ROWS
    folds, runs = effort.folds + (rows <= _FEW_ROWS), effort.runs
    share = _fold_share(rows, effort.folds)
    if not small or groups or is_dated:  # one fold is enough to weigh by, and more kinds go on
        folds, runs, share = 1, max(2, round(runs * 2 / 3)) * effort.folds, _fold_share(rows, 1)
    elif rows >= _MANY_ROWS and folds > 1:
        folds, runs, share = folds - 1, runs + 1, _MOST_FOLD_SHARE
    return Recipe(
        networks=networks[:_LEAN_KINDS] if is_lean else networks,
        exact=exact,
        judges_of_a_scale=0 if is_lean else 2,
        schedule=_schedule(networks[0], steps, small, effort, bool(groups)),
        folds=folds,
        fold_share=share,
        runs_in_a_fold=runs,
        check_folds=_CHECK_FOLDS if small else _LARGE_CHECK_FOLDS,
        # One chain alone is too sure of itself, unless it has many rows.
        checks_in_a_fold=2 if small else 1,
        draws=1 if method == "none" else draws,
    )


def _fold_share(rows: int, folds: int) -> float:
    if rows <= SMALL_ROWS:
        return min(max(_JUDGED_ROWS / folds / rows, _LEAST_FOLD_SHARE), _MOST_FOLD_SHARE)
    return min(max(_LARGE_FOLD_SHARE * rows, _FEWEST_HELD_OUT), _MOST_HELD_OUT) / rows


def _schedule(
    plan: MemberPlan, steps: float, small: bool, effort: Effort, has_groups: bool
) -> Schedule:
    def in_epochs(steps: float) -> int:
        return math.ceil(steps / (FULL_BATCH_EPOCH_STEPS if plan.full_batch else EPOCH_STEPS))

    epochs = 0 if plan.method is None else 1 if plan.single_sweep else in_epochs(steps)
    check = min(epochs, max(in_epochs(_FEWEST_CHECK_STEPS), epochs // _CHECKS_IN_A_RUN))
    if not (small and plan.samples_noise):
        return Schedule(
            pilot=0, trial=epochs, most_legs=1, final=epochs if small else None, check=check
        )
    pilot = in_epochs(_PILOT_STEPS)
    later = max(epochs - pilot, in_epochs(_FEWEST_LATER_STEPS))
    fixed = Schedule(
        pilot=pilot, trial=later // 2, most_legs=1, final=later - later // 2, check=check
    )
    if has_groups:  # rows of known groups do not show whether their population has settled
        return fixed
    return replace(
        fixed, most_legs=effort.legs, brief=in_epochs(_BRIEF_STEPS * max(1, effort.steps))
    )


def _steps(rows: int, method: str, groups: int) -> tuple[float, float]:
    """Of the posterior stage and of the mean stage, at standard effort."""
    if rows <= SMALL_ROWS:
        usual = _SMALL_MCLMC_STEPS if method == "mclmc" else _SMALL_STEPS
        return _GROUPED_STEPS if groups else usual, _SMALL_WARM_STEPS
    wanted = max(_STEPS_PER_ROOT_ROW * rows**0.5, _STEPS_PER_ROW * rows, _FEWEST_LARGE_STEPS)
    steps = min(wanted, _MOST_LARGE_STEPS)
    full_batch = max(_FEWEST_FULL_BATCH_STEPS, _FULL_BATCH_ROW_VISITS / rows)
    return full_batch if method == "mclmc" else steps, _LARGE_WARM_SHARE * steps


def _architecture(
    prior: NetworkPrior, rows: int, width: int, continuous: int, method: str
) -> Architecture:
    waved = width if rows <= SMALL_ROWS else continuous
    many_waves = min(12, _LARGE_PERIODIC_FEATURES // waved)
    if rows <= _TINY_ROWS:
        widths, waves = [16, 16], 0
    elif rows <= SMALL_ROWS:
        widths, waves = [16, 16, 16], min(2, _SMALL_PERIODIC_FEATURES // waved)
    elif method in ("mclmc", "laplace"):  # their cost grows too fast with the weights
        widths, waves = [32, 32], 0
    elif rows < _LONG_ROWS and width > _FEW_COLUMNS:
        widths, waves = [32, 32], many_waves  # for every kind, so that all share their compiling
    elif prior.ripple:
        widths, waves = [96] * 3 if rows >= _LONG_ROWS else [64] * 2, many_waves
    else:
        widths, waves = [32, 32], 0
    return Architecture(
        inputs=width,
        widths=tuple(widths),
        waves=0 if method == "laplace" else waves,  # a tangent cannot follow a frequency
        waved=waved,
        dropout=_DROPOUT_RATE if method == "dropout" else 0.0,
    )


def _energy_error(rows: int, width: int) -> float:
    """MCLMC's error scatters the directions that the data pin down, and few columns pin down few.

    Where rows are scarce, that scatter keeps a chain from overfitting.
    """
    if rows < _SCARCE_ROWS_PER_COLUMN * width:
        return _MOST_ENERGY_ERROR
    return min((width / _WIDTH_OF_UNIT_ERROR) ** 5, _MOST_ENERGY_ERROR)


def _method(name: str, rows: int, width: int) -> InferenceMethod | None:
    match name:
        case "mclmc":
            return MCLMC(FULL_BATCH_EPOCH_STEPS, energy_error=_energy_error(rows, width))
        case "sghmc":  # longer steps than the default's, which predict better in a given time
            return SGHMC(heat=0.15, burn_in_heat=0.75, friction=0.02)
        case "psgld":  # its stable step shrinks as the gradient grows, with the rows
            return PreconditionedSGLD(0.3 / (rows + 100))
        case "bbb":
            return BayesByBackprop(initial_std=0.01)
        case "laplace":
            return Laplace()
        case "dropout":
            return MCDropout()
    return None

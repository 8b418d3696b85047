"""Which members a table gets, and how long each runs. Only the table's size decides.

The numbers were set on the tables of `benchmarks/tables.py` and the problems of `known_truth.py`.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from tercet.inference.bayes_by_backprop import BayesByBackprop
from tercet.inference.dropout import MCDropout
from tercet.inference.laplace import Laplace
from tercet.inference.mclmc import MCLMC
from tercet.inference.problem import InferenceMethod
from tercet.inference.psgld import PreconditionedSGLD
from tercet.inference.sghmc import SGHMC
from tercet.networks.architecture import Architecture, NetworkPrior
from tercet.tabular.fitting.plans import EPOCH_STEPS, PROCESS, WARM_EPOCH_STEPS, MemberPlan, Recipe
from tercet.tabular.fitting.priors import (
    GROUPED_TABLE_KINDS,
    LARGE_TABLE_KINDS,
    PRIORS,
    SMALL_TABLE_KINDS,
)
from tercet.tabular.settings import Settings

SMALL_ROWS = 3000
"""Up to here a table is small: every step sees all of it, and no row is set aside."""

_PROCESS_ROWS, _PROCESS_COLUMNS = 400, 64  # past these it costs more than it adds
# On so few rows a process seldom loses, so a quick fit tries only two kinds of network beside it.
_LEAN_ROWS, _LEAN_KINDS = 64, 2
_TINY_ROWS = 256  # too few for a third layer, or for periodic features
_LONG_ROWS = 20_000  # enough to fill three wide layers
_FEW_COLUMNS = 16  # rows lie close enough in so few for wider layers to find more detail
_SMALL_PERIODIC_FEATURES, _LARGE_PERIODIC_FEATURES = 32, 64  # each widens the first layer
_SMALL_STEPS, _SMALL_WARM_STEPS = 4000, 600
# A pilot chain needs this many steps to rank its kind, and gets more where rows make them cheap.
_FEWEST_PILOT_STEPS, _PILOT_ROW_VISITS = 1000, 3e5
_SMALL_RUNS, _OTHER_RUNS = 6, 4  # at full length; the others are those of large or grouped tables
_GROUPED_STEPS = 10_000  # units' effects and the scale of their population mix slowly
# A unit with as many effects as rows is fitted exactly, and the noise then collapses.
_ROWS_PER_EFFECT, _MOST_EFFECTS = 3, 3
# A large table's error falls as the root of its rows, and its steps grow to match. A long one needs
# more than that, so that each row is seen 64 times. Both hold within these limits.
_STEPS_PER_ROOT_ROW, _STEPS_PER_ROW = 50, 0.25
_FEWEST_LARGE_STEPS, _MOST_LARGE_STEPS = 7000, 25_000
_LARGE_WARM_SHARE = 0.25
# Full-batch steps on a large table: as many rows in all as this, so that the time stays bounded.
_FULL_BATCH_ROW_VISITS, _FEWEST_FULL_BATCH_STEPS = 2e7, 2000
_MOST_ENERGY_ERROR, _WIDTH_OF_UNIT_ERROR, _SCARCE_ROWS_PER_COLUMN = 0.04, 32, 8
_FOLDS, _LARGE_FOLDS = 4, 2
_DROPOUT_RATE = 0.1
# A large table's members are weighed on a twentieth of its rows, within these limits. A small one
# spares a sixth, and only where leave-one-out scores would not be those of a real posterior.
_LARGE_HELD_OUT_SHARE, _FEWEST_HELD_OUT, _MOST_HELD_OUT, _SMALL_HELD_OUT_SHARE = 20, 400, 5000, 6
# A larger table's doubt is smaller, and its networks are costlier to run, so it keeps fewer draws.
_DRAWS_DIVISORS = {0: 1, SMALL_ROWS: 4, _LONG_ROWS: 8, 500_000: 12}  # above so many rows


@dataclass(frozen=True, kw_only=True)
class Effort:
    """
    Attributes:
        kinds: How many kinds of member get a pilot run.
        runs, steps: Multiples of the standard number of full runs, and of their length.
        draws: What a small table keeps.
    """

    kinds: int
    runs: float
    steps: float
    draws: int


EFFORTS = {
    "quick": Effort(kinds=4, runs=1 / 3, steps=1 / 3, draws=128),
    "standard": Effort(kinds=6, runs=1, steps=1, draws=256),
    "thorough": Effort(kinds=7, runs=2.5, steps=2.5, draws=512),
}


def choose(
    rows: int,
    width: int,
    views: int,
    settings: Settings,
    continuous: int | None = None,
    units: int = 0,
    varies_in_units: bool = False,
    suits_process: bool = False,
) -> Recipe:
    """The recipe for `rows` rows, seen through `views` views of `width` columns.

    The first `continuous` of those take many values; by default all.
    """
    small, effort = rows <= SMALL_ROWS, EFFORTS[settings.effort]
    method = settings.method
    if method == "auto":
        method = "mclmc" if small else "sghmc"
    steps, warm_steps = (effort.steps * each for each in _steps(rows, method, units))
    epochs = {"laplace": 1, "none": 0}.get(method, math.ceil(steps / EPOCH_STEPS))
    draws_of_a_run = 64 if small else 32
    kinds = (GROUPED_TABLE_KINDS if units else SMALL_TABLE_KINDS) if small else LARGE_TABLE_KINDS
    most_effects = _MOST_EFFECTS if varies_in_units else 1  # or there is no slope to learn
    effects = int(np.clip(rows // (_ROWS_PER_EFFECT * units), 1, most_effects)) if units else 0
    plans = [
        MemberPlan(
            kind=kind,
            view=min(view, views - 1),
            shape=replace(
                _architecture(PRIORS[kind], rows, width, continuous or width, method),
                units=units,
                effects=effects,
            ),
            batch_size=128 if small else 256,
            warm_epochs=math.ceil((_SMALL_WARM_STEPS if small else warm_steps) / WARM_EPOCH_STEPS),
            method=_method(method, rows, width),
            noise=settings.noise,
            epochs=epochs,
            draws=draws_of_a_run,
        )
        for kind, view in kinds[: effort.kinds]
    ]
    if small:
        held_out = 0 if plans[0].samples_noise else math.ceil(rows / _SMALL_HELD_OUT_SHARE)
    else:
        held_out = int(np.clip(rows // _LARGE_HELD_OUT_SHARE, _FEWEST_HELD_OUT, _MOST_HELD_OUT))
    if held_out:
        pilots = [replace(plan, method=None, epochs=0) for plan in plans]
    else:
        wanted = max(_FEWEST_PILOT_STEPS, effort.steps * _PILOT_ROW_VISITS / rows)
        pilots = [plan.at_most(round(wanted / EPOCH_STEPS)) for plan in plans]
    draws = effort.draws // max(each for above, each in _DRAWS_DIVISORS.items() if rows > above)
    process = None
    is_free = suits_process and settings.method == "auto" and not held_out and not units
    if is_free and rows <= _PROCESS_ROWS and width <= _PROCESS_COLUMNS:
        process = replace(plans[0], kind=PROCESS, warm_epochs=0, epochs=0, draws=draws)
    is_lean = process is not None and settings.effort == "quick" and rows <= _LEAN_ROWS
    tried = _LEAN_KINDS if is_lean else len(plans)
    runs = _SMALL_RUNS if small and not units else _OTHER_RUNS
    return Recipe(
        plans=plans[:tried],
        pilots=pilots[:tried],
        process=process,
        is_lean=is_lean,
        runs=2 * math.ceil(runs * effort.runs / 2),  # even, to fill two cores
        held_out=held_out,
        folds=_FOLDS if small else _LARGE_FOLDS,
        # One chain alone is too sure of itself, unless it has many rows.
        auditors_of_a_fold=2 if small else 1,
        draws=1 if method == "none" else draws,
    )


def _steps(rows: int, method: str, units: int) -> tuple[float, float]:
    """Of the posterior stage and of the mean stage, at standard effort."""
    if rows <= SMALL_ROWS:
        return _GROUPED_STEPS if units else _SMALL_STEPS, _SMALL_WARM_STEPS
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
    """MCLMC's error heats the directions that the data pin down, and few columns pin down few.

    Where rows are scarce, that heat keeps a chain from overfitting.
    """
    if rows < _SCARCE_ROWS_PER_COLUMN * width:
        return _MOST_ENERGY_ERROR
    return min((width / _WIDTH_OF_UNIT_ERROR) ** 3, _MOST_ENERGY_ERROR)


def _method(name: str, rows: int, width: int) -> InferenceMethod | None:
    match name:
        case "mclmc":
            return MCLMC(full_batch_steps=EPOCH_STEPS, energy_error=_energy_error(rows, width))
        case "sghmc":  # three times the default heat, which predicts better in a given time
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

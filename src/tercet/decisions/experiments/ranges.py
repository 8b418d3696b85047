"""Candidates that are given column by column: a range, a list or one value."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tercet.decisions.experiments.axes import Listed, read_axis
from tercet.decisions.experiments.constraints import (
    Constraint,
    all_hold,
    columns_in,
    read_constraints,
    unsatisfiable,
)
from tercet.decisions.experiments.region import Region
from tercet.ensemble.protocol import Outline
from tercet.explain.prior_mean import require_formula
from tercet.files.names import find_columns, quote
from tercet.tabular.encoding.columns import Number
from tercet.tabular.model.regularities import Regularities

_SPREAD_ROWS = 2048
_MOST_COMBINATIONS = 20_000  # up to here, every combination of the lists is tried
_FEW_WHOLE = 20  # where a range has so few whole numbers, it matters that there are no others
_BLENDS = 3  # rounds in which points that were pushed to a constraint's edge are mixed inward


class Ranges:
    """
    Attributes:
        points: Spread over all that may be tried. If `is_listed`, there are no others.
        notes: Sentences on what was assumed.
    """

    def __init__(
        self,
        given: Mapping[Any, Any],
        outline: Outline | None,
        seen: Regularities | None,
        constraints: Any = None,
        seed: int = 0,
    ) -> None:
        names, kinds = _names_and_kinds(given, outline)
        choices = dict(zip(names, given.values(), strict=True))
        self._names, self._generator = list(choices), np.random.default_rng(seed)
        asked = read_constraints(constraints, self._names)
        kept = _mixtures_to_keep(seen, choices, asked)
        tied = columns_in(asked + kept)
        axes = [
            read_axis(name, choice, kinds.get(name), seen, at in tied)
            for at, (name, choice) in enumerate(choices.items())
        ]
        if outline is not None:
            require_formula(outline, [n for n, a in zip(names, axes, strict=True) if a.count > 1])
        self._region = Region(axes, asked + kept)
        # Whole numbers in a range lie in order, so a search among many beats trying them all.
        most = _MOST_COMBINATIONS if all(isinstance(a, Listed) for a in axes) else _SPREAD_ROWS
        self.is_listed = math.prod(axis.count for axis in axes) <= most
        self.points = self._combinations() if self.is_listed else self._spread()
        self.notes = [f"Kept {each.label}." for each in kept]
        for name, axis in zip(self._names, axes, strict=True):
            if not isinstance(axis, Listed) and axis.is_whole and axis.count <= _FEW_WHOLE:
                self.notes.append(
                    f"{quote(name)} takes whole numbers. For any number, write its range's ends "
                    f"as {axis.low:.1f} and {axis.high:.1f}."
                )

    def rows(self, points: np.ndarray) -> pd.DataFrame:
        columns = zip(self._names, self._region.axes, points.T, strict=True)
        return pd.DataFrame({name: axis.cells(numbers) for name, axis, numbers in columns})

    def shares(self, points: np.ndarray) -> np.ndarray:
        """How far through its range or its list each setting lies."""
        return self._region.shares(points)

    def near(self, points: np.ndarray, reach: float, count: int) -> np.ndarray:
        """Up to `count` of `points`, each with about half its shares moved by some `reach`."""
        starts = np.resize(self.shares(points), (count, points.shape[1]))
        moves = self._generator.normal(0, reach, starts.shape)
        shares = np.clip(starts + moves * (self._generator.random(starts.shape) < 0.5), 0, 1)
        return self._region.settled(self._region.at(shares))

    def _combinations(self) -> np.ndarray:
        axes, constraints = self._region.axes, list(self._region.constraints)
        places = np.indices([int(axis.count) for axis in axes if axis.count > 1])
        varied = iter(places.reshape(len(places), -1 if len(places) else 1))
        points = np.column_stack(
            np.broadcast_arrays(*(a.every()[next(varied) if a.count > 1 else [0]] for a in axes))
        )
        if not (is_met := all_hold(constraints, points)).any():
            among = "combination of the values"
            raise unsatisfiable(constraints, lambda some: all_hold(some, points).any(), among)
        return points[is_met]

    def _spread(self) -> np.ndarray:
        from scipy.stats import qmc  # it loads slowly

        region, generator = self._region, self._generator
        shares = qmc.Sobol(len(region.axes), rng=generator).random(_SPREAD_ROWS)
        points = region.settled(region.at(shares))
        if not region.constraints:
            return points
        if not len(points) and not len(points := region.settled(region.any_point())):
            raise unsatisfiable(
                list(region.constraints),
                lambda some: len(Region(region.axes, some).any_point()),
                "setting within the ranges",
            )
        tied = columns_in(region.constraints)
        for _ in range(_BLENDS):
            count, shares = _SPREAD_ROWS // _BLENDS, self.shares(points)
            first, second = generator.choice(shares, (2, count))
            blends = generator.random(first.shape)
            blends[:, tied] = (first + generator.random((count, 1)) * (second - first))[:, tied]
            points = np.vstack([points, region.settled(region.at(blends))])
        return generator.permutation(np.unique(points, axis=0))[:_SPREAD_ROWS]


def _names_and_kinds(
    given: Mapping[Any, Any], outline: Outline | None
) -> tuple[list[str], dict[str, str]]:
    """The model's own names for the given columns, and the kinds of those that it uses."""
    if outline is None:
        return list(map(str, given)), dict.fromkeys(map(str, given), "any")
    inputs = outline.inputs or []
    names = [inputs[place] for place in find_columns(list(map(str, given)), inputs, "the model")]
    kinds = dict.fromkeys(inputs, "number")
    if outline.encoder is not None:
        kinds = {column.name: column.kind for column in outline.encoder.columns}
        numbers = [each.name for each in outline.encoder.columns if isinstance(each, Number)]
        kinds |= {name: "number" for name in numbers if kinds[name] != "constant"}
    find_columns(list(kinds), names, "the set of candidates")
    return names, kinds


def _mixtures_to_keep(
    seen: Regularities | None, choices: dict[str, Any], asked: list[Constraint]
) -> list[Constraint]:
    """A sum that never changed, unless the user constrains that very sum or fixes all its parts."""
    kept = []
    for parts, total in seen.mixtures if seen else ():
        is_part = np.isin(list(choices), parts)
        if is_part.sum() < len(parts) or all(np.size(choices[name]) == 1 for name in parts):
            continue
        factors = (each.factors[is_part] for each in asked)
        if not any(own[0] and (own == own[0]).all() for own in factors):
            label = f"{quote(' + '.join(parts) + f' = {total:g}')}, as in every trial so far"
            kept.append(Constraint(label, 1.0 * is_part, "=", total))
    return kept

"""One target's rows, folds and recipe, from which each member's run is made."""

from dataclasses import replace
from itertools import cycle

import numpy as np
import pandas as pd

from tercet.ensemble.evidence import as_evidence
from tercet.ensemble.folds import Fold, GroupSplit, LatestSplit, Split, StratifiedSplit
from tercet.likelihoods import Log, Straightened, Warp
from tercet.predictive.observation import EXACT
from tercet.rows import Rows, rows_at
from tercet.tabular.detecting.far_rows import find_far_rows
from tercet.tabular.detecting.layout import FEWEST_GROUPS, Layout
from tercet.tabular.detecting.scales import candidate_warps, noise_floor, on_scale, warp_of_series
from tercet.tabular.detecting.steps import find_grid, tidied
from tercet.tabular.detecting.support import as_trained, between_atoms, find_support, unseen_count
from tercet.tabular.detecting.time import are_even, last_date
from tercet.tabular.encoding.markers import find_target_markers
from tercet.tabular.encoding.views import fit_views
from tercet.tabular.fitting import recipe, remarks
from tercet.tabular.fitting.combining import build_ensemble
from tercet.tabular.fitting.exact_members import suits_line, suits_process
from tercet.tabular.fitting.knowledge import Knowledge
from tercet.tabular.fitting.plans import LINE, PROCESS, MemberPlan
from tercet.tabular.fitting.running import Run
from tercet.tabular.model.assumption import Assumption
from tercet.tabular.model.diagnostics import Finding
from tercet.tabular.model.ensemble import Ensemble, baseline_inputs
from tercet.tabular.model.rare import RareEvents, peaks_at
from tercet.tabular.settings import Settings
from tercet.terms.member import Member

# Scales, the digest of a wide table and the lines use at most so many rows, and cells.
_SUMMARY_ROWS, _SUMMARY_CELLS, _FEWEST_SUMMARY_ROWS = 50_000, 20_000_000, 1000
_ROWS_FOR_A_SCALE, _SUMMARY_ROWS_OF_A_FOLD = 4000, 3000  # enough for a line, and quicker than all
_CELLS_AT_ONCE = 2**22
_FEWEST_ROWS_FOR_A_SPLIT = 30
_GROUPS_SHARE, _DATES_SHARE = 1 / 4, 1 / 5  # what a check holds out
_LEAST_SHARED = 0.75  # a target with a smaller share of the rows gets folds of its own
_PROBE_ROWS = 32
_TERMS = ("offset", "error_variance", "places")  # the fields that `with_terms` fills in
_MOST_ROWS_FOR_A_PEAK = 150  # among more, the neighbours of a rare event show that it was luck


class TargetPlan:
    """
    Attributes:
        kept: The rows that have this target, less any that are set aside as errors.
        rows, rare: Those of them that the members learn from, and the rare events.
        remarks: What became of the others.
        some: Enough of `rows` for any summary, at random.
        folds, all_rows: The folds of random rows, and the one that holds nothing out.
        held_out_weight: That of the folds' held-out rows, one fold after another.
        shares_folds: Whether it holds out the same rows as the table's other targets.
        held_out_levels: Then, by temperature, where the fit found those rows in their predictives.
        split: How to judge the whole fit if its rows share groups or follow in time, or else None.
    """

    def __init__(self, layout: Layout, table: Rows, target: int, settings: Settings) -> None:
        self.layout, self.settings, self._target = layout, settings, target
        self.remarks: list[Finding] = []
        self.knowledge = Knowledge.of(layout)
        self._sort_rows(table.of_target(target))
        rows, continuous = self.rows, layout.encoder.continuous

        self.generator = np.random.default_rng([settings.seed, target])
        self._order = self.generator.permutation(len(rows))
        most = max(_FEWEST_SUMMARY_ROWS, _SUMMARY_CELLS // (rows.inputs.shape[1] + 1))
        self.some = some = rows.take(self._order[: min(_SUMMARY_ROWS, most)])
        self._forced_log = Straightened(Log(), high=float(rows.y.max()))
        first = self.assumption(self._forced_log if settings.target_scale == "log" else None)
        y = first.left_to_members(some)
        self.views = fit_views(some.inputs, continuous, y, some.weight, self.knowledge.hidden)
        groups = len(layout.groups.labels) if layout.groups else 0
        suited = {PROCESS: suits_process(self.support, rows), LINE: suits_line(self.support, rows)}
        self._by_group, self._by_time = self._find_splits()
        self.split: Split | None = self._by_time or self._by_group
        self.recipe = recipe.choose(
            len(rows),
            self.views[0].width,
            len(self.views),
            settings,
            continuous=int(continuous[self.views[0].columns].sum()),
            groups=groups,
            varies_in_groups=bool(groups) and _varies_in_groups(some),
            is_dated=self.split is not None and not groups,
            exact_kinds=[kind for kind, suits in suited.items() if suits],
            curves=self.support.monotone.curves if self.support.monotone else 0,
        )
        enough = max(_FEWEST_ROWS_FOR_A_SPLIT, _LEAST_SHARED * len(table))
        self.shares_folds = len(table.names) > 1 and len(rows.exact) >= enough
        self.held_out_levels: dict[float, pd.Series] = {}
        self.all_rows = Fold(self._order, self._order[:0])
        self.folds = self._shared_folds(table) if self.shares_folds else self._random_folds()
        self.held_out_weight = np.concatenate([rows.weight[each.held_out] for each in self.folds])
        self._runs, self._viewed = 0, dict[tuple[int, int], Rows]()

    def reseed(self) -> None:
        """Draw the same numbers after the pilots, whichever temperatures have been tried."""
        self.generator = np.random.default_rng([self.settings.seed, self._target, 1])

    def warps(self) -> list[Warp | None]:
        """The scales to try."""
        if self.settings.target_scale != "auto":
            return [self._forced_log if self.settings.target_scale == "log" else None]
        if settled := self.knowledge.warps(self.rows):
            return settled
        y, some = self.rows.y, self.some.take(slice(_ROWS_FOR_A_SCALE))
        ends = float(y.min()), float(y.max())
        if self._by_time and are_even(np.unique(self._by_time.time)):
            latest = self.rows.take(np.argsort(self._by_time.time)[-_ROWS_FOR_A_SCALE:])
            inputs = baseline_inputs(self.views[-1], self.support, latest.inputs)
            if warp := warp_of_series(self.support, latest, inputs, ends, self._season()):
                return [warp]
        inputs = baseline_inputs(self.views[-1], self.support, some.inputs)
        return candidate_warps(self.support, some, inputs, ends)

    def check_folds(self) -> list[Fold]:
        """Of groups, or of dates from the earliest on. With both, each lacks some of each."""
        count, folds = self.recipe.check_folds, []
        if self._by_group:
            folds = self._by_group.folds(count, _GROUPS_SHARE, self.generator)
        if self._by_time and (by_time := self._by_time.folds(count, _DATES_SHARE, self.generator)):
            absent = cycle([each.held_out for each in folds] or [self._order[:0]])
            folds = [Fold(np.setdiff1d(past, next(absent)), later) for past, later in by_time]
        return [fold for fold in folds if len(self.rows.take(fold.training).exact)]

    def of_absent_groups(self, fold: Fold) -> np.ndarray:
        """The rows of the groups that a fold does without, up to its last date."""
        if self._by_group is None:
            return fold.held_out[:0]
        is_absent = ~np.isin(self.rows.group, self.rows.group[fold.training])
        if self._by_time:
            is_absent &= self._by_time.time <= self._by_time.time[fold.training].max()
        return np.flatnonzero(is_absent)

    def assumption(self, warp: Warp | None) -> Assumption:
        return self.knowledge.on_scale(on_scale(self.support, warp, self.rows), self.rows)

    def floor(self, assumption: Assumption) -> float:
        """The least noise variance, on the networks' scale."""
        return noise_floor(as_trained(assumption, self.rows.y), self.some)

    def run(
        self, kind: MemberPlan, assumption: Assumption, fold: Fold, epochs: int, temperature: float
    ) -> Run:
        """A new run, with a seed of its own, that learns from the fold's training rows."""
        if assumption.is_curved:  # or the target would grow exponentially in a long tail
            kind = replace(kind, view=len(self.views) - 1)
        if kind.is_network:
            key = kind.view, hash(fold.training.tobytes())
            if key not in self._viewed:  # a long table's runs share one copy
                self._viewed[key] = self._in_view(kind, fold.training, np.float32)
            rows, training = self._viewed[key], fold.training
        else:
            assumption = replace(assumption, noise="normal")
            rows = self._in_view(kind, training := fold.training[: len(self.some)])

        def with_terms(rows: Rows, places: np.ndarray) -> Rows:
            return replace(rows, **{name: rows_at(getattr(told, name), places) for name in _TERMS})

        told, probed = assumption.with_terms(self.rows), self._order[:_PROBE_ROWS]
        self._runs += 1
        return Run(
            plan=kind,
            assumption=as_trained(assumption, self.rows.y),
            rows=with_terms(rows, training),
            held_out=with_terms(self._in_view(kind, fold.held_out), fold.held_out),
            probes=with_terms(self._in_view(kind, probed), probed) if kind.is_chain else None,
            epochs=epochs,
            temperature=temperature,
            floor=self.floor(assumption),
            seed=int(self.generator.integers(2**31)),
            index=self._runs,
            padded_rows=len(self.rows),
        )

    def ensemble(self, members: list[Member], assumption: Assumption, fold: Fold) -> Ensemble:
        """Of members that learnt from the fold's training rows."""
        inputs, some = self.rows.inputs, self.some
        if len(fold.held_out):
            chosen = np.random.default_rng(0).permutation(fold.training)[: len(some)]
            inputs = inputs[np.sort(chosen)]
            some = self.rows.take(chosen[:_SUMMARY_ROWS_OF_A_FOLD])
        encoder, floor = self.layout.encoder, self.floor(assumption)
        built = build_ensemble(members, assumption, self.views, encoder, inputs, some, floor)
        return replace(built, rare=self._rare_events(assumption))

    def _sort_rows(self, rows: Rows) -> None:
        """Set `kept`, `rows`, `rare` and `support`."""
        settings = self.settings
        self.remarks += remarks.on_gaps(rows)
        rows = _without(rows, np.isnan(rows.y))
        if settings.outliers != "keep":
            is_marker = find_target_markers(np.where(rows.side == EXACT, rows.y, np.nan))
            self.remarks += remarks.on_markers(rows.take(is_marker))
            rows = _without(rows, is_marker)
        set_aside = is_rare = np.zeros(len(rows), bool)
        if self.knowledge.exposure is None:  # or a far target may be only a long exposure
            continuous = self.layout.encoder.continuous
            set_aside, is_rare = find_far_rows(rows, continuous, settings.outliers)
        self.remarks += remarks.on_rows_set_aside(rows.take(set_aside), settings.outliers)
        rows, is_rare = _without(rows, set_aside), is_rare[~set_aside]

        # A reading's digits say nothing of the value without its error.
        is_unrounded = rows.y_sd is not None and settings.resolution == "auto"
        step, origin = find_grid(rows.exact, 0 if is_unrounded else settings.resolution)
        grid = Assumption(step=step, origin=origin)
        self.kept = kept = replace(rows, y=tidied(rows.y, grid))
        found = find_support(kept, grid, settings.bounds)
        self.support = self.knowledge.support(found, kept, settings)
        is_rare &= between_atoms(self.support, kept.y)
        self.rows, self.rare = _without(kept, is_rare), kept.take(is_rare)
        self.remarks += [*remarks.on_rare_events(self.rare), *remarks.on_a_constant(kept, step)]

    def _rare_events(self, assumption: Assumption) -> RareEvents | None:
        """Those that were seen, or else half a row of a count that was not (Jeffreys's prior)."""
        if assumption.exposure is not None:
            return None
        y, weight = self.rare.y, self.rare.weight
        total = self.kept.weight[between_atoms(assumption, self.kept.y)].sum()
        if (unseen := unseen_count(assumption, self.kept.y)) is not None:
            y, weight, total = np.array([unseen]), np.array([0.5]), total + 1
        if not len(y):
            return None
        scaled = assumption.likelihood.to_networks_scale
        events = RareEvents.of(scaled(y), weight / total, scaled(self.rows.y))
        if not len(self.rare) or self.layout.roles or len(self.rows) > _MOST_ROWS_FOR_A_PEAK:
            return events
        view = self.views[0]
        return replace(
            events, peaks=peaks_at(view(self.rare.inputs), scaled(y), view(self.rows.inputs))
        )

    def _random_folds(self) -> list[Fold]:
        """One uncensored row is never held out, so that every member learns from some."""
        kept = np.flatnonzero(self.rows.side[self._order] == EXACT)[-1]
        others, recipe = np.delete(self._order, kept), self.recipe
        folds = StratifiedSplit(self.rows.y[others]).folds(
            recipe.folds, recipe.fold_share, self.generator
        )
        return [Fold(np.r_[others[seen], self._order[kept]], others[out]) for seen, out in folds]

    def _shared_folds(self, table: Rows) -> list[Fold]:
        """Folds of the whole table, so that the targets' held-out errors can be compared."""
        ranks = pd.DataFrame(table.y).rank(pct=True).mean(axis=1).to_numpy()
        generator, recipe, order = (
            np.random.default_rng(self.settings.seed),
            self.recipe,
            self._order,
        )
        folds = StratifiedSplit(ranks).folds(recipe.folds, recipe.fold_share, generator)
        masks = [np.isin(self.rows.position[order], table.position[out]) for _, out in folds]
        return [Fold(order[~out], order[out]) for out in masks if out.any()] or self._random_folds()

    def _find_splits(self) -> tuple[GroupSplit | None, LatestSplit | None]:
        rows, by_group, by_time = self.rows, None, None
        if len(rows) < _FEWEST_ROWS_FOR_A_SPLIT:
            return None, None
        if self.layout.groups is not None and len(np.unique(rows.group)) >= FEWEST_GROUPS:
            by_group = GroupSplit(rows.group)
        if rows.time is not None and (is_sound := rows.time <= last_date(rows.time)).any():
            by_time = LatestSplit(np.where(is_sound, rows.time, np.nanmin(rows.time)))
        return by_group, by_time

    def _season(self) -> int:
        """The steps in the dates' shortest season, or 0."""
        chronology = self.layout.chronology
        assert chronology is not None
        seasons = getattr(self.layout.encoder.columns[chronology.column], "seasons", {})
        return round(min(seasons.values(), default=0) / chronology.step)

    def _in_view(self, kind: MemberPlan, places: np.ndarray, dtype: type = float) -> Rows:
        """These rows, with the inputs that the member reads."""
        inputs, view = self.rows.inputs, self.views[kind.view]
        blocks = np.array_split(places, 1 + len(places) * inputs.shape[1] // _CELLS_AT_ONCE)
        seen: np.ndarray = np.empty((len(places), view.width), dtype)
        for block, part in zip(blocks, np.array_split(seen, len(blocks)), strict=True):
            part[:] = view(inputs[block])
        return replace(replace(self.rows, inputs=inputs[:, :0]).take(places), inputs=seen)


def _without(rows: Rows, is_out: np.ndarray) -> Rows:
    if not is_out.any():
        return rows
    return replace(rows.take(~is_out), weight=as_evidence(rows.weight[~is_out]))


def _varies_in_groups(rows: Rows) -> bool:
    """Whether any input differs between two rows of one group."""
    _, first, group = np.unique(rows.group, return_index=True, return_inverse=True)
    return bool((rows.inputs != rows.inputs[first[group]]).any())

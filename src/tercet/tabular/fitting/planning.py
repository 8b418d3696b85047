"""One target's rows and recipe, from which each member's run is made."""

from dataclasses import replace

import numpy as np

from tercet.likelihoods import Log, Straightened, Warp
from tercet.tabular.encoding.views import fit_views
from tercet.tabular.fitting import recipe
from tercet.tabular.fitting.combining import build_ensemble
from tercet.tabular.fitting.plans import MemberPlan
from tercet.tabular.fitting.process import suits_process
from tercet.tabular.fitting.running import Run
from tercet.tabular.fitting.sample import Sample
from tercet.tabular.fitting.scales import candidate_warps, noise_floor, on_scale
from tercet.tabular.fitting.splits import LatestSplit, Split, UnitSplit
from tercet.tabular.fitting.support import as_trained, find_support
from tercet.tabular.fitting.table import TrainingTable
from tercet.tabular.fitting.wild import wild_rows
from tercet.tabular.model.assumption import Assumption
from tercet.tabular.model.ensemble import Ensemble
from tercet.tabular.model.member import Member
from tercet.tabular.settings import Settings
from tercet.training.batch import Batch

# Scales, the digest of a wide table and the baseline use at most so many rows, and cells.
_SUMMARY_ROWS, _SUMMARY_CELLS, _FEWEST_SUMMARY_ROWS = 50_000, 20_000_000, 1000
_ROWS_FOR_A_SCALE, _AUDITORS_SUMMARY_ROWS = 4000, 3000  # enough for a line, and quicker than all
_CELLS_AT_ONCE = 2**22
_FEWEST_AUDITED_ROWS = 30
_FEWEST_AUDITOR_EPOCHS, _AUDITORS_IN_A_RUN = 3, 5  # that many take the time of one full run


class TargetPlan:
    """
    Attributes:
        wild: The table's rows that are left out. `sample` and `labels` hold the rest.
        order: The rows, shuffled. `some` are the first of them, enough for any summary.
        training, held_out: The rows that members learn from, and any that only weigh them.
        judged: The rows that weigh the members: `held_out` if there are any, or else `training`.
        split: How to judge the whole fit if its rows share units or follow in time, or else None.
    """

    def __init__(self, table: TrainingTable, target: int, settings: Settings) -> None:
        self.table, self.settings, sample = table, settings, table.sample(target)
        self.wild = wild_rows(sample, table.encoder.continuous)
        self.wild_targets = sample.y[self.wild]
        kept = np.delete(np.arange(len(sample.y)), self.wild) if len(self.wild) else slice(None)
        self.sample, self.labels = sample.take(kept), table.labels[kept]
        rows, columns = self.sample.values.shape

        self.generator = np.random.default_rng([settings.seed, target])
        self.order = self.generator.permutation(rows)
        most = min(_SUMMARY_ROWS, max(_FEWEST_SUMMARY_ROWS, _SUMMARY_CELLS // (columns + 1)))
        self.some = some = self.sample.take(self.order[:most])
        self.support = find_support(self.sample, settings)
        self._forced_log = Straightened(Log(), high=float(self.sample.y.max()))
        first = self.assumption(self._forced_log if settings.target_scale == "log" else None)
        y = first.likelihood.to_networks_scale(some.y)
        self.views = fit_views(some.values, table.encoder.continuous, y, some.weight)
        units = len(table.units.labels) if table.units else 0
        self.recipe = recipe.choose(
            rows,
            self.views[0].width,
            len(self.views),
            settings,
            continuous=int(table.encoder.continuous[self.views[0].columns].sum()),
            units=units,
            varies_in_units=bool(units) and _varies_in_units(some),
            suits_process=suits_process(self.support, self.sample),
        )

        # An uncensored row comes last, so that the training rows always hold one.
        last = np.flatnonzero(self.sample.side[self.order] == 0)[-1]
        self.order[[last, -1]] = self.order[[-1, last]]
        self.held_out, self.training = np.split(self.order, [self.recipe.held_out])
        self.judged = self.held_out if len(self.held_out) else self.training
        self.seeds = [int(self.generator.integers(2**31)) for _ in self.recipe.plans]
        self.split = self._find_split()
        self._batches: dict[int, tuple[Batch, Batch | None]] = {}

    def warps(self) -> list[Warp | None]:
        """The scales to try."""
        if self.settings.target_scale != "auto":
            return [self._forced_log if self.settings.target_scale == "log" else None]
        y, some = self.sample.y, self.some.take(slice(_ROWS_FOR_A_SCALE))
        inputs = self.views[-1](some.values)
        return candidate_warps(self.support, some, inputs, (float(y.min()), float(y.max())))

    def assumption(self, warp: Warp | None) -> Assumption:
        return on_scale(self.support, warp, self.sample)

    def run(self, kind: int, assumption: Assumption, pilot: bool = False) -> Run:
        """A full run of the recipe's kind at this index, or its pilot."""
        plan = (self.recipe.pilots if pilot else self.recipe.plans)[kind]
        if assumption.warp is not None:  # or the target would grow exponentially in a long tail
            plan = replace(plan, view=len(self.views) - 1)
        if plan.view not in self._batches:
            self._batches[plan.view] = self._split(plan, self.training, self.held_out)
        return self._run(plan, assumption, self._batches[plan.view], self.seeds[kind], kind)

    def process_runs(self, assumption: Assumption) -> list[Run]:
        """The Gaussian process, if it suits the table. It reads the first network's rows."""
        run, plan = self.run(0, assumption), self.recipe.process
        return [replace(run, plan=plan)] if plan else []

    def run_on(self, rows: np.ndarray, plan: MemberPlan, assumption: Assumption, index: int) -> Run:
        """A further member, which sees only these rows. It is thrown away, so it runs less long."""
        plan = plan.at_most(max(_FEWEST_AUDITOR_EPOCHS, plan.epochs // _AUDITORS_IN_A_RUN))
        held_out, training = np.split(
            self.generator.permutation(rows), [self.recipe.held_out * len(rows) // len(self.order)]
        )
        if self.recipe.held_out and not len(held_out):
            held_out = training[:1]
        seed = int(self.generator.integers(2**31))
        return self._run(plan, assumption, self._split(plan, training, held_out), seed, index)

    def ensemble(self, members: list[Member], assumption: Assumption, seen: Sample) -> Ensemble:
        """Of members that learnt from the rows `seen`."""
        some = self.some
        if seen is not self.sample:
            count = min(len(some.y), _AUDITORS_SUMMARY_ROWS)
            some = seen.take(np.random.default_rng(0).permutation(len(seen.y))[:count])
        floor = noise_floor(as_trained(assumption, self.sample.y), self.some)
        encoder = self.table.encoder
        return build_ensemble(members, assumption, self.views, encoder, seen.values, some, floor)

    def _find_split(self) -> Split | None:
        if len(self.order) < _FEWEST_AUDITED_ROWS:
            return None
        if self.table.units is not None:
            return UnitSplit(self.sample.unit)
        time = self.table.time
        return None if time is None else LatestSplit(self.sample.values[:, time])

    def _run(
        self,
        plan: MemberPlan,
        assumption: Assumption,
        batches: tuple[Batch, Batch | None],
        seed: int,
        index: int,
    ) -> Run:
        trained = as_trained(assumption, self.sample.y)
        return Run(
            plan=plan,
            assumption=trained,
            rows=batches[0],
            held_out=batches[1],
            floor=noise_floor(trained, self.some),
            seed=seed,
            index=index,
            padded_rows=len(self.training),
        )

    def _split(
        self, plan: MemberPlan, training: np.ndarray, held_out: np.ndarray
    ) -> tuple[Batch, Batch | None]:
        return self._batch(plan, training), self._batch(plan, held_out) if len(held_out) else None

    def _batch(self, plan: MemberPlan, rows: np.ndarray) -> Batch:
        sample, view = self.sample, self.views[plan.view]
        blocks = np.array_split(rows, 1 + len(rows) * sample.values.shape[1] // _CELLS_AT_ONCE)
        inputs = np.concatenate([view(sample.values[block]).astype(np.float32) for block in blocks])
        if plan.shape.units:
            inputs = np.column_stack([inputs, sample.unit[rows].astype(np.float32)])
        censored = None if sample.censoring is None else sample.side[rows, None]
        return Batch(inputs, sample.y[rows, None], sample.weight[rows].astype(np.float32), censored)


def _varies_in_units(sample: Sample) -> bool:
    """Whether any input differs between two rows of one unit."""
    _, first, unit = np.unique(sample.unit, return_index=True, return_inverse=True)
    return bool((sample.values != sample.values[first[unit]]).any())

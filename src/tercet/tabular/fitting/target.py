"""Fit one target: prepare its rows, run the members side by side, and combine them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed

from tercet.errors import TrainingError
from tercet.tabular.arguments import Labelled
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.scaling import TargetScaling
from tercet.tabular.encoding.views import View, fit_views
from tercet.tabular.fitting import recipe
from tercet.tabular.fitting.judging import Outcome, conclude, warm_up
from tercet.tabular.fitting.progress import watching
from tercet.tabular.fitting.running import Run
from tercet.tabular.fitting.stacking import apportion, stack
from tercet.tabular.model.baseline import LinearBaseline
from tercet.tabular.model.diagnostics import Assessment, MemberRecord, convergence
from tercet.tabular.model.ensemble import Ensemble, pooled, sds
from tercet.tabular.model.extrapolation import Beyond, profile
from tercet.tabular.model.member import Member
from tercet.tabular.settings import Settings
from tercet.training.batch import Batch

_SUMMARY_CELLS = 20_000_000  # scales, the digest of a wide table and the baseline use no more
_SUMMARY_ROWS = 50_000
_PROFILE_DRAWS, _USUAL_ROWS = 16, 512
_FAR_BEYOND = 2.0  # times the doubt of the training rows' 99th percentile


class TargetFit:
    """The fit of the target at `column` of `data`, whose inputs are encoded as `values`."""

    def __init__(
        self,
        encoder: TableEncoder,
        values: np.ndarray,
        data: Labelled,
        column: int,
        settings: Settings,
    ) -> None:
        self.encoder, self.values, self.settings = encoder, values, settings
        self.name, self.weight = data.names[column], data.weight
        self.censored = data.censored[:, column]
        self.scaling = TargetScaling.fit(data.y[:, column], self.weight, settings.log)
        self.y = self.scaling(data.y[:, column])
        rng = np.random.default_rng([settings.seed, column])
        order = rng.permutation(len(values))
        self.sample = order[
            : min(_SUMMARY_ROWS, max(1000, _SUMMARY_CELLS // (values.shape[1] + 1)))
        ]
        self.views = fit_views(
            values[self.sample], encoder.continuous, self.y[self.sample], self.weight[self.sample]
        )
        self.recipe = recipe.choose(
            len(values),
            self.views[0].width,
            len(self.views),
            settings.effort,
            settings.method,
            settings.noise,
        )
        # An uncensored row comes last, so that the training rows always hold one.
        last = np.flatnonzero(~self.censored[order])[-1]
        order[[last, -1]] = order[[-1, last]]
        held_out, training = np.split(order, [self.recipe.held_out])
        self.judged = held_out if len(held_out) else training
        parts = [
            (self._batch(view, training), self._batch(view, held_out) if len(held_out) else None)
            for view in self.views
        ]
        self.runs = [
            Run(plan, *parts[plan.view], self.scaling.floor, int(rng.integers(2**31)), index)
            for index, plan in enumerate(self.recipe.plans)
        ]

    def run(self, temperatures: Sequence[float]) -> list[tuple[Ensemble, Assessment]]:
        """Train the mean and noise networks once, and the posterior at each temperature."""
        plans = self.recipe.plans
        epochs = sum(plan.warm_epochs + len(temperatures) * plan.epochs for plan in plans)
        # Compiled code releases the interpreter's lock, so threads share it and fill the cores.
        parallel = Parallel(self.settings.n_jobs, prefer="threads", batch_size=1)
        with watching(self.settings.verbose, epochs) as watcher:
            runs = [replace(run, sinks=(watcher,)) for run in self.runs]
            warmed = list(zip(runs, parallel(map(delayed(warm_up), runs)), strict=True))
            outcomes = parallel(
                delayed(conclude)(run, warm, temperature)
                for temperature in temperatures
                for run, warm in warmed
            )
        starts = range(0, len(outcomes), len(runs))
        return [self._combine(outcomes[start : start + len(runs)]) for start in starts]

    def _batch(self, view: View, rows: np.ndarray) -> Batch:
        blocks = np.array_split(rows, 1 + len(rows) * self.values.shape[1] // 2**22)
        inputs = np.concatenate([view(self.values[block]).astype(np.float32) for block in blocks])
        censored = self.censored[rows, None] if self.censored.any() else None
        y, weight = self.y[rows, None].astype(np.float32), self.weight[rows].astype(np.float32)
        return Batch(inputs, y, weight, censored)

    def _combine(self, outcomes: list[Outcome | None]) -> tuple[Ensemble, Assessment]:
        finished = {index: outcome for index, outcome in enumerate(outcomes) if outcome}
        if not finished:
            raise TrainingError(
                f"every member diverged, twice, with method={self.settings.method!r}; try "
                "method='auto', a lower temperature or smaller sample weights"
            )
        sound = {index: each for index, each in finished.items() if not each.fault} or finished
        log_densities = np.stack([each.evidence.log_density for each in sound.values()])
        shares = np.zeros(len(outcomes))
        shares[list(sound)] = stack(log_densities, self.weight[self.judged])
        counts = apportion(shares, self.recipe.draws)
        members = [each.member.thinned(counts[i]) for i, each in sound.items() if counts[i]]
        ensemble = self._ensemble(members, counts[counts > 0] / counts.sum())
        return ensemble, self._assess(outcomes, counts / counts.sum())

    def _ensemble(self, members: list[Member], shares: np.ndarray) -> Ensemble:
        sample, view = self.values[self.sample], self.views[0]
        doubt, noise = sds(pooled(members, self.views, sample[:_USUAL_ROWS]))
        counts = apportion(shares, min(_PROFILE_DRAWS, self.recipe.draws))
        few = [each.thinned(count) for each, count in zip(members, counts, strict=True) if count]
        profiles = profile(
            lambda rows: pooled(few, self.views, rows)[0].mean(axis=0), sample, view.columns
        )
        beyond = Beyond.fit(self.values, self.encoder, profiles, float(np.sqrt(np.mean(noise**2))))
        baseline = LinearBaseline.fit(
            view(sample), self.y[self.sample], self.weight[self.sample], self.scaling.floor
        )
        # A doubt that is small beside the noise is no cause for alarm, however unusual.
        limit = _FAR_BEYOND * float(np.quantile(np.maximum(doubt, noise / 4), 0.99))
        return Ensemble(self.scaling, self.views, members, beyond, baseline, limit)

    def _assess(self, outcomes: list[Outcome | None], shares: np.ndarray) -> Assessment:
        weight, exact = self.weight[self.judged], ~self.censored[self.judged]
        stretch = self.scaling.log_stretch(self.y[self.judged]) * exact

        def nll(log_density: np.ndarray) -> float:
            return float(np.average(stretch - log_density, weights=weight))

        records = [
            MemberRecord(
                plan.kind, float(share), nll(each.evidence.log_density) if each else None, status
            )
            for plan, each, share, status in zip(
                self.recipe.plans, outcomes, shares, map(_status, outcomes, shares), strict=True
            )
        ]
        kept = [
            (self.recipe.plans[i], o, shares[i]) for i, o in enumerate(outcomes) if o and shares[i]
        ]
        log_density = np.logaddexp.reduce([o.evidence.log_density + np.log(s) for _, o, s in kept])
        cdf = np.sum([share * each.evidence.cdf for _, each, share in kept], axis=0)
        # A censored target is somewhere above its bound.
        above = np.maximum(1 - cdf, 1e-12)
        covered = np.where(exact, abs(cdf - 0.5) <= 0.45, (above.clip(0.05, 0.95) - 0.05) / above)
        chains = [((plan.kind, plan.view), o.probes, s) for plan, o, s in kept if plan.is_chain]
        return Assessment(
            self.name,
            "held-out" if self.recipe.held_out else "leave-one-out",
            len(weight),
            nll(log_density),
            float(np.average(covered, weights=weight)),
            *convergence(chains),
            records,
        )


def _status(outcome: Outcome | None, share: float) -> str:
    if outcome is None:
        return "dropped: diverged"
    verdict = "kept" if share else "dropped" if outcome.fault else "outweighed"
    return verdict + " after a rerun" * outcome.rerun + f": {outcome.fault}" * bool(outcome.fault)

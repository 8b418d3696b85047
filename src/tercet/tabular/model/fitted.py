"""All that a fit learns, and its predictions. It needs no scikit-learn, which loads slowly."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from tercet.ensemble.conformal import Conformal, interval_of
from tercet.ensemble.fingerprints import Fingerprints
from tercet.errors import TercetError
from tercet.likelihoods import Outputs
from tercet.predictive import PosteriorPredictive, Predictive
from tercet.predictive.copula import coupled
from tercet.predictive.joined import Joined
from tercet.predictive.shared_effects import SharedEffects
from tercet.predictive.shared_paths import Paths
from tercet.rows import NEW_GROUP, Rows
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.model.chronology import Chronology
from tercet.tabular.model.diagnostics import Diagnostics
from tercet.tabular.model.ensemble import Ensemble
from tercet.tabular.model.prediction import Drift, Prediction
from tercet.tabular.model.reading import Groups, read_rows
from tercet.tabular.model.regularities import Regularities
from tercet.tabular.model.threads import in_threads
from tercet.terms.member import Draws, concatenate

T = TypeVar("T")
Results = Callable[[Predictive], dict[str, Any]]

_BLOCK_ROWS = 1024  # so that only a few megabytes of draws exist at once
_ENCODED_CELLS = 2**21  # encoding has a fixed cost for each column, so it takes many blocks


@dataclass(frozen=True, kw_only=True)
class Fitted:
    """One ensemble for each target.

    Attributes:
        flat: Whether `y` had one axis.
        units: What stood beside each target's numbers. Files of formats 1 and 2 do not say.
        fingerprints: What recognises the training rows, if anything.
        conformal: What held-out rows showed, if intervals are to carry their guarantee.
        past_results: `(rows, targets)`: the results that training showed, on a coarse grid. A
            model of format 1 has none.
        correlation: Between the normal scores of the targets' errors, if they err together.
        regularities: What suggested experiments keep to. Older files have none.
    """

    encoder: TableEncoder
    ensembles: list[Ensemble]
    diagnostics: Diagnostics
    flat: bool
    units: tuple[str, ...] = ()
    groups: Groups | None = None
    fingerprints: Fingerprints | None = None
    conformal: Conformal | None = None
    past_results: np.ndarray | None = None
    correlation: np.ndarray | None = None
    regularities: Regularities | None = None
    chronology: Chronology | None = None

    @property
    def input_names(self) -> list[str]:
        """Every column that the fit was given, in order."""
        names = list(self.encoder.input_names)
        if self.groups is not None and self.groups.position is not None:
            names.insert(self.groups.position, self.groups.column)
        return names

    @property
    def targets(self) -> list[str]:
        return [each.target for each in self.diagnostics.targets]

    @property
    def time_name(self) -> str | None:
        return self.chronology and self.encoder.columns[self.chronology.column].name  # type: ignore[return-value]

    def ahead(self, periods: int) -> pd.DataFrame:
        """The inputs of every series' next periods."""
        lasts = [each.time.last_time for each in self.ensembles if each.time]
        if self.chronology is None or not lasts:
            raise TercetError(
                "this model has no column of time, so no periods lie ahead; fit one on a table "
                "with dates, or name the column as the time"
            )
        table = self.chronology.ahead(self.encoder, max(lasts), periods, self.groups is not None)
        if self.encoder.named:
            return table
        # A model of an array goes by position, and counts its columns without that of the groups.
        names = list(table.columns)
        if self.groups is not None:
            names[1] = None
        order: list[str | None] = list(self.encoder.input_names)
        if self.groups is not None and self.groups.position is not None:
            order.insert(self.groups.position, None)
        return (
            table.set_axis(names, axis=1).reindex(columns=order).set_axis(range(len(order)), axis=1)
        )

    def thinned(self, draws: int) -> Self:
        return replace(self, ensembles=[each.thinned(draws) for each in self.ensembles])

    def blocks(self, table: Any, first: int = 0) -> Iterator[Rows]:
        """`first` is the place of the table's first row in a longer one."""
        size = _BLOCK_ROWS * max(1, _ENCODED_CELLS // _BLOCK_ROWS // (len(self.encoder.source) + 1))
        for start in range(0, len(table), size):
            part = table if len(table) <= size else table[start : start + size]
            rows = read_rows(part, self.encoder, self.groups, first + start, self.chronology)
            rows = replace(rows, position=start + np.arange(len(rows)))
            for at in range(0, len(rows), _BLOCK_ROWS):
                yield rows.take(slice(at, at + _BLOCK_ROWS))

    def by_block(self, table: Any, compute: Callable[[Rows], T], n_jobs: int | None) -> list[T]:
        return in_threads(compute, self.blocks(table), n_jobs)

    def distribution(
        self, table: Any, n_jobs: int | None, y_sd: np.ndarray | None = None
    ) -> Predictive:
        """The whole predictive, in the targets' own units; with `y_sd`, that of their readings."""

        def of_block(rows: Rows) -> list[Prediction]:
            errors = [None] * len(self.ensembles) if y_sd is None else y_sd[rows.position].T
            pairs = zip(self.ensembles, errors, strict=True)
            return [each.predict(replace(rows, y_sd=sd), joint=True) for each, sd in pairs]

        by_target = zip(self.ensembles, *self.by_block(table, of_block, n_jobs), strict=True)
        dist = self._joined(
            ensemble.distribution(_outputs([b.outputs for b in blocks]), *_shared(blocks))
            for ensemble, *blocks in by_target
        )
        return dist if self.correlation is None else coupled(dist, self.correlation)

    def baseline_distribution(self, table: Any, n_jobs: int | None) -> Predictive:
        """The linear model's: Gaussian noise, recorded as the ensemble's target is."""

        def of_block(rows: Rows) -> list[Outputs]:
            return [ensemble.predict_baseline(rows) for ensemble in self.ensembles]

        by_target = zip(self.ensembles, *self.by_block(table, of_block, n_jobs), strict=True)
        return self._joined(
            replace(ensemble.assumption, noise="normal", hurdle=None)
            .likelihood.distribution(*_outputs(blocks))
            .pooled()
            for ensemble, *blocks in by_target
        )

    def results(
        self, table: Any, results: Results, n_jobs: int | None
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Each of `results` for the whole table, and the `extrapolating` flags."""

        def of_block(rows: Rows) -> tuple[dict[str, Any], np.ndarray]:
            predictions = [ensemble.predict(rows) for ensemble in self.ensembles]
            pairs = zip(self.ensembles, predictions, strict=True)
            dist = self._joined(ensemble.distribution(each.outputs) for ensemble, each in pairs)
            return results(dist), self.extrapolating(rows, predictions)

        found, flags = zip(*self.by_block(table, of_block, n_jobs), strict=True)
        joined = {name: np.concatenate([block[name] for block in found]) for name in found[0]}
        return joined, np.concatenate(flags)

    def tabulate(
        self, table: Any, results: Results, n_jobs: int | None, index: Any = None
    ) -> pd.DataFrame:
        """A column for each of `results`, or for each target and result, then `extrapolating`."""
        found, flags = self.results(table, results, n_jobs)
        return pd.DataFrame(self.by_target(found) | {"extrapolating": flags}, index, copy=False)

    def by_target(self, results: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """One column for each result and target. With several, a name starts with its target's."""
        targets = self.targets
        return {
            f"{target}_{name}" if len(targets) > 1 else name: values.reshape(len(values), -1)[:, at]
            for at, target in enumerate(targets)
            for name, values in results.items()
        }

    def extrapolating(self, rows: Rows, predictions: list[Prediction]) -> np.ndarray:
        flags = np.any([each.extrapolating for each in predictions], axis=0)
        if self.groups is not None and not self.groups.expects_new:
            return flags | (rows.group == NEW_GROUP) & ~self.ensembles[0].has_learnt(rows)
        return flags

    def _joined(self, by_target: Iterable[Predictive]) -> Predictive:
        """Targets along a last axis. Plain ones stay one mixture, which can pass through JAX."""
        dists: list[Any] = list(by_target)
        if self.flat:
            return dists[0]
        if not all(isinstance(each, PosteriorPredictive) and not each.effects for each in dists):
            return Joined.of(dists)
        return PosteriorPredictive(
            np.stack([each.draws for each in dists], axis=-1),
            np.stack([each.aleatoric_variance for each in dists], axis=-1),
        )


def summary_columns(
    dist: Predictive, level: float, conformal: Conformal | None = None
) -> dict[str, Any]:
    """The columns of `predict_table`."""
    parts, bounds = dist.moment_matched(), interval_of(dist, level, conformal)
    return {
        "mean": parts.mean(),
        "sd": parts.variance() ** 0.5,
        "aleatoric_sd": parts.aleatoric_variance**0.5,
        "epistemic_sd": parts.epistemic_variance**0.5,
        "lower": bounds[..., 0],
        "upper": bounds[..., 1],
    }


def _outputs(blocks: list[Outputs]) -> Outputs:
    return concatenate(list(map(Draws, blocks)), axis=-1).outputs


def _shared(blocks: list[Any]) -> tuple[SharedEffects | None, Drift | None]:
    drifts = [block.drift for block in blocks]
    if drifts[0] is None or not any(each.paths.sds.any() for each in drifts):
        return _effects(blocks) if any(each.effects.held.any() for each in blocks) else None, None
    sds, labels, places = (
        np.concatenate([getattr(each.paths, name) for each in drifts], axis=-1)
        for name in ("sds", "labels", "places")
    )
    paths = Paths(sds, labels, places, drifts[0].paths.roots)
    return _effects(blocks), Drift(_outputs([each.without_paths for each in drifts]), paths)


def _effects(blocks: list[Any]) -> SharedEffects:
    effects = [block.effects for block in blocks]
    loadings = np.concatenate([each.loadings for each in effects], axis=-1)
    labels = np.concatenate([each.labels[:, :1] for each in effects], axis=-1)
    held = np.concatenate([each.held for each in effects], axis=-1)
    return SharedEffects(held, loadings, np.broadcast_to(labels, loadings.shape))

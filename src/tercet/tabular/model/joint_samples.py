"""The predictive of a sum of rows, from joint samples.

In one sample all rows share a draw. The rows of one new group also share its effects, and rows that
extrapolate for one cause share that error. Forecasts share the paths of their series and the shock
of their date. Noise is drawn for each row by itself.
"""

import numpy as np

from tercet.likelihoods import Outputs
from tercet.predictive.shared_effects import SharedEffects
from tercet.rows import Rows
from tercet.tabular.model.ensemble import Ensemble

_VALUES_IN_ALL = 5e7  # rows times samples, which sets the time
_FEWEST_SAMPLES, _MOST_SAMPLES = 512, 8192
_SAMPLES_AT_ONCE = 256


def count_samples(rows: int) -> int:
    samples = np.clip(_VALUES_IN_ALL / rows, _FEWEST_SAMPLES, _MOST_SAMPLES)
    return int(samples) // _SAMPLES_AT_ONCE * _SAMPLES_AT_ONCE


def simulate(
    ensemble: Ensemble, rows: Rows, samples: int, seed: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """These rows' exact means, and their values in each sample, `(samples, rows)`.

    A sample is the same one in every block of a table; `seed` must differ from block to block.
    """
    outputs, effects, _, drift = ensemble.predict(rows, joint=True)
    assert effects is not None
    exact_means = ensemble.distribution(outputs).mean()
    outputs = drift.without_paths if drift else outputs
    generator = np.random.default_rng(seed)
    draws = np.arange(samples) % len(outputs.mean)
    means = outputs.mean[draws] - effects.held[draws] + _fresh_effects(effects, draws, seed[0])
    if drift:  # its sources are numbered after the effects'
        first = len(effects.loadings)
        means += drift.paths.drawn(
            draws, lambda at, label, count: _normals(seed[0], first + at, label, (count, samples))
        )
    values = np.empty_like(means)
    for start in range(0, samples, _SAMPLES_AT_ONCE):
        some = slice(start, start + _SAMPLES_AT_ONCE)
        shape = None if outputs.shape is None else outputs.shape[:, draws[some]]
        found = ensemble.within_limits(Outputs(means[some], outputs.variance[draws[some]], shape))
        values[some] = ensemble.by_draw(found, draws[some]).sample(generator)
    return exact_means, values


def _fresh_effects(effects: SharedEffects, draws: np.ndarray, target: int) -> np.ndarray:
    total = np.zeros((len(draws), effects.held.shape[1]))
    for source, (loading, labels) in enumerate(zip(effects.loadings, effects.labels, strict=True)):
        moved = np.flatnonzero(loading.any(axis=0))
        distinct, place = np.unique(labels[0, moved], return_inverse=True)
        if normal := [_normals(target, source, label, len(draws)) for label in distinct]:
            total[:, moved] += loading[:, moved][draws] * np.transpose(normal)[:, place]
    return total


def _normals(target: int, source: int, label: float, shape: int | tuple[int, int]) -> np.ndarray:
    """A label seeds its own numbers, so that it meets the same ones in every block."""
    seed = [target, source, int(label < 0), int(abs(label))]
    return np.random.default_rng(seed).standard_normal(shape)

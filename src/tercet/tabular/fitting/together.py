"""How far several targets err together, from the normal scores of their held-out rows."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from tercet.files.names import quote
from tercet.predictive.observation import EXACT
from tercet.predictive.scores import pit_range
from tercet.rows import Rows
from tercet.tabular.model.ensemble import Ensemble

_FEWEST_ROWS, _ENOUGH_ROWS, _MOST_ROWS = 8, 30, 2000
_FALSE_ALARM = 0.01  # how often independent targets are taken to err together
_FARTHEST_SCORE = 3.5  # so that one gross error does not set the correlation
_LEAST_EIGENVALUE = 1e-4
_DRAWS, _MOST_NAMED = 32, 6


def find_correlation(
    rows: Rows, ensembles: list[Ensemble], held_out: list[pd.Series]
) -> np.ndarray | None:
    """Between the targets' errors; None if none is beyond chance.

    Args:
        held_out: For each target, where its held-out values lay in their predictives, from 0 to 1,
            by the rows' `position`. A pair that shares too few uses training rows.
    """
    pairs = list(combinations(range(len(ensembles)), 2))
    if not pairs:
        return None
    some = rows.take(slice(None, None, 1 + len(rows) // _MOST_ROWS))
    trained = [_levels(each, some.of_target(at)) for at, each in enumerate(ensembles)]
    found, least = np.eye(len(ensembles)), -special.ndtri(_FALSE_ALARM / 2 / len(pairs))
    for pair in pairs:
        for source in (held_out, trained):
            levels = pd.concat([source[at] for at in pair], axis=1).dropna().to_numpy(float)
            if len(levels) >= _ENOUGH_ROWS:
                break
        scores = special.ndtri(levels).clip(-_FARTHEST_SCORE, _FARTHEST_SCORE)
        if len(scores) >= _FEWEST_ROWS and np.ptp(scores, axis=0).all():
            correlation = np.corrcoef(scores.T)[0, 1]
            if abs(correlation) > np.tanh(least / np.sqrt(len(scores) - 3)):  # Fisher's test
                found[pair] = found[pair[::-1]] = correlation
    if np.count_nonzero(found) == len(found):
        return None
    # Pairs that were measured apart may disagree, and the nearest sound matrix is then used.
    values, axes = np.linalg.eigh(found)
    found = axes * values.clip(min=_LEAST_EIGENVALUE) @ axes.T
    return found / np.sqrt(np.outer(found.diagonal(), found.diagonal()))


def describe_correlation(correlation: np.ndarray | None, names: tuple[str, ...]) -> list[str]:
    """A note for the fit's summary, if there are several targets."""
    if correlation is None:
        return ["The targets' errors show no correlation beyond chance."] * (len(names) > 1)
    pairs = sorted(combinations(range(len(names)), 2), key=lambda pair: -abs(correlation[pair]))
    listed = [
        f"{quote(names[a])} and {quote(names[b])}, {correlation[a, b]:.2f}"
        for a, b in pairs[:_MOST_NAMED]
        if round(correlation[a, b], 2)
    ]
    return [f"Targets err together, and joint samples follow. Correlations: {'; '.join(listed)}."]


def _levels(ensemble: Ensemble, rows: Rows) -> pd.Series:
    rows = rows.take(~np.isnan(rows.y) & (rows.side == EXACT))
    if not len(rows):
        return pd.Series()
    few = ensemble.thinned(_DRAWS)
    dist = few.distribution(few.predict(rows).outputs)
    return pd.Series(np.mean(pit_range(dist, rows.y), axis=0), rows.position)

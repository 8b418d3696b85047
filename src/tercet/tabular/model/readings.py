"""Any kind of target as a Gaussian reading on the networks' scale, for the terms that are exact."""

import numpy as np
import scipy.special

from tercet.predictive.observation import EXACT
from tercet.rows import Rows
from tercet.tabular.model.assumption import NOISES
from tercet.tabular.model.ensemble import Ensemble
from tercet.tabular.model.threads import in_threads
from tercet.terms.time.cells import Readings
from tercet.terms.time.noise import typical

BLOCK_ROWS = 1024
_LEAST_INFORMATION = 1e-3  # of a censored row, beside one that is not


def readings(ensemble: Ensemble, rows: Rows, as_seen: Rows, n_jobs: int | None = 1) -> Readings:
    """Each row against every draw of the networks, which are given the inputs `as_seen`.

    A row on an atom, such as a zero among costs, says nothing of the level, and is left out.
    """
    blocks = in_threads(
        lambda some: _readings(ensemble, rows.take(some), as_seen.take(some)),
        (slice(at, at + BLOCK_ROWS) for at in range(0, len(rows), BLOCK_ROWS)),
        n_jobs,
    )
    found = Readings(*(np.concatenate(each, axis=-1) for each in zip(*blocks, strict=True)))
    return found.take(np.isfinite(found.known))


def _readings(ensemble: Ensemble, rows: Rows, as_seen: Rows) -> Readings:
    outputs = ensemble.of_networks(ensemble.draws(as_seen), as_seen).outputs
    centre, noise = typical(NOISES[ensemble.assumption.noise], outputs)
    value, known = on_networks_scale(ensemble, rows)
    return Readings(
        time=rows.time,
        series=rows.series,
        residual=value - centre,
        centre=centre.mean(axis=0),
        noise=noise.mean(axis=0),
        known=known,
        weight=rows.weight,
    )


def on_networks_scale(ensemble: Ensemble, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Each target, less its known offset, as a Gaussian reading; and its further variance."""
    assumption = ensemble.assumption
    told, likelihood = assumption.with_terms(rows), assumption.likelihood
    if assumption.exposure is not None:
        value, known = _of_events(ensemble, rows)
        return value - told.offset, known
    # A later value may lie past a bound that training suggested.
    y = rows.y.clip(assumption.low, assumption.high) if _is_bounded(ensemble) else rows.y
    side = np.where(y == rows.y, rows.side, EXACT)
    is_ruled_out = likelihood.recording.rules_out(y, side)
    value, known = likelihood.to_networks_scale(y), np.zeros(len(y))
    seen = likelihood.observe(y[~is_ruled_out], side[~is_ruled_out])
    value[~is_ruled_out], sides = seen.value, np.zeros(len(y), int)
    if seen.width is not None:
        known[~is_ruled_out] = seen.width**2 / 12
    if seen.side is not None:
        sides[~is_ruled_out] = seen.side
    if (is_open := sides != EXACT).any():
        value[is_open], known[is_open] = _of_half_lines(
            ensemble, rows.take(is_open), value[is_open], sides[is_open]
        )
    is_atom = np.isin(sides, getattr(likelihood.noise, "sides", ())) & (side == EXACT)
    known[is_atom | ~np.isfinite(value)] = np.inf
    offset, error = (0 if each is None else each for each in (told.offset, told.error_variance))
    return value - offset, known + error


def _is_bounded(ensemble: Ensemble) -> bool:
    return ensemble.assumption.low is not None or ensemble.assumption.high is not None


def _of_half_lines(
    ensemble: Ensemble, rows: Rows, end: np.ndarray, side: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The Gaussian reading that would move the predictive N(m, v) as far as the half line does.

    With a = side (end - m) / sqrt(v) and the hazard h = phi(a) / Phi(-a), the mean moves by
    side h sqrt(v), and the variance loses the share r = h (h - a). That is a reading at
    m + side h sqrt(v) / r, with the further variance v (1 / r - 1) (Minka, 2001).
    """
    outputs = ensemble.predict(rows).outputs
    centre, noise = typical(NOISES[ensemble.assumption.noise], outputs)
    mean, sd = centre.mean(axis=0), np.sqrt(centre.var(axis=0) + noise.mean(axis=0))
    a = side * (end - mean) / sd
    hazard = np.sqrt(2 / np.pi) / scipy.special.erfcx(a / np.sqrt(2))
    share = np.clip(hazard * (hazard - a), _LEAST_INFORMATION, 1)
    return mean + side * hazard * sd / share, sd**2 * (1 / share - 1)


def _of_events(ensemble: Ensemble, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """A reading of the log mean. With c the events' own variance over the squared mean m,

        log m + (1 + c) log((y / m + c) / (1 + c))

    is log y where events are many, and a step of Fisher scoring, log m + y / m - 1, where few.
    """
    outputs = ensemble.predict(rows).outputs
    log_mean = outputs.mean.mean(axis=0)
    shape = None if outputs.shape is None else outputs.shape.mean(axis=1)
    dist = ensemble.assumption.likelihood.distribution(log_mean, 1e-9 + 0 * log_mean, shape)
    own = dist.variance() / (mean := np.exp(log_mean)) ** 2
    value = log_mean + (1 + own) * np.log((np.maximum(rows.y, 0) / mean + own) / (1 + own))
    return value, np.where(rows.side == EXACT, own, np.inf)

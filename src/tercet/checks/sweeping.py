"""Fit the estimator at several temperatures, and compare them on held-out rows."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tercet.checks import impossible, observations
from tercet.checks.folds import Splitter
from tercet.checks.labelled import LabelledRows, some_of
from tercet.checks.plug_in import plug_in_predictive
from tercet.checks.predicted import new_group_clusters
from tercet.checks.staged_networks import sweep_network
from tercet.checks.temperature import TemperatureSweep, compare_temperatures, read_grid
from tercet.errors import TercetError, require_level
from tercet.files.names import quote
from tercet.stages.network import StagedNetwork
from tercet.tabular.model.reading import read_rows
from tercet.tabular.settings import Settings
from tercet.training.batch import Batch

if TYPE_CHECKING:
    from tercet.tabular.regressor import StagedRegressor

TEMPERATURES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0)
_FEWEST_ROWS = 10
_SHARE_SET_ASIDE = 0.2
_MOST_SCORED = 2000  # enough to compare temperatures; each row is scored against every draw


def temperature_sweep(
    model: "StagedRegressor | StagedNetwork",
    X: Any,
    y: Any,
    X_test: Any = None,
    y_test: Any = None,
    temperatures: Iterable[float] | None = None,
    *,
    sample_weight: Any = None,
    censored: Any = None,
    groups: Any = None,
    test_weight: Any = None,
    test_censored: Any = None,
    level: float = 0.9,
) -> TemperatureSweep:
    """Fit copies of `model` at several temperatures, and score each on the test rows.

    The mean and variance stages run once. Each temperature then reruns the posterior stage, with
    the same random numbers. `model` itself is left as it is.

    The fit whose temperature is nearest the model's own is the reference. It says which rows are
    extrapolating, and its centre is the point fit of the plug-in predictive. The warm start is not
    used for that, since it is only briefly trained.

    Args:
        model: for a `StagedNetwork`, `X` and `y` are as in its `fit`, and no row is flagged.
        X_test, y_test: by default a fifth of `X` is set aside, as a fit would to judge itself:
            whole units, or else the latest dates, or else rows at random.
        temperatures: by default 1/8, 1/4, 1/2, 1, 2 and 4.
        sample_weight, censored, groups: of the training rows, as in `fit`.
        test_weight, test_censored: the same, of the test rows.
        level: of the intervals whose coverage is reported.
    """
    require_level("level", level)
    grid = read_grid(TEMPERATURES if temperatures is None else temperatures)
    if isinstance(model, StagedNetwork):
        if groups is not None:
            raise TercetError("a StagedNetwork takes no groups; give other units as X_test")
        given = Batch(X_test, y_test, test_weight, test_censored)
        return sweep_network(model, Batch(X, y, sample_weight, censored), given, grid, level)
    observations.require_posterior(model)
    positive = model.target_scale == "log"
    rows = LabelledRows.to_fit(X, y, sample_weight, censored, positive)
    splitter, clusters, description = Splitter.like_the_fit(rows, groups), None, ""
    if X_test is None and y_test is None:
        training, held_out = _set_aside(splitter, Settings.of(model).seed)
        rows, test = splitter.rows.take(training), splitter.rows.take(held_out)
        clusters, description = splitter.clusters[held_out], _describe(splitter, rows, test)
    else:
        try:  # before the fits, which take long
            test = LabelledRows.to_fit(X_test, y_test, test_weight, test_censored, positive)
            test = _like(test, rows)
            read_rows(test.X, splitter.encoder, splitter.groups)
        except TercetError as error:
            raise TercetError(f"in the test rows: {error}") from error

    fits = model.fit_temperatures(**rows.fit_arguments(), temperatures=grid, groups=groups)
    predictives = [fit.predict_distribution(test.X) for fit in fits]
    reference = np.argmin(abs(np.log(grid) - np.log(model.temperature)))
    seen, sides = test.shaped(test.y), test.shaped(test.sides)
    # The temperatures share their bounds, so a row outside them cannot tell them apart.
    outside = impossible.ruled_out(predictives[reference], seen, sides)
    impossible.warn(outside, seen, test.labels, "Such rows are not scored.")
    sweep = compare_temperatures(
        dict(zip(grid, predictives, strict=True)),
        seen,
        plug_in_predictive(predictives[reference]),
        extrapolating=fits[reference].extrapolating(test.X),
        sample_weight=test.weights * (outside == "").reshape(len(test), -1).all(axis=1),
        censored=sides,
        groups=new_group_clusters(fits[reference], test.X) if clusters is None else clusters,
        level=level,
    )
    return replace(sweep, description=description)


def _set_aside(splitter: Splitter, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows to fit on, and those to score."""
    if (count := len(splitter.rows)) < _FEWEST_ROWS:
        raise TercetError(
            f"setting rows aside needs at least {_FEWEST_ROWS}; got {count}. "
            "Give the rows to score on as well"
        )
    # A long table can spare more single rows than are needed, but never more units or dates.
    share = min(_SHARE_SET_ASIDE, _MOST_SCORED / count if splitter.by == "row" else 1)
    training, held_out = splitter.set_aside(share, np.random.default_rng(seed))
    return training, held_out[some_of(len(held_out), _MOST_SCORED)]


def _describe(splitter: Splitter, training: LabelledRows, test: LabelledRows) -> str:
    which = {
        "row": "chosen at random",
        "group": f"of other groups in {quote(splitter.column)}",
        "time": f"that come later in {quote(splitter.column)}",
    }
    return f"Fitted on {len(training):,} rows, and scored on {len(test):,} {which[splitter.by]}."


def _like(test: LabelledRows, training: LabelledRows) -> LabelledRows:
    """With the targets in training's order and shape."""
    names = training.names
    if len(test.names) != len(names):
        raise TercetError(f"y has {len(test.names)} targets, not {len(names)} as in training")
    order = [test.names.index(name) for name in names] if {*names} == {*test.names} else slice(None)
    y, sides = test.y[:, order], test.sides[:, order]
    return replace(test, y=y, sides=sides, names=names, flat=training.flat)

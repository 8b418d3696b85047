"""Fit a model at several temperatures, and compare them on held-out rows."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from tercet.checks import impossible, observations
from tercet.checks.folds import Refitter
from tercet.checks.plug_in import plug_in_predictive
from tercet.checks.predicted import with_shared_errors
from tercet.checks.reading import by_output, predict_readings, read_known, some_of
from tercet.checks.temperature import TemperatureSweep, compare_temperatures, read_grid
from tercet.ensemble.protocol import Model, Outline
from tercet.errors import TercetError, require_level
from tercet.files.names import quote
from tercet.rows import Rows

TEMPERATURES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0)
_FEWEST_ROWS = 10
_SHARE_SET_ASIDE = 0.2
_MOST_SCORED = 2000  # enough to compare temperatures; each row is scored against every draw


def temperature_sweep(
    model: Model,
    X: Any,
    y: Any,
    X_test: Any = None,
    y_test: Any = None,
    temperatures: Iterable[float] | None = None,
    *,
    sample_weight: Any = None,
    censored: Any = None,
    groups: Any = None,
    y_sd: Any = None,
    test_weight: Any = None,
    test_censored: Any = None,
    test_sd: Any = None,
    level: float = 0.9,
) -> TemperatureSweep:
    """Fit copies of `model` at several temperatures, and score each on the test rows.

    The mean and variance stages run once. Each temperature then reruns the posterior stage, with
    the same random numbers. `model` itself is left as it is.

    The fit whose temperature is nearest the model's own is the reference. It says which rows are
    extrapolating, and its centre is the point fit of the plug-in predictive. The warm start is not
    used for that, since it is only briefly trained.

    Args:
        model: a `StagedRegressor` or a `StagedNetwork`. `X` and `y` are as in its `fit`.
        X_test, y_test: by default a fifth of `X` is set aside, as a fit would to judge itself:
            whole groups, or else the latest dates, or else rows at random.
        temperatures: by default 1/8, 1/4, 1/2, 1, 2 and 4.
        sample_weight, censored, groups, y_sd: of the training rows, as in `fit`.
        test_weight, test_censored, test_sd: the same, of the test rows.
        level: of the intervals whose coverage is reported.
    """
    require_level("level", level)
    grid = read_grid(TEMPERATURES if temperatures is None else temperatures)
    observations.require_posterior(model)
    refitter = Refitter.of(model, X, y, sample_weight, censored, groups, y_sd)
    if is_set_aside := X_test is None and y_test is None:
        training, test, description = _set_aside(refitter)
    elif X_test is None or y_test is None:
        raise TercetError("give both X_test and y_test, or neither")
    else:
        training, description = np.arange(len(refitter.key)), ""
        try:  # before the fits, which take long
            like = Outline(targets=list(refitter.rows.names), units=refitter.rows.units)
            test = read_known(model, X_test, y_test, test_weight, test_censored, like, test_sd)
            refitter.found.check_inputs(test.inputs)
        except TercetError as error:
            raise TercetError(f"in the test rows: {error}") from error

    fits = refitter.refit(training, grid)
    predictives = [by_output(predict_readings(fit, test), test) for fit in fits]
    reference = int(np.argmin(abs(np.log(grid) - np.log(model.temperature))))
    test = test if is_set_aside else with_shared_errors(fits[reference].outline(), test)
    # The temperatures share their bounds, so an outcome outside them cannot tell them apart.
    dist = predictives[reference]
    outside = impossible.ruled_out(dist, impossible.with_gaps_filled(dist, test.y), test.side)
    impossible.warn(outside, test.y, test.label, "Such rows are not scored.")
    sweep = compare_temperatures(
        dict(zip(grid, predictives, strict=True)),
        np.where(outside == "", test.y, np.nan),
        plug_in_predictive(dist),
        extrapolating=fits[reference].extrapolating(test.inputs),
        sample_weight=test.weight,
        censored=test.side,
        groups=test.group_key,
        level=level,
    )
    return replace(sweep, description=description)


def _set_aside(refitter: Refitter) -> tuple[np.ndarray, Rows, str]:
    """As a fit judges itself: the places of the rows to fit on, those to score, and a sentence."""
    if (count := len(refitter.key)) < _FEWEST_ROWS:
        raise TercetError(
            f"setting rows aside needs at least {_FEWEST_ROWS}; got {count}. "
            "Give the rows to score on as well"
        )
    if refitter.by == "row" and refitter.found.date_column is not None:
        refitter = refitter.by_time(refitter.found.date_column, gaps_first=True)
    # A long table can spare more single rows than are needed, but never more groups or dates.
    share = min(_SHARE_SET_ASIDE, _MOST_SCORED / count if refitter.by == "row" else 1)
    training, held_out = refitter.set_aside(share)
    test = refitter.rows.take(held_out[some_of(len(held_out), _MOST_SCORED)])
    which = {
        "row": "chosen at random",
        "group": f"of other groups in {quote(refitter.column)}",
        "time": f"that come later in {quote(refitter.column)}",
    }
    sizes = f"Fitted on {len(training):,} rows, and scored on {len(test):,}"
    return training, test, f"{sizes} {which[refitter.by]}."

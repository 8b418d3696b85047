"""Check what `fit` and `predict` are given, once, at the boundary."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from tercet.errors import TercetError
from tercet.files.frames import from_dicts, to_pandas
from tercet.files.limits import MAX_TARGETS
from tercet.files.names import find_columns, list_names, quote
from tercet.files.numbers import UNITS, find_unit, read_errors
from tercet.predictive.observation import EXACT, sides_of
from tercet.rows import Rows
from tercet.tabular.detecting.target_cells import read_target
from tercet.tabular.settings import Settings

FEWEST_ROWS = 2


def as_table(X: Any) -> Any:
    """A pandas DataFrame if the columns have names, or else a 2-D array of numbers or text."""
    if isinstance(X := to_pandas(from_dicts(X)), pd.DataFrame):
        if not len(X):
            raise TercetError("the table has no rows")
        return X
    if X is None or np.isscalar(X):
        raise TercetError(f"X must be a table, an array, a dict or a list of dicts; got {quote(X)}")
    array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    if array.dtype == object and not all(map(pd.api.types.is_scalar, array.flat)):
        return array.astype(float)  # fails, naming the cell's type
    return array


def read_labelled(
    X: Any, y: Any, sample_weight: Any, censored: Any, positive: bool = False, y_sd: Any = None
) -> Rows:
    """The rows that have some target and a weight above zero, if a fit can learn from them."""
    X = as_table(X)
    label = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(X))
    rows = replace(read_outcomes(y, sample_weight, censored, label, y_sd=y_sd), inputs=X)
    _require_values(rows)
    is_used = (rows.weight > 0) & ~np.isnan(rows.y).all(axis=1)
    rows = rows if is_used.all() else rows.take(is_used)
    require_learnable(rows, positive)
    return rows


def read_outcomes(
    y: Any,
    sample_weight: Any,
    censored: Any,
    label: pd.Index,
    names: list[str] | None = None,
    y_sd: Any = None,
    units: Sequence[str] = (),
) -> Rows:
    """All but the inputs, for as many rows as there are labels. A gap in a target is NaN.

    Given a fitted model's `names` for the targets, they come in that order. The columns of
    `censored` and `y_sd` go by those names if they have them, or else follow those of `y`. A target
    may be written bare, or in that model's `units`.
    """
    y, censored, y_sd = map(_as_pandas, (y, censored, y_sd))
    if names and (places := _find_targets(y, names)):
        censored, y_sd = (_reordered(each, names, places, y.shape) for each in (censored, y_sd))
        y = y.iloc[:, places]
    read = _read_targets(y)
    if len(read.names) != len(names := names or list(read.names)):
        raise TercetError(f"y has {len(read.names)} targets, not {len(names)} as in training")
    for name, unit, trained in zip(names, read.units, units, strict=False):
        if unit and trained and unit != trained:
            raise TercetError(
                f"the target {quote(name)} is in {quote(unit)} here, but was in {quote(trained)} "
                "in training; write it in that unit"
            )
    if len(targets := read.y) != len(label):
        raise TercetError(f"X has {len(label):,} rows but y has {len(targets):,}")
    side = np.where(read.side != EXACT, read.side, sides_of(censored, targets.shape))
    return replace(
        read,
        side=side * ~np.isnan(targets),
        y_sd=_known_errors(read.y_sd, y_sd, targets),
        weight=_read_weights(sample_weight, len(label)),
        label=label,
        position=np.arange(len(label)),
        names=tuple(names),
    )


def read_y_sd(y_sd: Any, shape: tuple[int, ...]) -> np.ndarray:
    """As `(rows, targets)`, from one number, one for each row, or one for each row and target."""
    try:
        given = np.asarray(to_pandas(y_sd), float)
    except (TypeError, ValueError) as error:
        raise TercetError(f"y_sd must hold numbers: {error}") from error
    if given.shape not in ((), shape[:1], shape):
        raise TercetError(f"y_sd must be one number, or be shaped like y; got {given.shape}")
    given = np.broadcast_to(given[:, None] if given.ndim == 1 else given, shape)
    if (is_bad := (given < 0) | np.isinf(given)).any():
        raise TercetError(
            f"y_sd must be finite and not negative; it is {given[is_bad][0]:g} in row "
            f"{is_bad.any(axis=1).argmax()}"
        )
    return given


def require_compatible(rows: Rows, settings: Settings) -> None:
    """Refuse what the user knows, where it cannot hold for these targets."""
    roles = settings.roles
    if roles.prior_mean is not None and len(rows.names) > 1:
        raise TercetError(f"prior_mean is for one target; got {list_names(list(rows.names))}")
    if rows.y_sd is not None and roles.exposure is not None:
        raise TercetError("y_sd cannot go with an exposure, which sets the spread by itself")


def require_learnable(rows: Rows, positive: bool) -> None:
    """`positive` is for a log scale."""
    if len(rows.names) > MAX_TARGETS:
        raise TercetError(f"y must have 1 to {MAX_TARGETS} columns; got {len(rows.names):,}")
    if len(rows) < FEWEST_ROWS:
        raise TercetError(f"a fit needs at least {FEWEST_ROWS} rows; got n_samples={len(rows)}")
    _require_values(rows, FEWEST_ROWS)
    if ((rows.side != EXACT) | np.isnan(rows.y)).all(axis=0).any():
        raise TercetError("every row is censored; some rows must show the target itself")
    if positive and np.nanmin(rows.y) <= 0:
        raise TercetError(
            f"target_scale='log' needs positive targets, but {np.sum(rows.y <= 0):,} are not; "
            f"the least is {np.nanmin(rows.y):g}"
        )


def check_groups(groups: Any, rows: int) -> None:
    if np.ndim(groups) and np.shape(groups) != (rows,):
        raise TercetError(
            f"groups must be the name of a column, or one label for each of the {rows:,} rows; got "
            f"shape {np.shape(groups)}"
        )


def labels_of(groups: Any, X: Any) -> Any:
    """Each row's label, from `groups` as `fit` takes it: the labels, or their column in `X`."""
    if groups is None or np.ndim(groups):
        return groups
    table = pd.DataFrame(X)
    if isinstance(X, np.ndarray) and not str(groups).isdigit():
        table = table.add_prefix("x")
    [position] = find_columns([str(groups)], list(map(str, table.columns)))
    return table.iloc[:, position]


def _as_pandas(given: Any) -> Any:
    return given.to_pandas() if hasattr(given, "to_pandas") else given


def _find_targets(table: Any, names: list[str]) -> list[int] | None:
    """The place of each target among the columns; None unless a DataFrame names them all."""
    if not isinstance(table, pd.DataFrame):
        return None
    try:
        return find_columns(names, list(map(str, table.columns)))
    except TercetError:
        return None


def _reordered(given: Any, names: list[str], places: list[int], shape: tuple[int, ...]) -> Any:
    """`places` are those of the targets in `y`, which has this `shape`."""
    if own := _find_targets(given, names):
        return given.iloc[:, own]
    return pd.DataFrame(given).iloc[:, places] if np.shape(given) == shape else given


def _require_values(rows: Rows, fewest: int = 1) -> None:
    for name, count in zip(rows.names, (~np.isnan(rows.y)).sum(axis=0), strict=True):
        if count < fewest:
            but = f" but {count}" if count else ""
            raise TercetError(f"the target {quote(name)} is missing (NaN) in every row{but}")


def _known_errors(written: np.ndarray, y_sd: Any, y: np.ndarray) -> np.ndarray | None:
    """A reading that states no error gets the root mean square of its target's others."""
    errors = written if y_sd is None else read_y_sd(y_sd, y.shape)
    errors = np.where(np.isnan(y), np.nan, np.where(np.isnan(errors), written, errors))
    if not (errors > 0).any():
        return None
    usual = np.sqrt(np.nansum(errors**2, axis=0) / np.maximum(np.isfinite(errors).sum(axis=0), 1))
    return np.where(np.isnan(errors), usual, errors)


def _read_targets(y: Any) -> Rows:
    """With the censoring, errors and units of texts such as `<0.5` and `9 ± 2 kg`."""
    if y is None:
        raise TercetError("StagedRegressor requires y to be passed, but the target y is None")
    if not isinstance(y, pd.Series | pd.DataFrame):
        y = check_array(y, dtype=None, ensure_2d=False, ensure_all_finite=False, input_name="y")
        y = pd.Series(y) if y.ndim == 1 else pd.DataFrame(y).add_prefix("y")
    flat = y.ndim == 1
    table = y.to_frame("y" if y.name in (None, "") else y.name) if flat else y
    names = [str(name) for name in table.columns]
    if not 1 <= len(set(names)) == len(names):
        raise TercetError(f"y must have columns with different names; got {list_names(names)}")
    try:
        columns = [(*read_target(cells), read_errors(cells)) for _, cells in table.items()]
    except TercetError as error:
        raise TercetError(f"the target must be numeric, but {error}") from error
    values, limits, errors = map(np.column_stack, zip(*columns, strict=True))
    known = table.attrs.get(UNITS, {})
    units = tuple(known.get(name) or find_unit(cells) for name, cells in table.items())
    return Rows(
        inputs=None, y=values, side=limits, y_sd=errors, names=tuple(names), units=units, flat=flat
    )


def _read_weights(given: Any, rows: int) -> np.ndarray:
    weight = np.asarray(1 if given is None else given, float)
    if weight.shape not in ((), (rows,)):
        raise TercetError(f"sample_weight must have shape ({rows},); got {weight.shape}")
    if not np.all(np.isfinite(weight) & (weight >= 0)):
        raise TercetError("sample_weight must be finite and not negative")
    if not weight.any():
        raise TercetError("every sample_weight is zero, so there is no row to learn from")
    return np.broadcast_to(weight, (rows,))

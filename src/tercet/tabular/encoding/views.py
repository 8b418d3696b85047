"""What a member sees of the encoded columns: all of them, or a digest of a very wide table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tercet.tabular.encoding.decades import find_log_knees
from tercet.tabular.encoding.scaling import Scaling

# Between these widths a table is digested if it has too few rows for each column.
_ALWAYS_WHOLE, _NEVER_WHOLE, _ROWS_PER_COLUMN = 128, 512, 10
_MOST_CHOSEN, _COMPONENTS = 256, 24  # a digest's size, which keeps the networks' steps short
_ROWS_PER_CHOSEN = 5
_LOOK_AHEAD = 8  # a step of selection that does not pay may open the way to one that does
_LEAST_KEPT_VARIANCE = 0.4  # of a principal axis, on unseen rows beside seen ones
_COLUMN_MULTIPLE = 4  # so that tables of about the same width share compiled code


@dataclass(frozen=True, kw_only=True)
class View:
    """The scaled `columns`, then projections on `components`, then zeros up to `width`.

    Attributes:
        components: `(encoded columns, count)`.
    """

    scaling: Scaling
    columns: np.ndarray
    components: np.ndarray
    width: int

    @classmethod
    def of(cls, scaling: Scaling, columns: np.ndarray, components: np.ndarray) -> "View":
        width = _COLUMN_MULTIPLE * max(
            1, -(-(len(columns) + components.shape[1]) // _COLUMN_MULTIPLE)
        )
        return cls(scaling=scaling, columns=columns, components=components, width=width)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        scaled, seen = self.scaling(values), np.zeros((len(values), self.width))
        chosen, count = len(self.columns), self.components.shape[1]
        seen[:, :chosen] = scaled[:, self.columns]
        seen[:, chosen : chosen + count] = scaled @ self.components
        return seen


def fit_views(
    values: np.ndarray,
    continuous: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    hidden: Sequence[int] = (),
) -> list[View]:
    """The plain view, and then the one with compressed tails if it differs.

    Neither depends on the `hidden` columns. Those that act through their logarithms are logged.
    """
    rows, width = values.shape
    if width <= min(max(_ALWAYS_WHOLE, rows / _ROWS_PER_COLUMN), _NEVER_WHOLE):
        is_seen = ~np.isin(np.arange(width), hidden)
        knees = find_log_knees(values, continuous & is_seen & (width <= _ALWAYS_WHOLE), y)
        plain = Scaling.fit(values, continuous, weight, False, knees.plain)
        compressed = Scaling.fit(values, continuous, weight, True, knees.any_scale)
        scalings = [plain, compressed] if (compressed.knee != plain.knee).any() else [plain]
        columns = _continuous_first(np.flatnonzero(is_seen), continuous)
        return [View.of(scaling, columns, np.zeros((width, 0))) for scaling in scalings]
    compressed = Scaling.fit(values, continuous, weight, True)
    scaled = compressed(values)
    scaled[:, list(hidden)] = 0
    columns = _continuous_first(_select(scaled, y), continuous)
    components = _components(scaled)
    components[list(hidden)] = 0
    return [View.of(compressed, columns, components)]


def scaling_of_distances(views: Sequence[View], is_curved: bool) -> Scaling | None:
    """That through which every member sees the columns, if it bends any of them.

    All members of a target on a curved scale read the last view.
    """
    if is_curved:
        return views[-1].scaling
    knee = views[0].scaling.knee
    return views[0].scaling if knee.any() and len(knee) <= _ALWAYS_WHOLE else None


def _continuous_first(columns: np.ndarray, continuous: np.ndarray) -> np.ndarray:
    """A network gives periodic features to its leading inputs, and a flag has no use for them."""
    return columns[np.argsort(~continuous[columns], kind="stable")]


def _select(scaled: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Forward selection among the columns and their squares, stopped by the extended BIC.

    The k-th choice scores (n - k - 1) log(RSS before / RSS after) - log n - 2 log(candidates / k),
    after Chen and Chen (2008). The last term charges for the number of candidates. A column
    chosen by luck would make the members sure of something false, and their leave-one-out scores
    could not show it.
    """
    rows, width = scaled.shape
    candidates = np.hstack([scaled, scaled**2], dtype=np.float32)
    candidates -= candidates.mean(axis=0)
    whole = np.einsum("ij,ij->j", candidates, candidates).astype(float)
    left, residual = whole.copy(), y - y.mean()
    basis, scores = np.zeros((rows, 0)), [0.0]
    chosen: list[int] = []
    while len(chosen) < min(
        _MOST_CHOSEN, rows // _ROWS_PER_CHOSEN, np.argmax(scores) + _LOOK_AHEAD
    ):
        usable = left > 1e-3 * whole + 1e-9
        gains = (residual.astype(np.float32) @ candidates) ** 2 / np.where(usable, left, np.inf)
        if not gains.max() > 1e-10 * rows:
            break
        best = int(gains.argmax())
        direction = candidates[:, best] - basis @ (basis.T @ candidates[:, best])
        direction /= np.linalg.norm(direction)
        before, residual = residual @ residual, residual - direction * (direction @ residual)
        left -= (direction.astype(np.float32) @ candidates) ** 2
        basis = np.column_stack([basis, direction])
        chosen.append(best % width)
        fit = (rows - len(chosen) - 1) * np.log(before / (residual @ residual + 1e-30))
        scores.append(scores[-1] + fit - np.log(rows) - 2 * np.log(2 * width / len(chosen)))
    return np.unique(np.array(chosen[: np.argmax(scores)], int))


def _components(scaled: np.ndarray) -> np.ndarray:
    """The leading principal axes, for what many columns say together. The first has unit sd.

    An axis found by luck spreads the training rows but not new ones, which would then all lie
    where the members have seen nothing. So only as many are kept as hold up on unseen rows.
    """
    unseen, seen = np.split(scaled, [max(1, len(scaled) // 4)])
    axes = _principal_axes(seen, min(_COMPONENTS, len(seen)))
    unseen_square, seen_square = (np.mean((rows @ axes) ** 2, axis=0) for rows in (unseen, seen))
    count = int(np.cumprod(unseen_square > _LEAST_KEPT_VARIANCE * seen_square).sum())
    if not count:
        return axes[:, :0]
    axes = _principal_axes(scaled, count)
    return axes / np.sqrt(np.mean((scaled @ axes[:, 0]) ** 2))


def _principal_axes(rows: np.ndarray, count: int) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(rows, count, random_state=0)[2].T

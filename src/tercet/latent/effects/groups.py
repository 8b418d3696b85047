"""Each row's group, and what the groups can and cannot tell apart."""

from typing import Any

import numpy as np
import pandas as pd

from tercet.errors import TercetError
from tercet.files.names import list_names, quote
from tercet.latent.variational.group_data import label_codes
from tercet.predictive.numerics import Array

# Of standardised columns: what is left within groups below this size is rounding.
ROUNDING = 1e-7


def require_one_group(names: list[str]) -> None:
    """Refuse several group columns: the errors rest on groups that share no row or effect."""
    if len(names) != 1:
        raise TercetError(
            f"crossed or nested groups are not supported; got {list_names(names)}. Keep one as "
            "the group (the outermost, if they are nested), and make any that crosses it a "
            "category among the fixed effects"
        )


def read_groups(groups: Any, rows: int) -> tuple[Array, pd.Index]:
    """Each row's group as a number, and the sorted labels. Refuses several group columns."""
    return label_codes(_one_column(groups), rows)


def _one_column(groups: Any) -> Any:
    if not hasattr(groups, "columns"):
        return groups
    require_one_group(list(groups.columns))
    return groups[groups.columns[0]]


def find_groups(known: pd.Index, groups: Any, rows: int) -> Array:
    """Each row's place among the `known` labels, or a negative number for each new group."""
    groups = _one_column(groups)
    labels = np.asarray(groups, dtype=None if hasattr(groups, "dtype") else object)
    if labels.shape not in ((), (rows,)):
        raise TercetError(f"groups must have one label per row, ({rows},); got {labels.shape}")
    labels = np.broadcast_to(labels, rows)
    found = known.get_indexer(labels)
    # A label is the same group whether it was read as 308 or as "308".
    spelt = {str(label): number for number, label in enumerate(known)}
    found[found < 0] = [spelt.get(str(label), -1) for label in labels[found < 0]]
    new = np.flatnonzero(found < 0)
    codes = pd.factorize(labels[new])[0]
    # A row without a label is a group of its own.
    found[new] = -1 - np.where(codes < 0, len(new) + np.arange(len(new)), codes)
    return found


class Projection:
    """Least squares on the columns `w`, separately in each group: w_i = U_i R_i, U_i' U_i = I.

    Attributes:
        root: each R_i, `(groups, q, q)`.
        seen: `(groups, q)`, false for the rows of R_i that are zero, as the group has too few
            distinct rows.
    """

    def __init__(self, w: Array, codes: Array) -> None:
        self._codes = codes
        values, vectors = np.linalg.eigh(self._products(w, w))
        self.seen = values > ROUNDING**1.5 * values[:, -1:]
        lengths = np.sqrt(np.where(self.seen, values, 1.0))
        self.root = (self.seen * lengths)[:, :, None] * vectors.mT
        self._directions = np.einsum("na,nab->nb", w, vectors[codes]) * (self.seen / lengths)[codes]

    def split(self, columns: Array) -> tuple[Array, Array]:
        """Each group's coordinates U_i' columns `(groups, q, k)`, and what is left `(rows, k)`."""
        between, within = self._products(self._directions, columns), columns.copy()
        for axis, direction in enumerate(self._directions.T):
            within -= direction[:, None] * between[self._codes, axis]
        return between, within

    def _products(self, left: Array, right: Array) -> Array:
        sums = [[np.bincount(self._codes, a * b) for b in right.T] for a in left.T]
        return np.moveaxis(np.array(sums), -1, 0)


def within_directions(projection: Projection, x: Array) -> Array:
    """An orthonormal basis `(rows, rank)` of what the groups' own effects leave of `x`."""
    directions, strength, _ = np.linalg.svd(projection.split(x)[1], full_matrices=False)
    return directions[:, strength > ROUNDING * np.sqrt(len(x))]


def require_spare_groups(x: Array, codes: Array) -> None:
    """Refuse columns that could give each group any mean, which leaves no scatter to measure."""
    groups = codes.max() + 1
    if groups > x.shape[1]:
        return
    within = within_directions(Projection(np.ones((len(x), 1)), codes), x).shape[1]
    if groups <= (constant := x.shape[1] - within):
        raise TercetError(
            "the variance between groups needs more groups than columns that are constant within "
            f"them, the intercept included; got {groups} and {constant}"
        )


def require_slopes_within(columns: Array, names: list[str], codes: Array) -> None:
    """Refuse a slope on a column that no group ever sees change."""
    within = Projection(np.ones((len(codes), 1)), codes).split(columns)[1]
    constant = within.std(axis=0) <= ROUNDING * columns.std(axis=0)
    if constant.any():
        raise TercetError(
            f"{quote(names[constant.argmax()])} never changes within a group, so a group can have "
            "no slope of its own on it"
        )

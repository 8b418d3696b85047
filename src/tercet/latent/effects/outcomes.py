"""Outcomes that a random-effects model cannot use, and why."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.optimize

from tercet.errors import TercetError
from tercet.files.cells import refuse_first
from tercet.files.names import list_names
from tercet.latent.effects.design import as_column
from tercet.predictive.numerics import Array


def read_trials(family: str, trials: Any, rows: int) -> Array:
    """The trials behind each row; one where none are given."""
    if trials is not None and family != "binomial":
        raise TercetError(f"trials belong to the binomial family; got them with {family!r}")
    column = as_column("trials", 1 if trials is None else trials, rows)
    bad = (column < 1) | (column % 1 != 0)
    refuse_first(column, bad.to_numpy(), "but trials must be whole numbers of at least 1")
    return column.to_numpy()


def require_counts(family: str, y: pd.Series, trials: Array) -> None:
    bad = (y < 0) | (y % 1 != 0)
    refuse_first(y, bad.to_numpy(), f"but {family} outcomes are counts: 0, 1, 2 and so on")
    if family == "binomial":
        advice = "without trials" if (trials == 1).all() else "beyond its trials"
        complaint = f"{advice}; a binomial outcome is 0 or 1, or a count out of the trials given"
        refuse_first(y, y.to_numpy() > trials, complaint)


def require_replicates(family: str, codes: Array, trials: Array) -> None:
    """Refuse groups of one observation, where the group's effect looks just like noise."""
    if family != "poisson" and np.bincount(codes, trials).max() == 1:
        raise TercetError(
            "every group has a single observation, so the variance between groups cannot be told "
            "from the noise within them; is this the right group column?"
        )


def extremes(family: str, y: Array, trials: Array) -> Array:
    """-1 where a count could not be lower, 1 where it could not be higher, and otherwise 0."""
    return ((family == "binomial") & (y == trials)).astype(float) - (y == 0)


def require_mixed_group(extreme: Array, codes: Array) -> None:
    """Refuse counts that the groups alone separate."""
    if extreme[0] != 0 and (extreme == extreme[0]).all():
        what = "zero" if extreme[0] < 0 else "a success"
        raise TercetError(
            f"every outcome is {what} (complete separation), so nothing can be fitted"
        )
    if (np.abs(np.bincount(codes, extreme)) == np.bincount(codes)).all():
        raise TercetError(
            "each group has only successes or only failures (separation by group), so "
            "'group_variance' has no finite estimate"
        )


def refuse_separation(matrix: Array, extreme: Array, names: list[str]) -> None:
    """Raise if some direction moves extreme counts towards their extreme, and no other count.

    The likelihood rises for ever along it. A linear programme finds the sparsest such direction.
    """
    scaled = (matrix - matrix.mean(axis=0))[:, 1:] / matrix.std(axis=0)[1:]
    rows = np.unique(np.column_stack([extreme, np.ones(len(matrix)), scaled]), axis=0)
    sign, signed = rows[:, :1], np.column_stack([rows[:, 1:], -rows[:, 1:]])
    towards, still = (sign * signed)[sign[:, 0] != 0], signed[sign[:, 0] == 0]
    found = scipy.optimize.linprog(
        np.tile(np.arange(len(names)) > 0, 2),
        A_ub=-np.vstack([towards, towards.sum(axis=0)]),
        b_ub=-np.eye(1, len(towards) + 1, len(towards))[0] * len(towards),
        A_eq=still,
        b_eq=np.zeros(len(still)),
    )
    if found.success and len(towards):
        size = found.x.reshape(2, -1).sum(axis=0)[1:]
        culprits = [names[1 + index] for index in np.flatnonzero(size > 1e-6 * size.max())]
        raise TercetError(
            f"separation: some outcomes are predicted perfectly by {list_names(culprits)}, so "
            "there is no finite estimate or standard error; leave that out or merge rare categories"
        ) from None

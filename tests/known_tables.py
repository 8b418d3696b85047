"""Tables whose rows are independent, share units, or follow each other in time."""

import numpy as np
import pandas as pd


def independent(rows=200, seed=0):
    """y = 20 + 2 a + noise of sd 1."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(0, 10, (rows, 2)), columns=["a", "b"])
    return X, (20 + 2 * X["a"] + rng.normal(size=rows)).rename("y")


def batches(units=40, each=5, seed=0, first=0):
    """The same, and each batch adds an effect of sd 3."""
    X, y = independent(units * each, seed)
    unit = np.arange(units * each) % units
    effects = 3 * np.random.default_rng([seed, 1]).normal(size=units)
    return X.assign(batch=[f"b{first + number}" for number in unit]), y + effects[unit]


def dated(rows=202, seed=0):
    """Two rows a day, out of order."""
    X, y = independent(rows, seed)
    days = np.random.default_rng(seed).permutation(rows) // 2
    return X.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")), y

"""What is known of a row stays with its own target, in whatever order the columns come."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tercet.tabular.arguments import labels_of, read_outcomes

Y = pd.DataFrame({"b": [2.0], "a": [1.0]})
CENSORED = pd.DataFrame({"b": [True], "a": [False]})


def read(y, censored=None, y_sd=None):
    return read_outcomes(y, None, censored, pd.RangeIndex(1), ["a", "b"], y_sd)


@pytest.mark.parametrize("y", [Y, Y.rename(columns=str.upper), pl.from_pandas(Y), Y.assign(c=3)])
def test_targets_match_by_name(y):
    assert read(y).y.tolist() == [[1, 2]]


@pytest.mark.parametrize("form", [pd.DataFrame.copy, np.asarray, lambda table: table[["a", "b"]]])
def test_censoring_and_errors_stay_with_their_targets(form):
    rows = read(Y, form(CENSORED), form(Y / 10))
    assert rows.side.tolist() == [[0, 1]]
    assert rows.y_sd.tolist() == [[0.1, 0.2]]


@pytest.mark.parametrize("groups", [1, "x1"])
def test_the_groups_of_an_array_are_named_as_for_a_fit(groups):
    assert labels_of(groups, np.array([[1, 2], [3, 4]])).tolist() == [2, 4]

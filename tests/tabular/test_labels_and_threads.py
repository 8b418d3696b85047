"""Groups as scikit-learn passes them, and predictions from several threads."""

import threading

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from threadpoolctl import threadpool_info

from tercet import StagedRegressor, TercetError
from tercet.tabular.model.threads import one_blas_thread

rng = np.random.default_rng(0)
BATCH = np.arange(24).repeat(5)
X = pd.DataFrame({"heat": rng.uniform(0, 1, 120)})
Y = 3 * X["heat"] + rng.normal(0, 0.5, 24)[BATCH] + rng.normal(0, 0.1, 120)


def test_labels_in_an_array_are_as_good_as_their_column(fits):
    table, weight = X.assign(batch=BATCH), np.arange(120) % 7
    named = StagedRegressor().fit(table, Y, weight, groups="batch")
    in_the_table = StagedRegressor().fit(table, Y, weight, groups=BATCH.tolist())
    apart = StagedRegressor().fit(X, Y, weight, groups=table["batch"])
    assert_array_equal(in_the_table.predict(table), named.predict(table))
    assert_array_equal(apart.predict(table), named.predict(table))
    assert_array_equal(apart.predict_interval(X.to_numpy()), named.predict_interval(X))
    assert apart.n_features_in_ == 1


def test_a_search_gives_each_fit_its_own_rows_labels(fits):
    search = GridSearchCV(StagedRegressor(), {"temperature": [1]}, cv=GroupKFold(3))
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(X, Y, groups=BATCH)
    cross_validate(
        StagedRegressor(), X, Y, groups=BATCH, cv=GroupKFold(2), params={"groups": BATCH}
    )
    assert [len(plan.layout.groups.labels) for plan in fits] == [16, 16, 16, 24, 12, 12]


def test_labels_that_show_no_population_are_passed_over_with_a_note(fits):
    model = StagedRegressor().fit(X, Y, groups=BATCH % 2)
    assert "2 groups, which get no effects" in str(model.diagnostics_)


def test_labels_of_another_length_are_refused():
    with pytest.raises(TercetError, match="one label for each of the 120 rows"):
        StagedRegressor().fit(X, Y, groups=BATCH[1:])


def test_blas_gets_its_threads_back_though_the_first_caller_in_is_the_first_out():
    def blas_threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    has_begun, may_end = threading.Event(), threading.Event()

    def second_caller():
        with one_blas_thread():
            has_begun.set()
            may_end.wait()

    before = blas_threads()
    with one_blas_thread():
        (thread := threading.Thread(target=second_caller)).start()
        has_begun.wait()
        meanwhile = blas_threads()
    may_end.set()
    thread.join()
    assert (meanwhile, blas_threads()) == ({1}, before)

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tercet import StagedRegressor, TercetError
from tercet.errors import FileFormatError
from tercet.tabular.encoding import TableEncoder

WORTH = {"mint": 2.0, "boxed": 1.0, "scratched": -1.5, "broken": -3.0}


def listings(count, seed):
    """Titles of which four words set the price, among others that mean nothing."""
    random = np.random.default_rng(seed)
    has = random.random((count, len(WORTH))) < 0.3
    fillers = ["".join(letters) for letters in random.choice(list("aeioukrstn"), (3 * count, 5))]
    titles = [
        " ".join(random.permutation([*np.compress(own, list(WORTH)), *fillers[3 * i : 3 * i + 3]]))
        for i, own in enumerate(has)
    ]
    table = pd.DataFrame({"title": titles, "age": random.normal(size=count)})
    return table, has @ list(WORTH.values()) + table["age"] + random.normal(0, 0.5, count)


@pytest.fixture(scope="module")
def encoder():
    return TableEncoder.fit(*listings(300, 0))


def test_words_predict_new_rows_with_honest_intervals(fits):
    (X, y), (X_new, y_new) = listings(300, 0), listings(1000, 1)
    table = StagedRegressor().fit(X, y).predict_table(X_new)
    assert np.std(table["mean"] - y_new) < 0.8  # the noise is 0.5, and the words' sd 1.8
    assert 0.85 < y_new.between(table["lower"], table["upper"]).mean() < 0.95


def test_case_and_spacing_do_not_matter_and_a_blank_is_neutral(encoder):
    titles = ["mint boxed", " Mint  BOXED", None, "broken"]
    score = encoder.transform(pd.DataFrame({"title": titles, "age": 0.0})).values[:, 0]
    assert score[0] == score[1] > score[2] == 0 > score[3]


def test_the_saved_form_has_no_word_and_reads_as_before(encoder):
    saved, X = json.dumps(encoder.to_json()), listings(20, 2)[0]
    assert "scratched" not in saved
    again = TableEncoder.from_json(data := json.loads(saved))
    assert (again.transform(X).values == encoder.transform(X).values).all()
    data["columns"][0]["weights"] = "AAAA"
    with pytest.raises(FileFormatError, match="weights"):
        TableEncoder.from_json(data)


def test_words_that_tell_nothing_and_codes_that_count_sorted_rows_stay_out():
    X, y = listings(300, 0)
    X["code"] = [f"Lot A-{number:04}" for number in range(300)]
    assert [each.name for each in TableEncoder.fit(X, np.sort(y)).columns] == ["age"]


@pytest.mark.parametrize(
    "kind",
    [sparse.csr_matrix, sparse.coo_array, lambda X: pd.DataFrame(X).astype("Sparse[float]")],
)
def test_sparse_inputs_give_what_dense_ones_do(fits, kind):
    X = sparse.random(60, 5, 0.4, rng=0).toarray()
    y = X @ np.arange(5) + np.random.default_rng(0).normal(0, 0.1, 60)
    found = StagedRegressor().fit(kind(X), y).predict(kind(X))
    assert found == pytest.approx(StagedRegressor().fit(X, y).predict(X))


def test_a_sparse_matrix_too_large_to_fill_in_is_refused():
    with pytest.raises(TercetError, match="sparse matrix"):
        StagedRegressor().fit(sparse.csr_matrix((1000, 2**20)), np.arange(1000))

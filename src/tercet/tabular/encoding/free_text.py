"""Titles, names and descriptions, each turned into a score or two for each target.

Words and pieces of words are hashed into buckets, so no vocabulary is kept, and a ridge regression
gives each bucket a weight. A training row's score must not know its own target, or the members
would trust it too much. So a text's hash also deals it into a fold, and every text, old or new, is
scored by the weights that were learnt without its fold.
"""

import base64
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tercet.files.cells import as_text, distinct
from tercet.tabular.encoding.columns import Category

# Model files depend on these four.
BUCKETS, FOLDS, _PIECE_LENGTHS, _MOST_CHARACTERS = 2**14, 8, (3, 4), 2000
_FEWEST_TEXTS, _MOST_ROWS, _MOST_TARGETS = 40, 30_000, 16
_LEAST_OWN_SHARE = 0.5  # with fewer different texts, each recurs enough to be a category
_PENALTIES = (0.7, 2.0, 6.0)  # on rows whose squares average 1
_STANDARD_ERRORS = 4.0  # of the correlation of score and target, for the words to count
_LARGEST_CODE = 127  # weights are kept as single bytes


@dataclass(frozen=True)
class FreeText(Category):
    """It has no levels, and `averages` has a zero for each score.

    Attributes:
        weights: Base64 of signed bytes, shaped `(FOLDS, BUCKETS, scores)`.
    """

    weights: str = ""

    @property
    def kind(self) -> str:
        return "free text"

    @property
    def continuous(self) -> list[bool]:
        return [True] * len(self.averages)

    def encode(self, cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        which, texts = distinct(as_text(cells))
        plain = _plain(pd.Series(texts))
        return _scores(_hashed(plain), _folds(plain), self.table)[which], np.zeros(len(cells), bool)

    @cached_property
    def table(self) -> np.ndarray:
        codes = np.frombuffer(base64.b64decode(self.weights, validate=True), np.int8)
        return codes.reshape(FOLDS, BUCKETS, len(self.averages)) / _LARGEST_CODE


def is_free_text(cells: pd.Series) -> bool:
    """Whether most cells differ in their words. Codes such as `A-0172` differ only in digits."""
    if cells.dtype.kind not in "OU" or isinstance(cells.dtype, pd.CategoricalDtype):
        return False
    text = as_text(cells.iloc[:: 1 + len(cells) // _MOST_ROWS])
    text = text[text != ""]
    fewest = max(_FEWEST_TEXTS, _LEAST_OWN_SHARE * len(text))
    if text.nunique() < fewest:  # which is quick to see, and so of nearly every category
        return False
    return bool(_plain(text).str.findall(r"\b[^\W\d]{2,}\b").str.join(" ").nunique() >= fewest)


def fit_free_text(cells: pd.Series, y: np.ndarray, covariates: np.ndarray) -> FreeText | None:
    """None unless the words predict a target.

    Where a line of the `covariates` says most of it, they also get to predict what that leaves.
    """
    some = slice(None, None, 1 + len(cells) // _MOST_ROWS)
    plain = _plain(as_text(cells.iloc[some]))
    hashed, folds, tables = _hashed(plain), _folds(plain), []
    for target in y[some].T[:_MOST_TARGETS]:
        if (known := ~np.isnan(target)).sum() < _FEWEST_TEXTS:
            continue
        z, left = _normal_scores(target[known], covariates[some][known])
        for goal in [z, left] if left.var() < z.var() / 2 else [z]:
            if (table := _fit_weights(hashed[known], folds[known], goal)) is not None:
                tables.append(np.round(_LARGEST_CODE * table / abs(table).max()).astype(np.int8))
    if not tables:
        return None
    weights = base64.b64encode(np.concatenate(tables, axis=2).tobytes()).decode()
    return FreeText(str(cells.name), (), (), (), (0.0,) * len(tables), True, weights=weights)


def _plain(text: pd.Series) -> pd.Series:
    """Case and spacing count for nothing, and each mark of punctuation is a word."""
    short = text.astype(object).str[:_MOST_CHARACTERS].str.normalize("NFKC").str.casefold()
    return short.str.replace(r"([^\w\s]|_)", r" \1 ", regex=True).str.split().str.join(" ")


def _folds(plain: pd.Series) -> np.ndarray:
    return np.array([zlib.crc32(text.encode()) % FOLDS for text in plain], int)


def _hashed(plain: pd.Series) -> Any:
    """Sparse, `(texts, BUCKETS)`: whole words, plus pieces of them, each scaled to length 1."""
    from sklearn.feature_extraction.text import HashingVectorizer

    shared: dict[str, Any] = {"n_features": BUCKETS, "binary": True, "lowercase": False}
    words = HashingVectorizer(token_pattern=r"\S+", **shared)
    pieces = HashingVectorizer(analyzer="char_wb", ngram_range=_PIECE_LENGTHS, **shared)
    return words.transform(plain) + pieces.transform(plain)


def _scores(hashed: Any, folds: np.ndarray, table: np.ndarray) -> np.ndarray:
    scores = np.zeros((len(folds), table.shape[2]))
    for fold in np.unique(folds):
        scores[folds == fold] = hashed[folds == fold] @ table[fold]
    return scores


def _normal_scores(target: np.ndarray, covariates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The target's, which no far value can sway; and what a line of the others' ranks leaves."""
    from scipy import special

    z = special.ndtri(pd.Series(target).rank().to_numpy() / (len(target) + 1))
    z, ranks = z - z.mean(), pd.DataFrame(covariates).rank(pct=True).to_numpy()
    x = ranks - ranks.mean(axis=0)
    return z, z - x @ np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ z)


def _fit_weights(hashed: Any, folds: np.ndarray, z: np.ndarray) -> np.ndarray | None:
    """`(FOLDS, BUCKETS, 1)`, at the penalty whose scores follow `z` best, if beyond chance."""
    from scipy.sparse.linalg import lsqr

    # Rare words say more, as in TF-IDF, but one row's own word is not kept.
    rows_with = hashed.getnnz(axis=0)
    rarity = np.sqrt(np.log(len(z) / np.maximum(rows_with, 1))) * (rows_with > 1)
    x = hashed.multiply(rarity).tocsr()
    if not x.count_nonzero() or not z.any():
        return None
    size = np.sqrt(x.power(2).sum() / len(z))
    parts = [(x[folds != fold], z[folds != fold]) for fold in range(FOLDS)]
    best, most = None, _STANDARD_ERRORS / np.sqrt(len(z))
    for penalty in _PENALTIES:
        found = [lsqr(*part, size * penalty**0.5, 1e-4, 1e-4)[0] for part in parts]
        table = (np.array(found) * rarity)[..., None]
        scores = _scores(hashed, folds, table)[:, 0]
        if scores.std() and (correlation := np.corrcoef(scores, z)[0, 1]) > most:
            best, most = table, correlation
    return best

"""How inputs scatter, as a map from standard normal scores to rows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.sparse.csgraph import connected_components

from tercet.errors import TercetError
from tercet.explain.inputs import InputTable
from tercet.files.names import quote

Marginal = Callable[[np.ndarray], Any]

_FARTHEST_SCORE = 8.0  # beyond it, a probability near 1 has no digits left
_FALSE_ALARM = 0.01  # the chance that independent columns are taken for correlated ones
_RIDGE = 1e-6  # keeps the correlations of identical columns invertible


@dataclass(frozen=True)
class Scatter:
    """
    Attributes:
        names: Every input, in order.
        marginals: For each that varies, its values at some scores.
        fixed: The one value of each of the others.
        correlation: Of the scores, which makes a Gaussian copula.
    """

    names: list[str]
    marginals: dict[str, Marginal]
    fixed: dict[str, Any]
    correlation: np.ndarray

    @classmethod
    def of_choices(cls, choices: Mapping[str, Any], readers: Mapping[str, Any]) -> Self:
        """Independent inputs, each a distribution, a range, a list or one value."""
        marginals = {
            name: _marginal(name, choice, getattr(readers.get(name), "kind", "number"))
            for name, choice in choices.items()
            if pd.api.types.is_list_like(choice) or hasattr(choice, "cdf")
        }
        fixed = {name: choice for name, choice in choices.items() if name not in marginals}
        return cls(list(choices), marginals, fixed, np.eye(len(marginals)))

    @classmethod
    def of_table(cls, table: InputTable) -> Self:
        """Each column's own values, and those correlations of rank that are beyond chance."""
        positions = pd.DataFrame({name: table.positions(name) for name in table.names})
        varying = positions.loc[:, positions.nunique(dropna=False) > 1]
        marginals = {
            name: _one_of(table.cells[name].iloc[np.argsort(x.to_numpy(), kind="stable")])
            for name, x in varying.items()
        }
        fixed = {name: table.cells[name].iloc[0] for name in table.names if name not in marginals}
        scores = special.ndtri(varying.rank(na_option="bottom").to_numpy() / (len(table) + 1))
        return cls(table.names, marginals, fixed, _correlation(scores))

    def rows(self, scores: np.ndarray) -> pd.DataFrame:
        """`scores` is `(rows, marginals)`."""
        pairs = zip(self.marginals.items(), scores.T, strict=True)
        columns = {name: at(z.clip(-_FARTHEST_SCORE, _FARTHEST_SCORE)) for (name, at), z in pairs}
        return pd.DataFrame(columns | self.fixed, range(len(scores)))[self.names]


def normal_scores(count: int, dimensions: int, generator: np.random.Generator) -> np.ndarray:
    """A scrambled Sobol sample of independent standard normals. `count` is a power of 2."""
    sampler = stats.qmc.MultivariateNormalQMC(np.zeros(dimensions), rng=generator)
    return sampler.random(count)


def _marginal(name: str, choice: Any, kind: str) -> Marginal:
    if pd.api.types.is_list_like(choice) and not isinstance(choice, tuple):
        if not len(choice):
            raise TercetError(f"the list of values for {quote(name)} is empty")
        return _one_of(pd.Series(list(choice)))
    if kind == "constant":
        raise TercetError(
            f"{quote(name)} never varied in training, so the model cannot say what its scatter "
            "does; give it one value"
        )
    if kind != "number":
        raise TercetError(f"{quote(name)} is a {kind}, so it takes a list of values or one value")
    if isinstance(choice, tuple):
        are_numbers = all(isinstance(end, Real) and math.isfinite(end) for end in choice)
        if len(choice) != 2 or not are_numbers or choice[0] > choice[1]:
            raise TercetError(
                f"the range of {quote(name)} must be two finite numbers, the lower first; got "
                f"{choice!r}. Values to choose from go in a list"
            )
        return lambda z: choice[0] + (choice[1] - choice[0]) * special.ndtr(z)
    quantile = getattr(choice, "ppf", None) or getattr(choice, "icdf", None)
    is_frozen = not isinstance(choice, stats.rv_continuous | stats.rv_discrete)
    if not (quantile and is_frozen and np.ndim(quantile(0.5)) == 0 and np.isfinite(quantile(0.5))):
        raise TercetError(
            f"the distribution of {quote(name)} must be one of SciPy's, of one number, with valid "
            "parameters, such as scipy.stats.norm(5, 0.4)"
        )
    return lambda z: quantile(special.ndtr(z))


def _one_of(values: pd.Series) -> Marginal:
    count = len(values)
    return lambda z: values.array.take(np.minimum(special.ndtr(z) * count, count - 1).astype(int))


def _correlation(scores: np.ndarray) -> np.ndarray:
    """Columns that a correlation beyond chance links, even through others, keep all of theirs."""
    rows, count = scores.shape
    if count < 2:
        return np.eye(count)
    found = np.corrcoef(scores.T)
    by_chance = -special.ndtri(_FALSE_ALARM / (count * (count - 1))) / math.sqrt(rows)
    _, cluster = connected_components(abs(found) > by_chance)
    linked = np.where(cluster == cluster[:, None], found, 0)
    return (1 - _RIDGE) * linked + _RIDGE * np.eye(count)

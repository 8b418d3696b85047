"""A model whose prior mean follows its other inputs.

A fit sees only the formula's values. Moving another input while they stand still would show just
the correction to the formula, which may be small or of the opposite sign.
"""

from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from tercet.ensemble.protocol import Model, Outline, require_model
from tercet.errors import TercetError
from tercet.files.names import loosen, quote
from tercet.predictive import Predictive
from tercet.tabular.arguments import as_table
from tercet.tabular.encoding.columns import Number
from tercet.tabular.encoding.roles import PRIOR_MEAN

Formula = Callable[[pd.DataFrame], Any] | Literal["fixed"]


def with_formula(model: Any, formula: Formula) -> Model:
    """A view of a model with a `prior_mean`, to explain or to put into `failure_probability`.

    Args:
        formula: from a DataFrame of the other inputs to the prior mean of each row. The prior mean
            is then no input of its own. `"fixed"` says that it does not depend on the others, as
            last year's price does not, and treats it as any other input.
    """
    require_model(model)
    if (column := prior_mean_of(model.outline())) is None:
        raise TercetError("this model has no prior mean, so it needs no formula")
    if not callable(formula) and str(formula) != "fixed":
        raise TercetError(f"formula must be a function of a table, or 'fixed'; got {formula!r}")
    return _WithFormula(model, column, formula)


def prior_mean_of(outline: Outline) -> str | None:
    columns = outline.encoder.columns if outline.encoder else []
    return next((column.name for column in columns if column.kind == PRIOR_MEAN), None)


def require_formula(outline: Outline, varied: Iterable[str]) -> None:
    """Refuse to vary inputs that a prior mean may depend on."""
    column = prior_mean_of(outline)
    others = set(varied) - {column, outline.groups.column if outline.groups else None}
    if column is not None and others:
        raise TercetError(
            f"the model's prior mean, {quote(column)}, would stand still while other inputs vary, "
            "and hide their effects. In Python, use tercet.explain.with_formula(model, formula). "
            "If it does not depend on them, give 'fixed' as the formula, or pass --fixed-prior-mean"
        )


class _WithFormula(Model):
    def __init__(self, model: Any, column: str, formula: Formula) -> None:
        self._model, self._column, self._formula = model, column, formula
        self.temperature = model.temperature

    def outline(self) -> Outline:
        outline, name = self._model.outline(), self._column
        columns = [
            Number(**{each.name: getattr(column, each.name) for each in fields(Number)})
            if column.name == name
            else column
            for column in outline.encoder.columns
        ]
        if not callable(self._formula):
            return replace(outline, encoder=replace(outline.encoder, columns=columns))
        encoder = replace(
            outline.encoder,
            columns=[column for column in columns if column.name != name],
            input_names=[each for each in outline.encoder.input_names if each != name],
            shares=tuple(each for each in outline.encoder.shares if each.column != name),
        )
        return replace(
            outline,
            encoder=encoder,
            inputs=[each for each in outline.inputs if each != name],
            importances=None,
            baseline=None,
        )

    def predict_distribution(self, X: Any, /, **options: Any) -> Predictive:
        return self._model.predict_distribution(self._completed(X), **options)

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        return self._model.predict_interval(self._completed(X), level)

    def extrapolating(self, X: Any, /) -> np.ndarray:
        return self._model.extrapolating(self._completed(X))

    def training_share(self, X: Any, y: Any, /) -> float:
        return self._model.training_share(self._completed(X), y)

    def find_dependence(self, *arguments: Any, **options: Any) -> Any:
        raise TercetError("this check fits again, so give it the model without its formula")

    fit_temperatures = find_dependence

    def _completed(self, X: Any) -> Any:
        if not callable(self._formula):
            return X
        if not isinstance(table := as_table(X), pd.DataFrame):
            raise TercetError("a formula needs a table with named columns")
        table = table.loc[:, [loosen(str(name)) != loosen(self._column) for name in table.columns]]
        values = np.asarray(self._formula(table.copy()), float)
        if values.shape != (len(table),):
            raise TercetError(
                f"the formula must give a number for each of {len(table):,} rows; got shape "
                f"{values.shape}"
            )
        return table.assign(**{self._column: values})

"""One self-contained HTML page on how a fitted model does on held-out rows."""

import html
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from tercet.checks import observations
from tercet.errors import TercetError, require_count, require_level
from tercet.files import check_output, open_output
from tercet.predictive import Predictive
from tercet.predictive.observation import ABOVE, BELOW
from tercet.report import features, sections, wording
from tercet.report.held_out import HeldOut
from tercet.report.verdict import Answer

if TYPE_CHECKING:
    from tercet.tabular.regressor import StagedRegressor

_MOST_FEATURES, _FEWEST_FEATURES = 24, 3
_LIMITS = {ABOVE: "a lower", BELOW: "an upper"}


@dataclass(frozen=True, repr=False)
class Report:
    """The page as `html`, and its two answers for each target: `trust` and `more_data`."""

    html: str
    trust: dict[str, Answer]
    more_data: dict[str, Answer]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page, whole or not at all."""
        check_output(Path(path))
        with open_output(Path(path)) as stream:
            stream.write(self.html.encode(errors="replace"))

    def __repr__(self) -> str:
        lines = []
        for name in self.trust:
            lines += [f"Target {name!r}"] if len(self.trust) > 1 else []
            lines += [f"Can these intervals be trusted? {self.trust[name]}"]
            lines += [f"Would more data help? {self.more_data[name]}"]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return (
            f'<iframe sandbox width="100%" height="700" srcdoc="{html.escape(self.html)}"></iframe>'
        )


def make_report(
    model: "StagedRegressor",
    X: Any,
    y: Any,
    sample_weight: Any = None,
    censored: Any = None,
    *,
    level: float = 0.9,
    max_rows: int = 5000,
) -> Report:
    """Check a fitted model on rows that it was not trained on.

    Args:
        X, y, sample_weight, censored: the held-out rows, as for `fit`.
        level: the probability of the intervals that are judged and drawn.
        max_rows: a longer table is judged on this many rows, chosen at random.
    """
    require_level("level", level)
    require_count("max_rows", max_rows)
    check_is_fitted(model)
    table, names = features.inputs_of(model, X), model.target_names_
    y = _targets(y, names, len(table))
    weights = observations.checked_weights(sample_weight, len(table))
    used = np.flatnonzero(weights)
    if sampled := len(used) > max_rows:
        used = np.sort(np.random.default_rng(0).choice(used, max_rows, replace=False))
    sides = observations.censoring(censored, y.shape)[used]
    total, table, y, weights = len(table), table.iloc[used], y[used], weights[used]

    dist, baseline = model.predict_distribution(table), model.baseline_distribution(table)
    outside = np.asarray(model.extrapolating(table), bool)
    columns = features.main_columns(model)
    shown = columns[: max(_MOST_FEATURES // len(names), _FEWEST_FEATURES)]
    targets = []
    for i, name in enumerate(names):
        own, linear = _one_target(dist, i), _one_target(baseline, i)
        rows = HeldOut(name, table, y[:, i], own, linear, weights, sides[:, i], outside)
        targets.append(sections.describe(model, rows, shown, level))

    page = _template().render(
        targets=targets,
        level=f"{100 * level:g}%",
        rows=len(used),
        total=total,
        sampled=sampled,
        weighted=np.ptp(weights) > 0,
        censored=int(sides.any(axis=1).sum()),
        limits=[name for side, name in _LIMITS.items() if side in sides],
        columns=len(columns),
        diagnostics=model.diagnostics_,
    )
    answers = ({t["name"]: t[question] for t in targets} for question in ("trust", "more_data"))
    return Report(page, *answers)


def _targets(y: Any, names: list[str], rows: int) -> np.ndarray:
    """Finite targets, `(rows, k)`, in the model's order."""
    if isinstance(y, pd.DataFrame) and set(names) <= set(map(str, y.columns)):
        y = y.rename(columns=str)[names]
    values = observations.numbers("y", y)
    values = values[:, None] if values.ndim == 1 else values
    if values.shape != (rows, len(names)) or not rows:
        raise TercetError(
            f"y needs {len(names)} target(s) for each of X's {rows} rows, and there must be some; "
            f"got shape {np.shape(y)}"
        )
    if len(missing := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        raise TercetError(f"y must be finite; row {missing[0]} is not")
    return values


def _one_target(dist: Predictive, index: int) -> Predictive:
    return dist if len(dist.shape) == 1 else dist[:, index]


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tercet.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": wording.percent, "rows": wording.rows}
    return environment.get_template("page.html")

"""What a fit noticed in the rows that the user should look at."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from tercet.files.names import quote
from tercet.predictive import Predictive
from tercet.predictive.scores import pit_range
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.fitting.sample import Sample
from tercet.tabular.fitting.wild import isolated
from tercet.tabular.model.diagnostics import Finding
from tercet.tabular.model.member import Member
from tercet.tabular.model.process import ProcessMember

_MOST_NAMED = 5
_FEWEST_ROWS = 30
_LEAST_SERIAL_CORRELATION, _SERIAL_ERRORS = 0.25, 4  # large enough to matter, and beyond chance
_LEAK_CORRELATION = 0.999
_FAR_SCORE = 10  # half widths of the central half of the predictive: 6.7 sds of a Gaussian

UNCHECKED_SCORES = Finding(
    "The scores below flatter the fit: k-hat rules out importance sampling, and no rows could be "
    "spared to check it. Use cross-validation, or a higher effort on 30 rows or more.",
    True,
)


def on_kept_inputs(members: list[Member]) -> Iterator[Finding]:
    if any(isinstance(member, ProcessMember) for member in members):
        yield Finding("One member is a Gaussian process, so the model holds the training inputs.")


def on_wild_rows(labels: pd.Index, y: np.ndarray) -> Iterator[Finding]:
    if len(y):
        sentence = f"Left out as wild, far from every other target: {_named(labels, y)}."
        yield Finding(
            f"{sentence} Correct the value; if it is real, the model does not allow for it.", True
        )


def on_far_rows(labels: pd.Index, sample: Sample, dist: Predictive) -> Iterator[Finding]:
    """Rows that are usual among all targets, and wild only beside their own prediction."""
    low, median, high = (dist.quantile(p) for p in (0.25, 0.5, 0.75))
    width = (high - low + dist.step) / 2
    has_width = (width > 0) & (sample.side == 0)
    distances = np.divide(abs(sample.y - median), width, out=np.zeros_like(width), where=has_width)
    far = np.sort(isolated(distances))
    if len(far := far[distances[far] > _FAR_SCORE]):
        named = _named(labels[far], sample.y[far])
        yield Finding(
            f"Far from its prediction, and taken for rare noise: {named}. Check the value.", True
        )


def on_file_order(sample: Sample, dist: Predictive) -> Iterator[Finding]:
    scores = special.ndtri(
        np.mean(pit_range(dist, sample.y, sample.side), axis=0).clip(1e-4, 1 - 1e-4)
    )
    if len(scores) < _FEWEST_ROWS or scores.std() < 0.1:
        return
    correlation = np.corrcoef(scores[:-1], scores[1:])[0, 1]
    if correlation > max(_LEAST_SERIAL_CORRELATION, _SERIAL_ERRORS / len(scores) ** 0.5):
        steps = np.sign(np.diff(sample.y))
        if abs(steps.sum()) == abs(steps).sum():  # a table sorted by its target looks so anyway
            return
        yield Finding(
            f"Residuals run together in the table's order (correlation {correlation:.2f} with the "
            "next row), so these scores may flatter. If rows share a unit, give it as groups; if "
            "they follow in time, add their date.",
            True,
        )


def on_leaks(encoder: TableEncoder, sample: Sample) -> Iterator[Finding]:
    """With a single column, a near-perfect relation is what the user came to model."""
    if len(sample.y) < _FEWEST_ROWS or len(encoder.columns) < 2:
        return
    columns, y = sample.values[:, encoder.continuous], sample.y
    with np.errstate(all="ignore"):  # a constant has no correlation
        columns, y = (a - a.mean(axis=0) for a in (columns, y))
        columns, y = (a / abs(a).max(axis=0) for a in (columns, y))
        correlations = y @ columns / np.linalg.norm(columns, axis=0) / np.linalg.norm(y)
    for index in np.unique(
        encoder.source[encoder.continuous][abs(correlations) > _LEAK_CORRELATION]
    ):
        yield Finding(
            f"Column {quote(encoder.columns[index].name)} all but equals the target, up to its "
            "units. Leave it out, unless it is known before the target is.",
            True,
        )


def _named(labels: pd.Index, y: np.ndarray) -> str:
    pairs = zip(labels[:_MOST_NAMED], y, strict=False)
    named = ", ".join(f"row {label} ({value:g})" for label, value in pairs)
    return named if len(y) <= _MOST_NAMED else f"{named} and {len(y) - _MOST_NAMED:,} more"

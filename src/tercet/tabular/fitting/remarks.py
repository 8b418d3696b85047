"""What a fit noticed in the rows that the user should look at."""

from collections.abc import Iterator, Sized

import numpy as np
from scipy import special

from tercet.files.names import quote
from tercet.likelihoods import Outputs
from tercet.predictive import Predictive
from tercet.predictive.scores import pit_range
from tercet.rows import Rows
from tercet.tabular.detecting.far_rows import isolated
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.roles import Required
from tercet.tabular.model.diagnostics import Finding
from tercet.tabular.model.totals import LEFT_OUT
from tercet.terms.member import Member
from tercet.terms.network.member import NetworkMember

_MOST_NAMED = 5
_HOW_TO_KEEP = "If it is real, set outliers to 'keep'."
_FEWEST_ROWS = 30
_LEAST_SERIAL_CORRELATION, _SERIAL_ERRORS = 0.25, 4  # large enough to matter, and beyond chance
_LEAK_CORRELATION = 0.999
_FAR_SCORE = 10  # half widths of the central half of the predictive: 6.7 sds of a Gaussian
_LITTLE_NOISE = 0.05  # of the target's variance; below it, the chains fail SBC
_DISPUTED_NOISE = 9  # between the draws' variances, so a factor of 3 between their sds


def on_gaps(rows: Rows) -> Iterator[Finding]:
    if gaps := np.isnan(rows.y).sum():
        yield Finding(
            f"The target is missing in {gaps:,} of the rows, and is learnt from the others."
        )


def on_markers(rows: Rows) -> Iterator[Finding]:
    if len(rows):
        why = "a code of nines, such as -999, which marks a missing value"
        sentence = f"{LEFT_OUT} of the fit: in {_count(rows)}, the target is {why}."
        yield Finding(f"{sentence} {_HOW_TO_KEEP}", False, _named(rows))


def on_rows_set_aside(rows: Rows, outliers: str) -> Iterator[Finding]:
    if len(rows):
        slip = "seems to have a slipped decimal point"
        why = slip if outliers == "auto" else "is far from every other"
        sentence = f"{LEFT_OUT} of the fit: in {_count(rows)}, the target {why}. Correct the value."
        yield Finding(f"{sentence} {_HOW_TO_KEEP}", True, _named(rows))


def on_rare_events(rows: Rows) -> Iterator[Finding]:
    if len(rows):
        sentence = (
            f"In {_count(rows)}, the target is far from all the others. Such values are kept as "
            "rare events, which raise every prediction's sd and count in its mean and in totals. "
            "If the value is an error, correct it, or set outliers to 'drop'."
        )
        yield Finding(sentence, True, _named(rows))


def on_a_constant(rows: Rows, step: float) -> Iterator[Finding]:
    if not np.ptp(rows.y):
        more = " Zeros are taken for counts, with a small chance of more." * (
            step == 1 and not rows.y[0]
        )
        sentence = "The target is the same in every row, so the rows cannot show how it may vary."
        yield Finding(sentence + more, True)


def on_far_rows(rows: Rows, dist: Predictive) -> Iterator[Finding]:
    """Rows that are usual among all targets, and wild only beside their own prediction."""
    low, median, high = (dist.quantile(p) for p in (0.25, 0.5, 0.75))
    width = (high - low + dist.step) / 2
    has_width = (width > 0) & (rows.side == 0)
    distances = np.divide(abs(rows.y - median), width, out=np.zeros_like(width), where=has_width)
    far = np.sort(isolated(distances))
    if len(far := far[distances[far] > _FAR_SCORE]):
        sentence = f"In {_count(far)}, the target is far from its prediction."
        advice = "It is kept as an unusually large error, so check the value."
        yield Finding(f"{sentence} {advice}", True, _named(rows.take(far)))


def on_file_order(rows: Rows, dist: Predictive) -> Iterator[Finding]:
    scores = special.ndtri(np.mean(pit_range(dist, rows.y, rows.side), axis=0).clip(1e-4, 1 - 1e-4))
    if len(scores) < _FEWEST_ROWS or scores.std() < 0.1:
        return
    correlation = np.corrcoef(scores[:-1], scores[1:])[0, 1]
    if correlation > max(_LEAST_SERIAL_CORRELATION, _SERIAL_ERRORS / len(scores) ** 0.5):
        steps = np.sign(np.diff(rows.y))
        if abs(steps.sum()) == abs(steps).sum():  # a table sorted by its target looks so anyway
            return
        yield Finding(
            f"Neighbouring rows have similar errors (their correlation is {correlation:.2f}), so "
            "the model may do worse on new rows than this summary says. If rows come in batches, "
            "name that column as the group; if they follow in time, add their date.",
            True,
        )


def on_leaks(encoder: TableEncoder, rows: Rows) -> Iterator[Finding]:
    """With a single column, a near-perfect relation is what the user came to model."""
    if len(rows.y) < _FEWEST_ROWS or len(encoder.columns) < 2:
        return
    columns, y = rows.inputs[:, encoder.continuous], rows.y
    with np.errstate(all="ignore"):  # a constant has no correlation
        columns, y = (a - a.mean(axis=0) for a in (columns, y))
        columns, y = (a / abs(a).max(axis=0) for a in (columns, y))
        correlations = y @ columns / np.linalg.norm(columns, axis=0) / np.linalg.norm(y)
    for index in np.unique(
        encoder.source[encoder.continuous][abs(correlations) > _LEAK_CORRELATION]
    ):
        if isinstance(encoder.columns[index], Required):  # the user expects as much
            continue
        yield Finding(
            f"Column {quote(encoder.columns[index].name)} all but equals the target, up to its "
            "units. Leave it out, unless it is known before the target is.",
            True,
        )


def on_noise_and_doubt(members: list[Member], outputs: Outputs) -> Iterator[Finding]:
    """Chains overstate noise that is nearly absent, since none of them finds the exact function."""
    chains = sum(each.num_draws for each in members if isinstance(each, NetworkMember))
    # Each draw's geometric mean over the rows. A median would jump between two levels of noise.
    noise = np.exp(np.log(outputs.variance).mean(axis=1))
    if len(noise) == 1 or chains < len(noise) / 2:
        return
    least, usual, most = np.quantile(noise, [0.1, 0.5, 0.9])
    if usual < _LITTLE_NOISE or most > _DISPUTED_NOISE * least:
        yield Finding(
            "The fit cannot tell how much of its error is noise, and how much more rows would "
            "remove. Rely on sd and the intervals, and not on aleatoric_sd or epistemic_sd."
        )


def _count(rows: Sized) -> str:
    return f"{len(rows):,} of the rows"


def _named(rows: Rows) -> str:
    pairs = zip(rows.label[:_MOST_NAMED], rows.y, strict=False)
    named = ", ".join(f"row {label} ({value:g})" for label, value in pairs)
    more = f" and {len(rows) - _MOST_NAMED:,} more" if len(rows) > _MOST_NAMED else ""
    return f"See {named}{more}."

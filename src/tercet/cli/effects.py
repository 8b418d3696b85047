"""`tercet effects`: how much of the scatter lies between groups, plus or minus what."""

import warnings
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from tercet.cli import options
from tercet.cli.console import count, say
from tercet.errors import TercetError, require_level

if TYPE_CHECKING:
    import pandas as pd

    from tercet.files import Table
    from tercet.latent import RandomEffectsFit


def effects(
    table: Annotated[
        Path, Argument(metavar="TABLE", help="Rows in groups, as for tercet fit; - to pipe them.")
    ],
    target: Annotated[str, Option("--target", "-t", metavar="COLUMN", help="The outcome.")],
    group: Annotated[
        list[str],
        Option("--group", "-g", metavar="COLUMN", help="Each row's batch, lab or subject."),
    ],
    slope: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column whose slope varies by group. Repeat for several."),
    ] = None,
    family: Annotated[
        Literal["gaussian", "binomial", "poisson"],
        Option(help="For measurements, successes or counts."),
    ] = "gaussian",
    trials: Annotated[
        str | None, Option(metavar="COLUMN", help="The trials behind each binomial count.")
    ] = None,
    offset: Annotated[
        str | None,
        Option(metavar="COLUMN", help="A known part of the predictor, such as a log exposure."),
    ] = None,
    category: options.Category = None,
    ignore: options.Ignore = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
    level: Annotated[float, Option(help="The confidence level of the intervals.")] = 0.95,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="OUT", help="Also write each group's effect, as CSV."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Split the scatter within and between groups, with standard errors.

    Fits a random intercept for each group, and a random slope on each --slope. Every column
    without another role is a fixed effect.
    """
    from tercet.cli.outputs import check_table_output, separator_of
    from tercet.files import open_output, read_table, to_csv
    from tercet.files.json_text import to_json
    from tercet.latent import FitWarning, RandomEffects
    from tercet.latent.effects.groups import require_one_group

    require_level("--level", level)
    if trials is not None and family != "binomial":
        raise TercetError(f"--trials needs --family binomial; got --family {family}")
    if str(output) == "-":
        raise TercetError("-o needs a file name, because the summary goes to standard output")
    check_table_output(output, table)
    require_one_group(group)
    roles = {"y": target, "groups": group[0], "trials": trials, "offset": offset}
    rows = read_table(table, sheet=sheet, encoding=encoding, header_row=header_row)
    X, special = _split(rows, roles, category or [], ignore or [], yes_no=family == "binomial")
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # the summary has them
        fit = RandomEffects(family, slopes=slope).fit(X, **special)
    if fit.corrected:
        say("The variational estimates were biased, so they are corrected to the likelihood's.")
    if output is not None:
        with open_output(output) as stream:
            stream.write(to_csv(fit.group_effects.reset_index(), separator=separator_of(output)))
    print(to_json(_results(fit, level)) if as_json else fit.summary(level=level))


def _split(
    table: "Table",
    roles: dict[str, str | None],
    category: list[str],
    ignore: list[str],
    yes_no: bool,
) -> tuple["pd.DataFrame", dict[str, "pd.Series"]]:
    """The fixed effects, and the columns with a role, in the rows where none is missing."""
    import pandas as pd

    from tercet.cli.inputs import find_roles
    from tercet.files.cells import TRUTH_WORDS, as_text, read_booleans
    from tercet.files.names import quote
    from tercet.files.numbers import read_numbers
    from tercet.tabular.encoding.markers import find_target_markers

    say(*table.notes)
    cells = table.values
    given = {role: name for role, name in roles.items() if name is not None}
    wanted = [*given.values(), *dict.fromkeys(category), *dict.fromkeys(ignore)]
    taken = find_roles(cells, wanted)
    if not table.cells.columns[0].strip() and 0 not in taken:
        say("The first column is left out: it has no name, like the row labels of pandas and R.")
        taken.append(0)

    special = {}
    for role, position in zip(given, taken, strict=False):
        column = cells.iloc[:, position]
        if role == "groups":
            special[role] = _labels(column)
            continue
        worded = role == "y" and yes_no and as_text(column).str.lower().isin(TRUTH_WORDS).any()
        values = read_booleans(column) if worded else read_numbers(column)
        special[role] = pd.Series(values, column.index, name=column.name)
        if role == "y" and (marked := find_target_markers(values)).any():
            say(f"In column {quote(column.name)}, {values[marked][0]:g} is taken to mark a gap.")
            special[role] = special[role].mask(marked)
    labelled = taken[len(given) :][: len(set(category))]
    fixed = [
        _labels(column) if position in labelled else _fixed_effect(column)
        for position, (_, column) in enumerate(cells.items())
        if position in labelled or position not in taken
    ]
    used = pd.concat([*special.values(), *fixed], axis=1)
    complete = used.notna().all(axis=1)
    if not complete.all():
        worst = used.isna().sum().idxmax()
        if not complete.any():
            raise TercetError(f"every row has a gap, most often in column {quote(worst)}")
        skipped, first = count(int((~complete).sum()), "row"), complete.idxmin()
        say(f"Skipped {skipped} with a gap, mostly in {quote(worst)} (the first is row {first}).")
    X = used.iloc[:, len(special) :][complete]
    return X, {role: column[complete] for role, column in special.items()}


def _fixed_effect(cells: "pd.Series") -> "pd.Series | None":
    """A column read as `tercet fit` would read it; None if that would leave it out."""
    import pandas as pd

    from tercet.files.names import quote
    from tercet.tabular.encoding.columns import Category, Date
    from tercet.tabular.encoding.kinds import fit_column

    notes: list[str] = []
    kind = fit_column(cells, notes)
    say(*notes)
    if kind is None:
        return None
    if isinstance(kind, Category):
        values = _labels(cells)
    else:
        values = pd.Series(kind.read(cells), cells.index, name=cells.name)
    # Remarks or retests on a few rows would otherwise cost all the other rows.
    if values.isna().mean() > 0.5 or (isinstance(kind, Category) and values.nunique() < 2):
        say(f"Column {quote(cells.name)} is left out: it is mostly empty, or has one label.")
        return None
    if isinstance(kind, Date):
        say(f"Column {quote(cells.name)} counts as days since its earliest date.")
        return values - values.min()
    return values


def _labels(cells: "pd.Series") -> "pd.Series":
    """A column as categories, in order of value if they are numbers, so that 2 precedes 10."""
    import pandas as pd

    from tercet.files.cells import as_text, is_gap
    from tercet.files.names import loosen, quote

    text = as_text(cells).str.normalize("NFC").str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
    # As a treatment or a grade, "none" is an answer.
    text = text.mask(is_gap(text) & (text.str.lower() != "none"))
    counts = text.value_counts()
    usual: dict[str, str] = {}
    # Beside both AA and Aa, a lone aa is a third label.
    recurring = Counter(map(loosen, counts.index[counts > 1]))
    for spelling, rows in counts.items():
        common = usual.setdefault(loosen(spelling), spelling)
        if common != spelling:
            slip = rows == 1 == recurring[loosen(spelling)]
            verdict = "counts as" if slip else "is kept apart from"
            say(f"In column {quote(cells.name)}, {quote(spelling)} {verdict} {quote(common)}.")
            if slip:
                text = text.replace(spelling, common)
    levels = pd.Series(sorted(text.dropna().unique()), dtype="str")
    in_order = levels.iloc[pd.to_numeric(levels, errors="coerce").to_numpy().argsort(kind="stable")]
    return text.astype(pd.CategoricalDtype(in_order))


def _results(fit: "RandomEffectsFit", level: float) -> dict[str, Any]:
    result = {
        "family": fit.family,
        "rows": int(fit.group_effects["rows"].sum()),
        "groups": fit.n_units,
        "level": level,
        "errors": "model-based" if fit.model_based else "sandwich",
        "parameters": fit.table(level=level).to_dict("index"),
        "notes": fit.notes,
    }
    if fit.family == "gaussian":
        result["between_share"] = fit.between_share(level=level)
    return result

"""`tercet suggest`: the experiments to run next."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tercet.cli import options
from tercet.cli.console import count
from tercet.errors import TercetError, require_level

if TYPE_CHECKING:
    import pandas as pd

    from tercet.tabular.model.fitted import Fitted

_REQUIREMENT = re.compile(r"(?P<name>.+?)(?P<sign>[<>])(?P<inclusive>=?)(?P<limit>[^<>=]+)")


def _for_columns(name: str, metavar: str, help: str) -> Any:
    return Option(name, metavar=f"COLUMN={metavar}", help=f"{help} Repeat for several.")


def suggest(
    model_file: options.ModelFile,
    candidates: Annotated[
        Path | None, Argument(metavar="CANDIDATES", help="A table of experiments to choose from.")
    ] = None,
    n: Annotated[int, Option("-n", min=1, metavar="N", help="How many to suggest.")] = 1,
    maximise: Annotated[
        str | None, Option("--maximise", "--maximize", metavar="TARGET", help="Seek its highest.")
    ] = None,
    minimise: Annotated[
        str | None, Option("--minimise", "--minimize", metavar="TARGET", help="Seek its lowest.")
    ] = None,
    hit: Annotated[str | None, Option(metavar="TARGET=VALUE", help="Seek this value.")] = None,
    learn: Annotated[bool, Option("--learn", help="Remove the most doubt.")] = False,
    target: Annotated[
        str | None, Option("--target", "-t", metavar="TARGET", help="Learn of this one alone.")
    ] = None,
    require: Annotated[
        list[str] | None,
        Option(metavar="LIMIT", help='Such as "cost<=40", in quotes. Repeat for several.'),
    ] = None,
    ranges: Annotated[list[str] | None, _for_columns("--range", "LOW:HIGH", "Any number.")] = None,
    values: Annotated[list[str] | None, _for_columns("--values", "A,B,C", "One of these.")] = None,
    fix: Annotated[list[str] | None, _for_columns("--fix", "VALUE", "Only this.")] = None,
    pending: Annotated[
        Path | None, Option(metavar="TABLE", help="Experiments that are under way.")
    ] = None,
    output: options.OutputTable = None,
    level: options.Level = 0.9,
    category: options.Category = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
) -> None:
    """Choose the experiments to run next.

    Give one goal, and either CANDIDATES or a --range, --values or --fix for each column. Writes
    CSV: the experiments in order, their predictions, and the figures for which they were chosen.
    """
    from tercet.cli.inputs import read_new_rows
    from tercet.cli.outputs import check_table_output
    from tercet.decisions.experiments.suggestion import plan_batch
    from tercet.tabular.regressor import load

    require_level("--level", level)
    goal, target = _read_goal(maximise, minimise, hit, learn, target)
    by_column = _read_columns(ranges or [], values or [], fix or [])
    if (candidates is None) == (not by_column):
        raise TercetError(
            "give either a table of candidates, or a --range, --values or --fix for each column"
        )
    check_table_output(output, model_file, *filter(None, [candidates, pending]))
    model = load(model_file)
    fitted = model.fitted_
    limits = _read_requirements(require or [], fitted)
    reading = options.Reading(sheet, encoding, category, header_row=header_row)
    table = candidates and read_new_rows(candidates, fitted, reading)
    under_way = pending and read_new_rows(pending, fitted, reading).values
    given = table.values if table else by_column
    rows, places, figures = plan_batch(model, given, n, goal, target, limits, under_way, level)
    _write(table.cells.iloc[places] if table else rows, figures, output)


def _write(rows: "pd.DataFrame", figures: "pd.DataFrame", output: Path | None) -> None:
    from tercet.cli import outputs
    from tercet.files import open_output, to_csv

    names = outputs.make_room(list(rows.columns), set(figures.columns))
    both = rows.set_axis(names, axis=1).reset_index(drop=True).join(figures)
    with open_output(output) as stream:
        stream.write(to_csv(both, separator=outputs.separator_of(output)))
    outputs.note_extrapolation(int(figures["extrapolating"].sum()), len(both))
    outputs.note_output(output, count(len(both), "suggestion"))


def _read_goal(
    maximise: str | None, minimise: str | None, hit: str | None, learn: bool, target: str | None
) -> tuple[str | float, str | None]:
    if sum(each is not None for each in (maximise, minimise, hit)) + learn != 1:
        raise TercetError("give one goal: --maximise, --minimise, --hit or --learn")
    if learn:
        return "learn", target
    if target is not None:
        raise TercetError("--target goes with --learn; the other goals name their own")
    if hit is not None:
        name, value = _split("--hit", hit, "yield=80")
        return _number("--hit", value), name
    return ("min", minimise) if maximise is None else ("max", maximise)


def _read_columns(ranges: list[str], values: list[str], fix: list[str]) -> dict[str, Any]:
    pairs: list[tuple[str, Any]] = [_split("--fix", text, "minutes=30") for text in fix]
    for text in values:
        name, listed = _split("--values", text, "solvent=water,ethanol")
        pairs.append((name, [each.strip() for each in listed.split(",") if each.strip()]))
    for text in ranges:
        name, ends = _split("--range", text, "heat=20:80")
        if ends.count(":") != 1:
            raise TercetError(
                f"--range must be like heat=20:80; got {text!r}. For a list use --values, and "
                "for one value --fix"
            )
        pairs.append((name, tuple(_number("--range", end) for end in ends.split(":"))))
    names = [name for name, _ in pairs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise TercetError(f"column {twice[0]!r} is given more than once")
    return dict(pairs)


def _read_requirements(texts: list[str], fitted: "Fitted") -> dict[str, tuple[float, float]]:
    from tercet.files.names import find_columns

    limits: dict[str, tuple[float, float]] = {}
    for text in texts:
        if not (found := _REQUIREMENT.fullmatch(text.replace("≤", "<=").replace("≥", ">="))):
            raise TercetError(f'--require must be like "cost<=40", in quotes; got {text!r}')
        [index] = find_columns([found["name"]], fitted.targets, "the model's list of targets")
        limit = _number("--require", found["limit"])
        name, inward = fitted.targets[index], 1 if found["sign"] == ">" else -1
        if not found["inclusive"]:  # a count, or a bound, may have mass on the limit itself
            limit += inward * max(fitted.ensembles[index].assumption.step / 1000, math.ulp(limit))
        low, high = limits.get(name, (-math.inf, math.inf))
        limits[name] = (max(low, limit), high) if inward > 0 else (low, min(high, limit))
    return limits


def _split(option: str, text: str, example: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.rpartition("="))
    if not name or not value:
        raise TercetError(f"{option} must be like {example}; got {text!r}")
    return name, value


def _number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise TercetError(f"{option} needs plain numbers, such as 1.5; got {text!r}") from None

"""`tercet suggest`: the experiments to run next."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tercet.cli import options
from tercet.cli.console import count, say
from tercet.errors import TercetError, require_level

if TYPE_CHECKING:
    import pandas as pd

    from tercet.decisions.experiments.campaign import Campaign
    from tercet.files import Table
    from tercet.tabular.regressor import StagedRegressor

_REQUIREMENT = re.compile(r"(?P<name>.+?)(?P<sign>[<>])(?P<inclusive>=?)(?P<limit>[^<>=]+)")
_TABLE_FORMATS = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")
_PICTURE_FORMATS = (".png", ".svg", ".pdf")
_STRICT_SHARE = 1e-3  # of a limit: it stands in for the target's step until a model knows that


def _for_goals(end: str, *names: str) -> Any:
    return Option(*names, metavar="TARGET", help=f"Seek its {end}. Several goals trade off.")


def _for_columns(name: str, metavar: str, help: str) -> Any:
    return Option(name, metavar=f"COLUMN={metavar}", help=f"{help} Repeat for several.")


def suggest(
    model_file: Annotated[
        Path | None, Argument(metavar="MODEL", help="A model saved by tercet fit, if you have one.")
    ] = None,
    candidates: Annotated[
        Path | None, Argument(metavar="CANDIDATES", help="A table of experiments to choose from.")
    ] = None,
    n: Annotated[int, Option("-n", min=1, metavar="N", help="How many to suggest.")] = 1,
    maximise: Annotated[list[str] | None, _for_goals("highest", "--maximise", "--maximize")] = None,
    minimise: Annotated[list[str] | None, _for_goals("lowest", "--minimise", "--minimize")] = None,
    hit: Annotated[
        list[str] | None, Option(metavar="TARGET=VALUE", help="Seek this value.")
    ] = None,
    learn: Annotated[bool, Option("--learn", help="Remove the most doubt.")] = False,
    target: Annotated[
        str | None, Option("--target", "-t", metavar="TARGET", help="Learn of this one alone.")
    ] = None,
    require: Annotated[
        list[str] | None,
        Option(metavar="LIMIT", help='Such as "cost<=40", in quotes. Repeat for several.'),
    ] = None,
    ranges: Annotated[
        list[str] | None,
        _for_columns("--range", "LOW:HIGH", "Whole numbers for 1:4, and any for 1.0:4.0."),
    ] = None,
    values: Annotated[list[str] | None, _for_columns("--values", "A,B,C", "One of these.")] = None,
    fix: Annotated[list[str] | None, _for_columns("--fix", "VALUE", "Only this.")] = None,
    constraint: Annotated[
        list[str] | None,
        Option(metavar="RULE", help='Linear, such as "a+b+c=1" or "a<=2*b". Repeat for several.'),
    ] = None,
    trials: Annotated[
        Path | None,
        Option(metavar="SHEET", help="The trials so far. A result may be blank, or say failed."),
    ] = None,
    pending: Annotated[
        Path | None, Option(metavar="TABLE", help="Further experiments that are under way.")
    ] = None,
    output: options.OutputTable = None,
    front: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="Write the goals' trade-off: png, svg, pdf, or csv. Repeatable."
        ),
    ] = None,
    fixed_prior_mean: options.FixedPriorMean = False,
    level: options.Level = 0.9,
    seed: options.Seed = 0,
    category: options.Category = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
) -> None:
    """Choose the experiments to run next.

    Give the goals, and either CANDIDATES or a --range, --values or --fix for each column. With no
    MODEL, one is fitted to --trials; until they have enough results, the batch fills the space.
    Writes CSV: the experiments in order, their predictions, and the figures that chose them.
    """
    from tercet.cli.outputs import check_table_output
    from tercet.decisions.experiments.campaign import Question, read_campaign
    from tercet.decisions.experiments.suggestion import plan_batch, require_batch
    from tercet.explain.prior_mean import with_formula
    from tercet.tabular.regressor import load

    require_level("--level", level)
    require_batch(n, level)
    by_column = _read_columns(ranges or [], values or [], fix or [])
    if model_file and not candidates and not by_column and _is_a_table(model_file):
        model_file, candidates = None, model_file
    goal = _read_goal(maximise or [], minimise or [], hit or [], learn, target)
    if goal is None and (model_file or require):
        raise TercetError("give one goal or more: --maximise, --minimise, --hit or --learn")
    if (candidates is None) == (not by_column):
        raise TercetError(
            "give either a table of candidates, or a --range, --values or --fix for each column"
        )
    inputs = list(filter(None, [model_file, candidates, trials, pending]))
    check_table_output(output, *inputs)
    _check_fronts(front or [], goal, [*inputs, *filter(None, [output])])
    model = load(model_file) if model_file else None
    reading = options.Reading(sheet, encoding, category, header_row=header_row)
    table = candidates and _read(candidates, model, reading)
    tried = trials and _read_trials(trials, model, reading)
    question = Question(
        candidates=table.values if table else _in_order_of(tried, by_column),
        goal=goal,
        target=target,
        require=_read_requirements(require or [], model),
        trials=tried,
        pending=pending and _read_trials(pending, model, reading),
        constraints=constraint,
        seed=seed,
    )
    varied = with_formula(model, "fixed") if model and fixed_prior_mean else model
    campaign = read_campaign(varied, question)
    say(*campaign.notes)
    if campaign.may_repeat:
        say("The model holds no trial. To be sure that none is run twice, give --trials.")
    rows, places, figures = plan_batch(campaign, n, level)
    if front and campaign.forecaster is None:
        say("There is no front to write until there is a model.")
    elif front:
        _write_fronts(campaign, figures, level, front)
    _write(table.cells.iloc[places] if table else rows, figures, output, "suggestion")


def _is_a_table(path: Path) -> bool:
    return path.suffix.lower() in _TABLE_FORMATS or str(path) == "-"


def _in_order_of(sheet: "pd.DataFrame | None", by_column: dict[str, Any]) -> dict[str, Any]:
    """Suggested rows get pasted into the sheet, so their columns must line up with its own."""
    from tercet.files.names import loosen

    places = {loosen(name): at for at, name in enumerate([] if sheet is None else sheet.columns)}
    return dict(sorted(by_column.items(), key=lambda pair: places.get(loosen(pair[0]), math.inf)))


def _read_trials(path: Path, model: "StagedRegressor | None", reading: options.Reading) -> Any:
    """None for a sheet with no rows, which is how a campaign starts."""
    try:
        return _read(path, model, reading).values
    except TercetError as error:
        if str(error).endswith(("it is empty", "it has column names but no rows")):
            return None
        raise


def _read(path: Path, model: "StagedRegressor | None", reading: options.Reading) -> "Table":
    from tercet.cli.inputs import layout_of, read_new_rows
    from tercet.files import read_table
    from tercet.files.cells import as_text
    from tercet.files.names import find_columns

    if model is not None:
        return read_new_rows(path, model.fitted_, reading)
    table = read_table(path, **layout_of(reading))
    say(*table.notes)
    values = table.values
    for place in find_columns(reading.category or [], list(values.columns)):
        values.isetitem(place, as_text(values.iloc[:, place]).astype("category"))
    return table


def _write(rows: "pd.DataFrame", figures: "pd.DataFrame", output: Path | None, noun: str) -> None:
    from tercet.cli import outputs
    from tercet.files import open_output, to_csv

    names = outputs.make_room(list(rows.columns), set(figures.columns))
    both = rows.set_axis(names, axis=1).reset_index(drop=True).join(figures)
    with open_output(output) as stream:
        stream.write(to_csv(both, separator=outputs.separator_of(output)))
    if "extrapolating" in figures:
        outputs.note_extrapolation(int(figures["extrapolating"].sum()), len(both))
    outputs.note_output(output, count(len(both), noun))


def _check_fronts(paths: list[Path], goal: Any, others: list[Path]) -> None:
    from tercet.files import check_output

    if paths and not (isinstance(goal, dict) and len(goal) > 1):
        raise TercetError("--front needs two goals or more")
    for path in paths:
        if path.suffix.lower() not in (*_PICTURE_FORMATS, ".csv", ".tsv"):
            raise TercetError(
                f"--front writes a png, svg or pdf picture, or a csv table; got {path}"
            )
        if path.resolve() in map(Path.resolve, others):
            raise TercetError(f"--front needs a file of its own, and {path} is named twice")
        check_output(path, *others)


def _write_fronts(
    campaign: "Campaign", batch: "pd.DataFrame", level: float, paths: list[Path]
) -> None:
    from tercet.decisions.experiments.front import find_front
    from tercet.files import open_output

    front = find_front(campaign, level)
    for path in paths:
        if path.suffix.lower() not in _PICTURE_FORMATS:
            _write(front.table, front.table.iloc[:, :0], path, "setting")
            continue
        from matplotlib.figure import Figure

        figure = Figure(figsize=(6.5, 4.5), layout="constrained")
        front.plot(batch, ax=figure.subplots())
        with open_output(path) as stream:
            figure.savefig(stream, format=path.suffix[1:].lower(), dpi=150)
        say(f"Drew the front in {path}.")


def _read_goal(
    maximise: list[str], minimise: list[str], hit: list[str], learn: bool, target: str | None
) -> str | dict[str, str | float] | None:
    aims: list[tuple[str, str | float]] = [(name, "max") for name in maximise]
    aims += [(name, "min") for name in minimise]
    for name, value in (options.split_pair("--hit", text, "yield=80") for text in hit):
        aims.append((name, _number("--hit", value)))
    if learn and aims:
        raise TercetError("give one goal or more, or --learn alone")
    if target is not None and not learn:
        raise TercetError("--target goes with --learn; the other goals name their own")
    return "learn" if learn else options.once_each(aims, "target") or None


def _read_columns(ranges: list[str], values: list[str], fix: list[str]) -> dict[str, Any]:
    pairs: list[tuple[str, Any]] = [options.split_pair("--fix", text, "minutes=30") for text in fix]
    for text in values:
        name, listed = options.split_pair("--values", text, "solvent=water,ethanol")
        pairs.append((name, [each.strip() for each in listed.split(",") if each.strip()]))
    for text in ranges:
        name, ends = options.split_pair("--range", text, "heat=20:80")
        if ends.count(":") != 1:
            raise TercetError(
                f"--range must be like heat=20:80; got {text!r}. For a list use --values, and "
                "for one value --fix"
            )
        pairs.append((name, tuple(_number("--range", end) for end in ends.split(":"))))
    return options.once_each(pairs, "column")


def _read_requirements(
    texts: list[str], model: "StagedRegressor | None"
) -> dict[str, tuple[float, float]]:
    from tercet.files.names import find_columns

    limits: dict[str, tuple[float, float]] = {}
    for text in texts:
        if not (found := _REQUIREMENT.fullmatch(text.replace("≤", "<=").replace("≥", ">="))):
            raise TercetError(f'--require must be like "cost<=40", in quotes; got {text!r}')
        name, limit = found["name"].strip(), _number("--require", found["limit"])
        inward, step = 1 if found["sign"] == ">" else -1, _STRICT_SHARE * max(abs(limit), 1)
        if model is not None:
            fitted = model.fitted_
            [index] = find_columns([name], fitted.targets, "the model's list of targets")
            name, step = fitted.targets[index], fitted.ensembles[index].assumption.step
        if not found["inclusive"]:  # a count, or a bound, may have mass on the limit itself
            limit += inward * max(step / 1000, math.ulp(limit))
        low, high = limits.get(name, (-math.inf, math.inf))
        limits[name] = (max(low, limit), high) if inward > 0 else (low, min(high, limit))
    return limits


def _number(option: str, text: str) -> float:
    """An integer, if it is written as one."""
    try:
        return int(text) if re.fullmatch(r"\s*[+-]?\d{1,15}\s*", text) else float(text)
    except ValueError:
        raise TercetError(f"{option} needs plain numbers, such as 1.5; got {text!r}") from None

"""`tercet risk`: the probability that the target passes a limit when the inputs scatter."""

import inspect
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tercet.cli import options
from tercet.errors import TercetError, require_choice, require_level

_CALL = re.compile(r"\s*([\w-]+)\s*\((.*)\)\s*")


def risk(
    model_file: options.ModelFile,
    source: Annotated[
        Path | None, Argument(metavar="TABLE", help="Rows that are all equally likely.")
    ] = None,
    vary: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=DISTRIBUTION",
            help="In quotes: normal(mean,sd), lognormal(mean,sd), gumbel(mean,sd), "
            "uniform(low,high), triangular(low,mode,high) or weibull(shape,scale). "
            "Repeat for several.",
        ),
    ] = None,
    values: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=A,B,C", help="Equally likely values. Repeat for several."),
    ] = None,
    fix: Annotated[
        list[str] | None, Option(metavar="COLUMN=VALUE", help="Only this. Repeat for several.")
    ] = None,
    above: Annotated[float | None, Option(metavar="LIMIT", help="It fails above this.")] = None,
    below: Annotated[float | None, Option(metavar="LIMIT", help="It fails below this.")] = None,
    target: Annotated[
        str | None, Option("--target", "-t", metavar="COLUMN", help="Which of several targets.")
    ] = None,
    level: Annotated[float, Option(help="The probability of the interval.")] = 0.9,
    fixed_prior_mean: options.FixedPriorMean = False,
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
    category: options.Category = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
) -> None:
    """Print the probability that the target passes a limit.

    Give --above or --below, and either a --vary, --values or --fix for each column, or a TABLE. It
    also prints an interval, how much of the scatter lies outside the data, and whether more runs
    would narrow the answer.
    """
    require_level("--level", level)
    if above is None and below is None:
        raise TercetError("give a limit: --above, --below, or both")
    inputs: Any = _read_columns(vary or [], values or [], fix or [])
    if (source is None) == (not inputs):
        raise TercetError("give either a table, or a --vary, --values or --fix for each column")

    from tercet.cli.inputs import read_new_rows
    from tercet.cli.outputs import print_json
    from tercet.decisions import failure_probability
    from tercet.explain import with_formula
    from tercet.tabular.regressor import load

    model = load(model_file)
    if source is not None:
        reading = options.Reading(sheet, encoding, category, header_row=header_row)
        inputs = read_new_rows(source, model.fitted_, reading).values
    varied = with_formula(model, "fixed") if fixed_prior_mean else model
    found = failure_probability(varied, inputs, above, below, target=target, level=level, seed=seed)
    if as_json:
        names = "mean", "lower", "upper", "outside", "failures_outside", "more_runs_help"
        print_json({name: getattr(found, name) for name in names})
    else:
        print(found)


def _read_columns(vary: list[str], values: list[str], fix: list[str]) -> dict[str, Any]:
    pairs = []
    readers: list[tuple[str, list[str], str, Callable[[str], Any]]] = [
        ("--vary", vary, '"load=normal(5,0.4)"', _distribution),
        ("--values", values, "supplier=A,B", lambda text: re.split(r"\s*,\s*", text.strip(", "))),
        ("--fix", fix, "heat=20", str),
    ]
    for option, texts, example, read in readers:
        for name, value in (options.split_pair(option, text, example) for text in texts):
            pairs.append((name, read(value)))
    return options.once_each(pairs, "column")


def _distribution(text: str) -> Any:
    """It is parsed, never evaluated as code."""
    if not (found := _CALL.fullmatch(text)):
        raise TercetError(
            f"--vary needs a distribution, such as normal(5,0.4) or uniform(3,7); got {text!r}. "
            "For a list use --values, and for one value --fix"
        )
    name, families = found[1].lower(), _families()
    require_choice("the distribution", name, families)
    build, rule = families[name]
    try:
        distribution = build(*map(float, found[2].split(",")))
        is_valid = math.isfinite(distribution.median())
    except (TypeError, ValueError, ArithmeticError):
        is_valid = False
    if not is_valid:
        form = f"{name}({','.join(inspect.signature(build).parameters)})"
        raise TercetError(f"{form} takes plain numbers such as 1.5, with {rule}; got {text!r}")
    return distribution


def _families() -> dict[str, tuple[Callable[..., Any], str]]:
    """By the parameters that a data sheet gives, which are not always SciPy's."""
    import numpy as np
    from scipy import stats

    def lognormal(mean: float, sd: float) -> Any:
        spread = math.sqrt(math.log1p((sd / mean) ** 2))
        return stats.lognorm(math.copysign(spread, sd), scale=mean * math.exp(-(spread**2) / 2))

    def gumbel(mean: float, sd: float) -> Any:
        scale = sd * math.sqrt(6) / math.pi
        return stats.gumbel_r(mean - np.euler_gamma * scale, scale)

    def triangular(low: float, mode: float, high: float) -> Any:
        return stats.triang((mode - low) / (high - low), low, high - low)

    return {
        "normal": (lambda mean, sd: stats.norm(mean, sd), "sd above 0"),
        "lognormal": (lognormal, "both above 0"),
        "gumbel": (gumbel, "sd above 0"),
        "uniform": (lambda low, high: stats.uniform(low, high - low), "the lower first"),
        "triangular": (triangular, "the three in rising order"),
        "weibull": (lambda shape, scale: stats.weibull_min(shape, scale=scale), "both above 0"),
    }

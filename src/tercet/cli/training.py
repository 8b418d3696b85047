"""The options of every command that fits the estimator: which rows, and which settings."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from typer import Option

from tercet.cli import options
from tercet.errors import TercetError, require_positive

if TYPE_CHECKING:
    from tercet.cli.inputs import FileRows
    from tercet.tabular.regressor import StagedRegressor

_Method = Literal["auto", "mclmc", "sghmc", "psgld", "bbb", "laplace", "dropout", "none"]


def _column(meaning: str) -> Any:
    return Option(metavar="COLUMN", help=meaning)


@dataclasses.dataclass(frozen=True)
class Training:
    """Each field is an option."""

    target: options.Targets
    ignore: options.Ignore = None
    category: options.Category = None
    keep: options.Keep = None
    sheet: options.Sheet = None
    encoding: options.Encoding = None
    header_row: options.HeaderRow = None
    group: Annotated[str | None, _column("Which group, such as a patient, each row is from.")] = (
        None
    )
    weight: Annotated[str | None, _column("How much each row matters (0 or more).")] = None
    censored: Annotated[
        str | None, _column("Yes or 1 where the truth is at least the target; or above and below.")
    ] = None
    censored_below: Annotated[
        str | None, _column("Yes or 1 where the truth is at most the target.")
    ] = None
    exposure: Annotated[
        str | None, _column("What the mean is proportional to, such as a policy's years.")
    ] = None
    rising: Annotated[
        list[str] | None,
        _column("The target can only rise with it. For labels: grade=low,mid,high. Repeatable."),
    ] = None
    falling: Annotated[list[str] | None, _column("The same, if it can only fall.")] = None
    prior_mean: Annotated[
        str | None, _column("A formula's or a simulator's value, which the model corrects.")
    ] = None
    error: Annotated[
        list[str] | None, _column("The sd of each reading's known error; one for each target.")
    ] = None
    time: Annotated[
        str, _column("The dates, or numbers such as years, by which rows follow; or auto, or none.")
    ] = "auto"
    holidays: Annotated[
        str | None, Option(metavar="COUNTRY", help="Whose public holidays count: US, DE-BY, ...")
    ] = None
    target_scale: Annotated[
        Literal["auto", "linear", "log"], Option(help="The scale on which the target is modelled.")
    ] = "auto"
    at_least: Annotated[
        float | None, Option(metavar="A", help="The least that the target can be.")
    ] = None
    at_most: Annotated[
        float | None, Option(metavar="B", help="The most that the target can be.")
    ] = None
    no_bounds: Annotated[
        bool, Option("--no-bounds", help="Assume no bounds, whatever the rows suggest.")
    ] = False
    resolution: Annotated[
        float | None,
        Option(metavar="STEP", help="The target's step: 1 for counts, 0 for none. Else detected."),
    ] = None
    outliers: Annotated[
        Literal["auto", "keep", "drop"],
        Option(help="Set aside far targets that look like recording errors, none, or all."),
    ] = "auto"
    effort: options.Effort = "standard"
    method: Annotated[
        _Method, Option(metavar="NAME", help=f"One of {', '.join(get_args(_Method))}.")
    ] = "auto"
    noise: Annotated[
        Literal["averaged", "fixed"],
        Option(help="Average over the noise network too, or hold it as trained."),
    ] = "averaged"
    seed: options.Seed = 0
    jobs: options.Jobs = -1
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the jobs on this Dask scheduler's workers.")
    ] = None

    def __post_init__(self) -> None:
        low, high = self.at_least, self.at_most
        for name, value in [("--at-least", low), ("--at-most", high)]:
            if value is not None and not math.isfinite(value):
                raise TercetError(f"{name} must be a finite number; got {value}")
            if value is not None and self.no_bounds:
                raise TercetError(f"{name} is a bound, and --no-bounds says that there is none")
        if low is not None and high is not None and low >= high:
            raise TercetError(f"--at-least must be less than --at-most; got {low:g} and {high:g}")
        if self.resolution:
            require_positive("--resolution", self.resolution)

    def read(self, source: Path, decimal_mark: str | None = None) -> "FileRows":
        from tercet.cli.inputs import read_training_rows

        return read_training_rows(
            source,
            self.target,
            ignore=self.ignore,
            weight=self.weight,
            censored=self.censored,
            censored_below=self.censored_below,
            group=self.group,
            errors=self.error,
            reading=options.Reading(
                self.sheet, self.encoding, self.category, self.keep, self.header_row
            ),
            decimal_mark=decimal_mark,
        )

    def estimator(self, temperature: float = 1.0) -> "StagedRegressor":
        from tercet.tabular.regressor import StagedRegressor

        bounds: Any = (self.at_least, self.at_most)
        if bounds == (None, None):
            bounds = None if self.no_bounds else "auto"
        return StagedRegressor(
            effort=self.effort,
            method=self.method,
            noise=self.noise,
            temperature=temperature,
            target_scale=self.target_scale,
            bounds=bounds,
            resolution="auto" if self.resolution is None else self.resolution,
            outliers=self.outliers,
            exposure=self.exposure,
            monotone=self._directions() or None,
            prior_mean=self.prior_mean,
            time=None if self.time == "none" else self.time,
            holidays=self.holidays,
            random_state=self.seed,
            n_jobs=self.jobs,
        )

    def _directions(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for sign, given in ((1, self.rising), (-1, self.falling)):
            for name, has_labels, labels in (each.partition("=") for each in given or []):
                if name in found:
                    raise TercetError(f"--rising and --falling name {name!r} more than once")
                listed = [label.strip() for label in labels.split(",")]
                found[name] = listed[::sign] if has_labels else sign
        return found


def with_training_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `Training` in place of the command's parameter `training`."""
    shared, own = inspect.signature(Training).parameters, inspect.signature(command).parameters

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(training=Training(**{name: given.pop(name) for name in shared}), **given)

    first, *others = (each for name, each in own.items() if name != "training")
    target, *rest = shared.values()
    listed = [each.replace(kind=each.KEYWORD_ONLY) for each in [first, target, *others, *rest]]
    run.__signature__ = inspect.Signature(listed)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in listed}
    return run

"""`tercet temperature`: how much a table's held-out scores depend on the likelihood's power."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tercet.cli import options
from tercet.cli.cluster import use_scheduler
from tercet.cli.console import count, say
from tercet.errors import TercetError, require_level, require_positive

if TYPE_CHECKING:
    from tercet.cli.inputs import Rows

_FEWEST_ROWS = 10
_MOST_HELD_OUT = 2000  # enough to compare temperatures; each row is scored against every draw


def temperature(
    train: options.TrainFile,
    target: options.Targets,
    test: Annotated[
        Path | None,
        Option(metavar="TABLE", help="The rows to score on; by default a fifth of TRAIN."),
    ] = None,
    test_sheet: Annotated[
        str | None, Option(metavar="NAME", help="The sheet of the workbook given to --test.")
    ] = None,
    temperatures: Annotated[
        list[float] | None,
        Option(
            "--temperature",
            metavar="T",
            help="One to try. Repeat for several; by default 0.125, 0.25, 0.5, 1, 2 and 4.",
        ),
    ] = None,
    ignore: options.Ignore = None,
    category: options.Category = None,
    keep: options.Keep = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    weight: options.Weight = None,
    censored: options.Censored = None,
    target_scale: options.TargetScale = "linear",
    effort: options.Effort = "standard",
    method: options.Method = "auto",
    noise: options.Noise = "averaged",
    level: options.Level = 0.9,
    seed: options.Seed = 0,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
) -> None:
    """Find the range of temperatures that predict a table equally well."""
    from tercet.cli.inputs import read_training_rows
    from tercet.files.decimals import find_shared_mark

    require_level("--level", level)
    if test_sheet is not None and test is None:
        raise TercetError("--test-sheet needs --test")
    for each in temperatures or []:
        require_positive("--temperature", each)
    reading = options.Reading(sheet, encoding, category, keep)
    rows = read_training_rows(train, target, ignore, weight, censored, reading)
    if test is None:
        rows, held_out = _set_aside(rows, seed)
        say(f"Fitting on {count(len(rows.y), 'row')}, with {len(held_out.y):,} set aside to score.")
    else:
        reading = reading._replace(sheet=test_sheet)
        mark = find_shared_mark(rows.X)
        held_out = read_training_rows(test, target, None, weight, censored, reading, mark)

    from tercet.checks import temperature_sweep
    from tercet.tabular.regressor import StagedRegressor

    model = StagedRegressor(
        effort, method, noise, target_scale=target_scale, random_state=seed, n_jobs=jobs
    )
    with use_scheduler(scheduler):
        sweep = temperature_sweep(
            model,
            rows.X,
            rows.y,
            held_out.X,
            held_out.y,
            temperatures,
            sample_weight=rows.weight,
            censored=rows.censored,
            test_weight=held_out.weight,
            test_censored=held_out.censored,
            level=level,
        )
    print(sweep)
    if sweep.outside is None:
        say("No test row lies outside the training data, where the temperature matters more.")


def _set_aside(rows: "Rows", seed: int) -> "list[Rows]":
    """The rows to fit on, and a random fifth of those that count to score on."""
    import numpy as np

    counted = np.arange(len(rows.y)) if rows.weight is None else np.flatnonzero(rows.weight)
    if len(counted) < _FEWEST_ROWS:
        raise TercetError(
            f"setting rows aside needs at least {_FEWEST_ROWS}; got {len(counted)}. "
            "Give the rows to score on with --test"
        )
    order = np.random.default_rng(seed).permutation(counted)
    held_out, kept = np.split(order, [min(len(order) // 5, _MOST_HELD_OUT)])

    def only(chosen: Any) -> "Rows":
        fields = {name: getattr(rows, name) for name in ("X", "y", "weight", "censored")}
        taken = {name: v.take(chosen, axis=0) for name, v in fields.items() if v is not None}
        return rows._replace(**taken)

    return [only(np.sort(kept)), only(np.sort(held_out))]

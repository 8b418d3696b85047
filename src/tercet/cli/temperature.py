"""`tercet temperature`: how much a table's held-out scores depend on the likelihood's power."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from tercet.cli import options
from tercet.cli.cluster import use_scheduler
from tercet.cli.console import say
from tercet.cli.training import Training, with_training_options
from tercet.errors import TercetError, require_level, require_positive


@with_training_options
def temperature(
    train: options.TrainFile,
    training: Training,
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
    level: options.Level = 0.9,
) -> None:
    """Find the range of temperatures that predict a table equally well."""
    from tercet.tabular.encoding import TableEncoder

    require_level("--level", level)
    if test_sheet is not None and test is None:
        raise TercetError("--test-sheet needs --test")
    for each in temperatures or []:
        require_positive("--temperature", each)
    rows, given = training.read(train), {}
    if test is not None:
        reading = replace(training, ignore=None, sheet=test_sheet)
        held_out = reading.read(test, TableEncoder.fit(rows.X).decimal_mark)
        given = {"X_test": held_out.X, "y_test": held_out.y, "test_sd": held_out.y_sd}
        given |= {"test_weight": held_out.weight, "test_censored": held_out.censored}

    from tercet.checks import temperature_sweep

    with use_scheduler(training.scheduler):
        sweep = temperature_sweep(
            training.estimator(),
            rows.X,
            rows.y,
            temperatures=temperatures,
            sample_weight=rows.weight,
            censored=rows.censored,
            y_sd=rows.y_sd,
            groups=training.group,
            level=level,
            **given,
        )
    if test is None:
        say(sweep.description)
    print(sweep)
    if sweep.outside is None:
        say("No test row lies outside the training data, where the temperature matters more.")

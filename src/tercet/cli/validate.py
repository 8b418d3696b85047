"""`tercet validate`: out-of-fold scores and the report, from one table."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tercet.cli import options
from tercet.cli.cluster import use_scheduler
from tercet.cli.console import say
from tercet.cli.training import Training, with_training_options
from tercet.errors import TercetError, require_level, require_positive


@with_training_options
def validate(
    train: options.TrainFile,
    training: Training,
    folds: Annotated[int, Option(min=2, metavar="N", help="How many models to fit.")] = 5,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="PAGE", help="Also write the report here.")
    ] = None,
    level: options.Level = 0.9,
    as_json: options.AsJson = False,
    temperature: options.Temperature = 1.0,
) -> None:
    """Score a model on its own table, by cross-validation.

    Each row is predicted by a fit that did not see it, or with --group its group, or with --time
    its date. Prints each fold's scores, and whether the intervals can be trusted.
    """
    from tercet.cli.outputs import check_page_output, print_json

    require_level("--level", level)
    require_positive("--temperature", temperature)
    if str(output) == "-":
        raise TercetError("the scores go to standard output; name a file, as in -o report.html")
    check_page_output(output, train)
    rows = training.read(train)

    from tercet.checks import cross_validate

    with use_scheduler(training.scheduler):
        result = cross_validate(
            training.estimator(temperature),
            rows.X,
            rows.y,
            groups=training.group,
            time=None if training.time in ("auto", "none") else training.time,
            folds=folds,
            sample_weight=rows.weight,
            censored=rows.censored,
            y_sd=rows.y_sd,
            level=level,
        )
    page = None if as_json and output is None else result.report()
    if as_json:
        say(result.description, *result.caveats)
        print_json(result.scores)
    else:
        print(result, page, sep="\n\n", flush=True)
    if page is not None and output is not None:
        page.save(output)
        say(f"Wrote {output}.")

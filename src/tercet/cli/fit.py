"""`tercet fit`: learn a model from a table and save it."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tercet.cli import options
from tercet.cli.cluster import use_scheduler
from tercet.cli.console import count, say
from tercet.errors import TercetError, require_positive


def fit(
    train: options.TrainFile,
    target: options.Targets,
    output: Annotated[
        Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")
    ],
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
    temperature: Annotated[
        float, Option(help="The power of the likelihood; below 1 the posterior widens.")
    ] = 1.0,
    seed: options.Seed = 0,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
) -> None:
    """Learn a model from a table and save it."""
    from tercet.cli.inputs import ROLES_KEY, read_training_rows
    from tercet.files import check_output

    require_positive("--temperature", temperature)
    if str(output) == "-" or output.suffix.lower() in {".csv", ".tsv", ".xlsx", ".parquet"}:
        raise TercetError(f"-o names the model's file, as in -o model.tercet; got {output}")
    check_output(output, train)
    reading = options.Reading(sheet, encoding, category, keep)
    rows = read_training_rows(train, target, ignore, weight, censored, reading)

    from tercet.tabular.regressor import StagedRegressor

    model = StagedRegressor(
        effort=effort,
        method=method,
        noise=noise,
        temperature=temperature,
        target_scale=target_scale,
        random_state=seed,
        n_jobs=jobs,
    )
    with use_scheduler(scheduler):
        model.fit(rows.X, rows.y, sample_weight=rows.weight, censored=rows.censored)
    model.metadata_[ROLES_KEY] = rows.roles
    model.save(output)
    used = count(len(model.encoder_.columns), "column")
    say(
        str(model.diagnostics_),
        f"Saved {output}, fitted on {count(len(rows.y), 'row')} and {used}.",
    )

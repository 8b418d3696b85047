"""`tercet fit`: learn a model from a table and save it."""

from tercet.cli import options
from tercet.cli.cluster import use_scheduler
from tercet.cli.console import count, say
from tercet.cli.training import Training, with_training_options
from tercet.errors import require_positive


@with_training_options
def fit(
    train: options.TrainFile,
    training: Training,
    output: options.OutputModel,
    temperature: options.Temperature = 1.0,
) -> None:
    """Learn a model from a table and save it."""
    from tercet.cli.inputs import ROLES_KEY
    from tercet.cli.outputs import check_model_output

    require_positive("--temperature", temperature)
    check_model_output(output, train)
    rows, model = training.read(train), training.estimator(temperature)
    with use_scheduler(training.scheduler):
        model.fit(rows.X, rows.y, rows.weight, rows.censored, training.group, rows.y_sd)
    model.metadata_[ROLES_KEY] = rows.roles
    model.save(output)
    used = count(len(model.encoder_.columns), "column")
    say(
        str(model.diagnostics_),
        f"Saved {output}, fitted on {count(len(rows.y), 'row')} and {used}.",
    )

"""`tercet demo`: two worked examples that need no download."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from tercet.cli import options
from tercet.cli.console import say
from tercet.cli.evaluate import describe_scores
from tercet.errors import TercetError

_LEVEL = 0.9


def demo(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder for the demo's files.")
    ] = Path("tercet-demo"),
    effort: options.Effort = "standard",
) -> None:
    """Fit two examples: score one, and draw the other."""
    from tercet.files import check_output

    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TercetError(f"cannot make the folder {output}: {error.strerror}") from error
    check_output(output / "xsin.png")
    _score_diabetes(output, effort)
    _draw_xsin(output / "xsin.png", effort)

    files = shlex.join(str(output / name) for name in ("diabetes.tercet", "diabetes-test.csv"))
    say("", "Next, try the saved model:", f"  tercet predict {files}")


def _score_diabetes(folder: Path, effort: str) -> None:
    from sklearn.datasets import load_diabetes
    from sklearn.model_selection import train_test_split

    from tercet.checks import evaluate
    from tercet.files import open_output, to_csv
    from tercet.tabular.regressor import StagedRegressor

    table = load_diabetes(as_frame=True, scaled=False).frame
    table = table.rename(columns={"target": "progression"})
    train, test = train_test_split(table, test_size=0.25, random_state=0)
    for name, part in (("train", train), ("test", test)):
        with open_output(folder / f"diabetes-{name}.csv") as stream:
            stream.write(to_csv(part))

    say(f"1. Diabetes: the disease's progression after a year, learnt from {len(train)} patients.")
    model = StagedRegressor(effort=effort).fit(train.drop(columns="progression"), train.progression)
    model.save(folder / "diabetes.tercet")
    scores = evaluate(model, test, test.progression, level=_LEVEL)
    print("Scores on held-out patients:", describe_scores(scores, _LEVEL), sep="\n", flush=True)


def _draw_xsin(path: Path, effort: str) -> None:
    from matplotlib.figure import Figure

    from tercet.files import open_output
    from tercet.problems import xsin
    from tercet.report.plots import plot_band
    from tercet.tabular.regressor import StagedRegressor

    say("", "2. XSin: y = x sin x plus noise that grows with x, seen only from x = 0 to 10.")
    problem = xsin()
    model = StagedRegressor(effort=effort).fit(problem.X, problem.y)

    figure = Figure(figsize=(9, 5), layout="constrained")
    ax, grid = figure.subplots(), problem.X_test[:, 0]
    plot_band(grid, model.predict_distribution(problem.X_test), level=_LEVEL, ax=ax)
    ax.scatter(problem.X[:, 0], problem.y, s=5, color="0.2", alpha=0.5, lw=0, label="training rows")
    ax.plot(grid, problem.truth.mean(), "--", color="0.2", lw=1, label="true mean")
    ax.set(xlabel="x", ylabel="y", title="Noise where there are data, doubt where there are none")
    ax.legend(loc="lower left", bbox_to_anchor=(0.25, 0), ncols=2, frameon=False)
    with open_output(path) as stream:
        figure.savefig(stream, format="png", dpi=150)
    print(f"The band, split into noise and the model's doubt, is drawn in {path}")

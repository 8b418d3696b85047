"""Arguments and options that several commands share. Importing this file must stay quick."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from typer import Argument, Option

from tercet.errors import TercetError

_FORMATS = "CSV, TSV, space-aligned text, xlsx or Parquet; - for standard input."


class Reading(NamedTuple):
    """The options that settle what a table's file cannot."""

    sheet: str | None = None
    encoding: str | None = None
    category: list[str] | None = None
    keep: list[str] | None = None
    header_row: int | None = None


ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model saved by tercet fit.")]
TrainFile = Annotated[Path, Argument(metavar="TRAIN", help=f"The rows to learn from: {_FORMATS}")]
NewFile = Annotated[Path, Argument(metavar="NEW", help=f"The rows to predict: {_FORMATS}")]
TestFile = Annotated[
    Path, Argument(metavar="TEST", help=f"Rows not trained on, with their targets: {_FORMATS}")
]
OutputTable = Annotated[
    Path | None,
    Option("--output", "-o", metavar="OUT", help="Write CSV here, not to standard output."),
]
OutputModel = Annotated[
    Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
Level = Annotated[float, Option(help="The probability that an interval holds the outcome.")]
Ignore = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A column to leave out. Repeat for several.")
]
Category = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN", help="A column of labels, whatever they look like. Repeat for several."
    ),
]
Keep = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN", help="A column whose numbers are used as they are. Repeat for several."
    ),
]
Sheet = Annotated[
    str | None, Option(metavar="NAME", help="The workbook's sheet; by default the fullest.")
]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="The text's encoding, such as cp1250; by default it is detected."),
]
HeaderRow = Annotated[
    int | None,
    Option(min=0, metavar="N", help="The row of column names, 0 for none; by default it is found."),
]
Effort = Annotated[
    Literal["quick", "standard", "thorough"], Option(help="How long to train and sample.")
]
Seed = Annotated[
    int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same result.")
]
Jobs = Annotated[int, Option(metavar="N", help="Jobs to run at once; -1 for one on each core.")]
Targets = Annotated[
    list[str],
    Option("--target", "-t", metavar="COLUMN", help="What to predict. Repeat for several."),
]
Temperature = Annotated[
    float, Option(help="The power of the likelihood; below 1 the posterior widens.")
]
FixedPriorMean = Annotated[
    bool, Option("--fixed-prior-mean", help="The prior mean does not depend on the other inputs.")
]


def split_pair(option: str, text: str, example: str) -> tuple[str, str]:
    """The two sides of an option's NAME=VALUE."""
    name, _, value = (part.strip() for part in text.rpartition("="))
    if not name or not value:
        raise TercetError(f"{option} must be like {example}; got {text!r}")
    return name, value


def once_each(pairs: list[tuple[str, Any]], noun: str) -> dict[str, Any]:
    """The pairs as a dict, if no name comes twice."""
    names = [name for name, _ in pairs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise TercetError(f"{noun} {twice[0]!r} is given more than once")
    return dict(pairs)

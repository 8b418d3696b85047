"""Arguments and options that several commands share. Importing this file must stay quick."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple, get_args

from typer import Argument, Option

_FORMATS = "CSV, TSV, space-aligned text, xlsx or Parquet; - for standard input."
_MethodName = Literal["auto", "mclmc", "sghmc", "psgld", "bbb", "laplace", "dropout", "none"]


class Reading(NamedTuple):
    """The options that settle what a table's file cannot."""

    sheet: str | None = None
    encoding: str | None = None
    category: list[str] | None = None
    keep: list[str] | None = None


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
    Option(metavar="COLUMN", help="A running number or an index to use. Repeat for several."),
]
Sheet = Annotated[
    str | None, Option(metavar="NAME", help="The workbook's sheet; by default the fullest.")
]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="The text's encoding, such as cp1250; by default it is detected."),
]
Weight = Annotated[
    str | None, Option(metavar="COLUMN", help="How many times each row counts (0 or more).")
]
Censored = Annotated[
    str | None,
    Option(
        metavar="COLUMN",
        help="Yes, 1 or above where the truth is at least the target; below where it is at most.",
    ),
]
Effort = Annotated[
    Literal["quick", "standard", "thorough"], Option(help="How long to train and sample.")
]
Seed = Annotated[
    int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same result.")
]
Jobs = Annotated[int, Option(metavar="N", help="Jobs to run at once; -1 for one on each core.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run the jobs on this Dask scheduler's workers.")
]
Targets = Annotated[
    list[str],
    Option("--target", "-t", metavar="COLUMN", help="What to predict. Repeat for several."),
]
TargetScale = Annotated[
    Literal["linear", "log"], Option(help="log suits positive, skewed targets such as prices.")
]
Method = Annotated[
    _MethodName, Option(metavar="NAME", help=f"One of {', '.join(get_args(_MethodName))}.")
]
Noise = Annotated[
    Literal["averaged", "fixed"],
    Option(help="Average over the noise network too, or hold it as trained."),
]

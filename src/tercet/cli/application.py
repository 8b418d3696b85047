"""The list of commands, and how each of them ends: on bad input, a closed pipe or Ctrl-C."""

import atexit
import errno
import gc
import io
import os
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from tercet.cli.cache import keep_compiled_code
from tercet.cli.conformalize import conformalize
from tercet.cli.console import say
from tercet.cli.decide import decide
from tercet.cli.demo import demo
from tercet.cli.effects import effects
from tercet.cli.evaluate import evaluate
from tercet.cli.explain import explain
from tercet.cli.fit import fit
from tercet.cli.inspect import inspect
from tercet.cli.monitor import monitor
from tercet.cli.predict import predict
from tercet.cli.report import report
from tercet.cli.risk import risk
from tercet.cli.suggest import suggest
from tercet.cli.temperature import temperature
from tercet.cli.update import update
from tercet.cli.validate import validate
from tercet.errors import RuledOutWarning, TercetError, needing_full_install

BAD_INPUT = 2
INTERRUPTED = 130  # as a shell reports SIGINT
PIPE_CLOSED = 141  # and SIGPIPE


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> None:
        try:
            with _warnings_as_notes(), needing_full_install():
                super().invoke(ctx)
            sys.stdout.flush()
        except KeyboardInterrupt:
            say("Interrupted.")
            raise typer.Exit(INTERRUPTED) from None
        except TercetError as error:
            say(f"Error: {error}")
            raise typer.Exit(BAD_INPUT) from None
        except OSError as error:
            if _is_closed_pipe(error):
                raise typer.Exit(PIPE_CLOSED) from None
            say(
                f"Error: {error.filename}: {error.strerror}"
                if error.filename
                else f"Error: {error}"
            )
            raise typer.Exit(BAD_INPUT) from None


@contextmanager
def _warnings_as_notes() -> Iterator[None]:
    """A warning about the user's rows needs no line of our source beside it."""
    show = warnings.showwarning

    def note_or_show(message: Warning | str, *details: Any, **more: Any) -> None:
        if isinstance(message, RuledOutWarning):
            say(f"Note: {message}")
        else:
            show(message, *details, **more)

    with warnings.catch_warnings(action="always", category=RuledOutWarning):
        warnings.showwarning = note_or_show
        yield


def _is_closed_pipe(error: OSError) -> bool:
    """Windows reports one as an invalid argument; with a file's name, that means a bad name."""
    on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
    return on_windows or isinstance(error, BrokenPipeError)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse an option of one value that is given twice: the parser would keep the last."""
        _, _, given = self.make_parser(ctx).parse_args(args=list(args))
        for option, times in Counter(given).items():
            if times > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise TercetError(f"{option.opts[0]} is given {times} times, but takes one value")
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo,
    inspect,
    fit,
    predict,
    evaluate,
    report,
    validate,
    conformalize,
    update,
    monitor,
    temperature,
    explain,
    risk,
    decide,
    suggest,
    effects,
):
    app.command(cls=_Command)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import distributions

        [found, *_] = [*distributions(name="tercet"), *distributions(name="tercet-predict")]
        print(f"tercet {found.version}")
        raise typer.Exit


@app.callback()
def _tercet(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Regression with error bars you can act on. Start with: tercet demo"""


def main() -> None:
    """Run the command line as a process of its own."""
    # Searching the libraries' objects for garbage, as they load and at exit, is slow.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    keep_compiled_code()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a column's name may not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="tercet")
    except SystemExit as stop:
        if stop.code in (INTERRUPTED, PIPE_CLOSED):
            # An orderly exit would wait for compiled code still running, or flush the dead pipe.
            os._exit(stop.code)
        raise

"""The errors that tercet raises on purpose, and the checks that several layers share.

The command line prints any `TercetError` as one plain message and exits with status 2.
"""

import difflib
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real

_LEFT_OUT_TO_PREDICT = {"flax", "holidays", "jax", "jinja2", "matplotlib", "optax"}


class TercetError(ValueError):
    """Input or settings that tercet cannot use. The message names the cause."""


class TrainingError(TercetError):
    """A stage diverged, or ended somewhere that cannot be trusted."""


class FileFormatError(TercetError):
    """A model file or checkpoint that is damaged, foreign or too new."""


class RuledOutWarning(UserWarning):
    """A target lies where the model has no probability, such as below its floor."""


@contextmanager
def needing_full_install() -> Iterator[None]:
    """Say what to install, if the work imports a package that the predict-only install lacks."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _LEFT_OUT_TO_PREDICT:
            raise
        raise TercetError(
            f"this needs {error.name}, which the predict-only install leaves out. To fit models "
            "and draw pages, install all of tercet: run `pip install .` in its clone"
        ) from error


def require_positive(name: str, value: object) -> None:
    """Refuse anything but a finite number above zero."""
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise TercetError(f"{name} must be a positive, finite number; got {value!r}")


def require_count(name: str, value: object, least: int = 1) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if isinstance(value, bool) or not (isinstance(value, Integral) and int(value) >= least):
        raise TercetError(f"{name} must be a whole number of at least {least}; got {value!r}")


def require_level(name: str, value: object) -> None:
    """Refuse anything but a number strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise TercetError(f"{name} must lie between 0 and 1, as in 0.9; got {value!r}")


def require_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Refuse anything but one of `choices`, suggesting the nearest."""
    allowed = list(choices)
    if not isinstance(value, str) or value not in allowed:
        nearest = difflib.get_close_matches(str(value), allowed, n=1)
        hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
        listed = ", ".join(map(repr, allowed))
        raise TercetError(f"{name} must be one of {listed}; got {value!r}{hint}")

"""Notes and errors go to standard error, so that standard output holds only results."""

import sys


def say(*notes: str) -> None:
    """Print each note as plain text."""
    for note in notes:
        print(note, file=sys.stderr)


def count(number: int, noun: str) -> str:
    """A number and its noun.

    >>> count(1, "row"), count(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

"""Find columns by name, forgiving letter case and stray spaces."""

import difflib
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from tercet.errors import TercetError

_MOST_LISTED = 30
_LONGEST_QUOTED = 60
# The quotation marks and dashes that a word processor puts in as one types.
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


def quote(text: object) -> str:
    """A user's text for a message: in quotes, control characters escaped, cut if long."""
    text = str(text)
    return repr(text if len(text) <= _LONGEST_QUOTED else text[:_LONGEST_QUOTED] + "...")


def list_names(names: Sequence[str], most: int = _MOST_LISTED) -> str:
    """Names for a message, the first few if there are many."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quote, names[:most])) + more


def loosen(name: str) -> str:
    """A name without letter case, stray spaces, curly marks and the way accents are stored.

    >>> loosen("  Floor   AREA ")
    'floor area'
    """
    plain = unicodedata.normalize("NFKC", name).translate(_STRAIGHT)
    return " ".join(plain.casefold().split())


def find_columns(
    wanted: Sequence[str], names: Sequence[str], where: str = "the table"
) -> list[int]:
    """The position in `names` of each wanted column. An exact match beats a loose one.

    >>> find_columns(["price", "Area"], ["area ", "rooms", "price"])
    [2, 0]
    """
    exact, loose = defaultdict(list), defaultdict(list)
    claimed = set(wanted)
    for position, name in enumerate(names):
        exact[name].append(position)
        if name not in claimed:
            loose[loosen(name)].append(position)

    # A loose match serves one name only: `t` and `T` may be two different columns.
    matches = [exact.get(name) or loose.pop(loosen(name), []) for name in wanted]
    missing = [name for name, found in zip(wanted, matches, strict=True) if not found]
    if missing:
        raise TercetError(_describe_missing(missing, names, claimed, where))
    for name, found in zip(wanted, matches, strict=True):
        if len(found) > 1:
            raise TercetError(
                f"{where} has {len(found)} columns named {quote(name)}; rename all but one"
            )
    return [found[0] for found in matches]


def _describe_missing(missing: list[str], names: Sequence[str], taken: set[str], where: str) -> str:
    spare = {loosen(name): name for name in names if name not in taken}
    nearest = difflib.get_close_matches(loosen(missing[0]), spare, n=1)
    hint = f" (did you mean {quote(spare[nearest[0]])}?)" if nearest else ""
    noun = "column" if len(missing) == 1 else "columns"
    return f"{where} has no {noun} {list_names(missing)}{hint}; its columns are {list_names(names)}"

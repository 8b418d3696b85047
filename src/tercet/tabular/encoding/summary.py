"""How the columns were read, in words."""

from collections import defaultdict

from tercet.files.names import quote
from tercet.tabular.encoding.columns import Category, Column, Date, Number

_MOST_NAMED = 8
_NOUNS = {
    "boolean": ("yes or no", "yes or no"),
    "category": ("a category", "categories"),
    "ordered category": ("an ordered category", "ordered categories"),
    "time of day": ("a time of day", "times of day"),
    **{kind: (f"the {kind}", "") for kind in ("exposure", "prior mean")},
    "free text": ("free text", "free text"),
}


def summarise(columns: list[Column]) -> list[str]:
    """One sentence that names the columns of each kind; none if there are no columns."""
    by_kind = defaultdict(list)
    for column in columns:
        details = ", ".join(describe(column))
        by_kind[column.kind].append(quote(column.name) + (f" ({details})" if details else ""))
    parts = []
    for kind, names in by_kind.items():
        one, several = _NOUNS.get(kind, (f"a {kind}", f"{kind}s"))
        more = [f"{len(names) - _MOST_NAMED:,} more"] if len(names) > _MOST_NAMED else []
        parts.append(f"{_listed(names[:_MOST_NAMED] + more)} as {several if names[1:] else one}")
    return [f"The fit reads {_listed(parts, ', and ')}."] if parts else []


def _listed(items: list[str], last: str = " and ") -> str:
    return last.join(filter(None, [", ".join(items[:-1]), items[-1]]))


def describe(column: Column) -> list[str]:
    """What training settled about a column, beyond its kind."""
    if isinstance(column, Category):
        return (
            [f"{len(column.levels):,} label{'s' * (len(column.levels) != 1)}"]
            if column.kind == "category"
            else []
        )
    if isinstance(column, Date):
        return [column.order] if column.order else []
    if isinstance(column, Number):
        unit = [f"in {quote(column.unit)}"] if column.unit else []
        return [*unit, "decimal comma"] if column.decimal_mark == "," else unit
    return []

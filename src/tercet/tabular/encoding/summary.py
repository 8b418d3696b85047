"""How the columns were read, in words."""

from collections import defaultdict

from tercet.files.names import quote
from tercet.tabular.encoding.columns import Category, Column, Date, Number

_MOST_NAMED = 8


def summarise(columns: list[Column]) -> list[str]:
    """One sentence that names the columns of each kind; none if there are no columns."""
    by_kind = defaultdict(list)
    for column in columns:
        details = ", ".join(describe(column))
        by_kind[column.kind].append(quote(column.name) + (f" ({details})" if details else ""))
    parts = []
    for kind, names in by_kind.items():
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        parts.append(f"as {kind}, {', '.join(names[:_MOST_NAMED])}{more}")
    return [f"Columns read: {'; '.join(parts)}."] if parts else []


def describe(column: Column) -> list[str]:
    """What training settled about a column, beyond its kind."""
    if isinstance(column, Category):
        return [f"{len(column.levels):,} in use"] if column.kind == "category" else []
    if isinstance(column, Date):
        return [column.order] if column.order else []
    if isinstance(column, Number):
        unit = [f"in {quote(column.unit)}"] if column.unit else []
        return [*unit, "decimal comma"] if column.decimal_mark == "," else unit
    return []

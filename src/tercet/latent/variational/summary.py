"""A fit's table of estimates as text."""

import textwrap

import pandas as pd


class Summary(str):
    """Text that shows as itself at a prompt, as it does in `print`."""

    def __repr__(self) -> str:
        return str(self)


def lay_out(
    heading: list[str], table: pd.DataFrame, level: float, paragraphs: list[str]
) -> Summary:
    """The heading's lines, the table between rules, and paragraphs as wide as it."""
    tail = (1 - level) / 2
    formats = ["{:.6g}", "{:.4g}", "{:.4g}", "{:.1f}", "{:.3f}", "{:.6g}", "{:.6g}"]
    header, *body = table.to_string(
        header=["estimate", "std err", "adj err", "df", "P>|t|", f"[{tail:g}", f"{1 - tail:g}]"],
        formatters=[pattern.format for pattern in formats],
        na_rep="-",
        col_space=dict(zip(table.columns, [10, 9, 9, 6, 6, 10, 10], strict=True)),
    ).splitlines()
    width = len(header)
    lines = [*heading, "=" * width, header, "-" * width, *body, "=" * width]
    return Summary("\n".join(lines + [textwrap.fill(text, width) for text in paragraphs]))

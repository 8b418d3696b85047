"""What the checks' plots and tables share. Matplotlib is imported only when something is drawn."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BAND = "#dde3ea"


def figure(value: float) -> str:
    """A score to four digits, and in full if it is in the thousands."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:#.4g}"


def axis(ax: "Axes | None") -> "Axes":
    """`ax`, or the axis of a new figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def plain_legend(ax: "Axes") -> None:
    """Add a legend that shows users' names as they are: no mathematics, no hidden `_name`."""
    drawn = [*ax.collections, *ax.patches, *ax.lines]
    named = [artist for artist in drawn if not str(artist.get_label()).startswith("_child")]
    legend = ax.legend(named, ["-"] * len(named), edgecolor="none")
    for text, artist in zip(legend.get_texts(), named, strict=True):
        text.set(text=artist.get_label(), parse_math=False)

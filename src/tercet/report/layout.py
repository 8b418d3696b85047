"""What every page shares: its template's settings, its pictures and its file."""

import base64
import html
import io
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from tercet.files import check_output, open_output
from tercet.report import wording

_STYLE = {
    "svg.fonttype": "none",  # the browser has fonts for every script; Matplotlib does not
    "svg.hashsalt": "tercet",
    "font.size": 9,
    "legend.fontsize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@dataclass(frozen=True, repr=False)
class Page:
    """One self-contained page, as `html`."""

    html: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page, whole or not at all."""
        check_output(Path(path))
        with open_output(Path(path)) as stream:
            stream.write(self.html.encode(errors="replace"))

    def _repr_html_(self) -> str:
        return (
            f'<iframe sandbox width="100%" height="700" srcdoc="{html.escape(self.html)}"></iframe>'
        )


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tercet.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": wording.percent, "rows": wording.rows}
    return environment.get_template(name)


def picture(draw: Callable[..., Any], height: float = 3.1) -> str:
    """A plot as the address of an image that holds its own data."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure, stream = Figure(figsize=(4.0, height), layout="constrained"), io.BytesIO()
        draw(ax=figure.subplots())
        unsigned = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(stream, format="svg", dpi=200, metadata=unsigned)
    return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()

"""Plots of a fitted model, and the HTML page that gathers them."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tercet.report.page import Report, make_report

__all__ = ["Report", "make_report"]


def __getattr__(name: str) -> Any:
    # The page needs JAX and pandas, which whoever imports only the plots should not wait for.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tercet.report import page

    return getattr(page, name)

"""From a table's columns to the numbers that members see: kinds, scaling and views."""

from tercet.tabular.encoding.encoder import Encoded, TableEncoder

__all__ = ["Encoded", "TableEncoder"]

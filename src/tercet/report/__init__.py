"""Plots of a fitted model, and the HTML page that gathers them."""

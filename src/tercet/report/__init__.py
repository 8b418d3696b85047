"""Plots of a fitted model, and the HTML page that gathers them."""

import lazy_loader

# The page needs pandas and Matplotlib, which whoever imports only the plots should not wait for.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

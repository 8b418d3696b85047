"""Decisions that maximise expected utility over the whole predictive."""

import lazy_loader

# The public names are listed in __init__.pyi. Only the checks of an inference method need JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Checks of a predictive against data, and of an inference method against its own model."""

import lazy_loader

# The public names are listed in __init__.pyi. Only the checks of an inference method need JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Regression with error bars you can act on: noise and model doubt, told apart."""

import lazy_loader

from tercet.errors import needing_full_install as _needing_full_install

# The public names are listed in __init__.pyi. Each is imported on first use, so that
# `tercet --help` need not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = _needing_full_install()(__getattr__)

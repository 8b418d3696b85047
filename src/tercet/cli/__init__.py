"""The `tercet` command. Each command imports JAX and pandas itself, so that help is quick."""

from tercet.cli.application import app, main

__all__ = ["app", "main"]

"""The one compiled training loop, and what feeds, watches and stops it."""

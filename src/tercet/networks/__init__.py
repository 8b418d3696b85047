"""Output heads, the default tabular networks, and Flax modules seen as pure functions."""

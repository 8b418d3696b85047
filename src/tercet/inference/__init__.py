"""Inference methods: pure `init` and `step` pairs over a posterior problem."""

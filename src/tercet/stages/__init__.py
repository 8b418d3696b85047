"""The three stages, for any Flax NNX modules."""

"""What a fit leaves: plain arrays, their predictions and their file. It needs no JAX."""

"""A Gaussian process, in NumPy."""

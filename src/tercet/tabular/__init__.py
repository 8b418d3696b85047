"""The estimator: a recipe over the three stages, for tables."""

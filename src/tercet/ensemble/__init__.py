"""What the members of an ensemble share: folds, weights and scores. NumPy only."""

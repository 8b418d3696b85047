"""What the estimator's mean is made of. Each term has its prior, its NumPy pass and its schema."""

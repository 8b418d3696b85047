"""Regression with random intercepts and slopes, built on variational EM."""

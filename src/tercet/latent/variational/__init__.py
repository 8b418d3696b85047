"""Variational EM for any model of independent units, with standard errors and checks."""

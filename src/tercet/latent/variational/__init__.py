"""Variational EM for any model of independent groups, with standard errors and checks."""

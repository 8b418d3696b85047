"""The estimator: a recipe over the three stages, for tables."""

from tercet.tabular.regressor import StagedRegressor, load

__all__ = ["StagedRegressor", "load"]

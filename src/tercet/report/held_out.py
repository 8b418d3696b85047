"""What every section of the page is computed from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tercet.predictive import Predictive


@dataclass(frozen=True)
class TargetRows:
    """One target's outcomes, and what the model and any linear baseline predict for them.

    Attributes:
        table: the inputs of each outcome, under its row's label.
        weights: as the user gave them.
        sides: where each truth lies beside `y`, as in `predictive.observation`.
        known_group: as in `Predicted`.
        clusters: a number for each outcome, shared by those that err together.
        noun: what to call an outcome: a row, unless a row has several.
    """

    name: str
    table: pd.DataFrame
    y: np.ndarray
    dist: Predictive
    baseline: Predictive | None
    weights: np.ndarray
    sides: np.ndarray
    extrapolating: np.ndarray
    known_group: np.ndarray
    clusters: np.ndarray
    noun: str = "row"

    @property
    def shares(self) -> np.ndarray:
        """Weights that sum to one."""
        return self.weights / self.weights.sum()

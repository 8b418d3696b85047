"""What every section of the page is computed from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tercet.predictive import Predictive


@dataclass(frozen=True)
class HeldOut:
    """The test rows, and what the model and its linear baseline predict for one target.

    Attributes:
        weights: as the user gave them.
        sides: where each truth lies beside `y`, as in `predictive.observation`.
        known_group, clusters: as in `Predicted`.
    """

    name: str
    table: pd.DataFrame
    y: np.ndarray
    dist: Predictive
    baseline: Predictive
    weights: np.ndarray
    sides: np.ndarray
    extrapolating: np.ndarray
    known_group: np.ndarray
    clusters: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        """Weights that sum to one."""
        return self.weights / self.weights.sum()

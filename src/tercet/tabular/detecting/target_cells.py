"""What a target's cells say: a value, a limit such as `<5`, or a gap."""

import numpy as np
import pandas as pd

from tercet.files.numbers import find_strict_limits, read_limits
from tercet.tabular.detecting.steps import last_digit


def read_target(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The numbers, with NaN for a gap or a failure, and the side on which each truth lies.

    Every limit then includes its own number, so a strict one moves by half the values' last digit.

    >>> read_target(pd.Series(["<5", "<=5", "7", "Failed", ">9"]))
    (array([4.5, 5. , 7. , nan, 9.5]), array([-1, -1,  0,  0,  1], dtype=int8))
    """
    values, side = read_limits(cells)
    if (is_strict := find_strict_limits(cells)).any():
        values = values + is_strict * side * last_digit(values[~np.isnan(values)]) / 2
    return values, side

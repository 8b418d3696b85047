"""The benchmark tables and their splits, read from the folder that README.md describes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

UCI_SPLITS = {
    "concrete": 20,
    "energy": 20,
    "yacht": 20,
    "wine": 10,
    "kin8nm": 3,
    "power": 3,
    "naval": 3,
    "protein": 1,
}
SMALL_SPLITS = dict.fromkeys(["cars", "college", "credit", "gag", "prestige", "sacramento"], 1)
SPLITS = UCI_SPLITS | SMALL_SPLITS


@dataclass(frozen=True)
class Split:
    """Training and test rows as they stand in the file; the target is the last column."""

    train: pd.DataFrame
    test: pd.DataFrame

    @property
    def target(self) -> str:
        return self.train.columns[-1]

    @property
    def X(self) -> pd.DataFrame:
        return self.train.drop(columns=self.target)

    @property
    def y(self) -> np.ndarray:
        return self.train[self.target].to_numpy(float)

    @property
    def X_test(self) -> pd.DataFrame:
        return self.test.drop(columns=self.target)

    @property
    def y_test(self) -> np.ndarray:
        return self.test[self.target].to_numpy(float)


def load_split(data: Path, table: str, split: int) -> Split:
    if table in SMALL_SPLITS:
        train, test = (data / "small" / f"{table}.{part}.csv" for part in ("train", "test"))
        return Split(pd.read_csv(train), pd.read_csv(test))
    rows = pd.read_csv(data / "uci" / f"{table}.csv")
    listed = (data / "uci" / f"{table}.test-rows.txt").read_text().splitlines()[split]
    held_out = rows.index.isin([int(row) for row in listed.split()])
    return Split(rows[~held_out], rows[held_out])

"""The benchmark tables and their splits, read from the folder that README.md describes."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from cells import Support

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
KINDS = [
    *("articles", "absences", "stays", "hours", "medical", "checks"),
    *("saratoga", "plans", "food", "returns", "geyser"),
]
GROUPED, DATED = ["chicks", "gasoline", "workers"], ["births", "weather"]
LARGE = ["hotels", "builds"]
SPLITS = UCI_SPLITS | SMALL_SPLITS | dict.fromkeys(KINDS + GROUPED + DATED + LARGE, 1)
# A density on these rounded targets could grow without limit, so they are scored by the cell.
_STEPS = {"wine": 1.0, "naval": 0.001}


@dataclass(frozen=True)
class Split:
    """Training and test rows as they stand in the file; the target is the last column.

    Attributes:
        support: Given for the tables that are scored by the cell.
        group: The column that names units, if the test rows are new ones.
    """

    train: pd.DataFrame
    test: pd.DataFrame
    support: Support | None = None
    group: str | None = None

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
    if table not in UCI_SPLITS:
        folder = data / (
            "small" if table in SMALL_SPLITS else "large" if table in LARGE else "kinds"
        )
        train, test = (pd.read_csv(folder / f"{table}.{part}.csv") for part in ("train", "test"))
        if folder.name != "kinds":
            return Split(train, test)
        facts = json.loads((folder / "index.json").read_text())[table]
        support = (
            Support(facts["step"], facts["floor"], facts["ceiling"]) if "step" in facts else None
        )
        return Split(train, test, support, facts.get("group"))
    rows = pd.read_csv(data / "uci" / f"{table}.csv")
    listed = (data / "uci" / f"{table}.test-rows.txt").read_text().splitlines()[split]
    held_out = rows.index.isin([int(row) for row in listed.split()])
    support = Support(_STEPS[table]) if table in _STEPS else None
    return Split(rows[~held_out], rows[held_out], support)

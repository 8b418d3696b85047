import runpy
from functools import partial
from pathlib import Path

from matplotlib.image import imread

import tercet

EXAMPLE = Path(__file__).parents[2] / "examples" / "active_learning.py"


def test_the_suggested_runs_leave_the_corner_and_cut_the_error(tmp_path, monkeypatch):
    # Batches of one size let the fits on 24 and on 34 rows share their compiled code.
    monkeypatch.setattr(tercet, "StagedNetwork", partial(tercet.StagedNetwork, batch_size=16))
    runs, errors = runpy.run_path(EXAMPLE)["main"](tmp_path, rounds=1, seed=0)
    batch = runs[runs["round"] == 1]
    assert len(batch.query("kelvin >= 390 or hours >= 5")) == len(batch) == 10
    assert errors.loc[34, "suggested"] < errors.loc[24, "suggested"] / 2
    assert imread(tmp_path / "active_learning.png").shape[1] == 990

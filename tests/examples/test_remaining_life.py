import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

EXAMPLE = Path(__file__).parents[2] / "examples" / "remaining_life.py"


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(EXAMPLE)


def write_engines(path, left, rng):
    """C-MAPSS's layout. The sensors drift as failure nears; each record stops `left` before it."""
    tables = []
    for engine, unseen in enumerate(left, start=1):
        life = rng.integers(160, 220)
        cycles = np.arange(1, life - unseen + 1)
        wear = np.exp((cycles - life) / 60)[:, None]
        sensors = 500 + wear + rng.normal(0, 0.1, (len(cycles), 24))
        tables.append(np.column_stack([np.full(len(cycles), engine), cycles, sensors]))
    np.savetxt(path, np.concatenate(tables), "%.7g", newline="  \n")


def test_it_learns_the_life_of_simulated_engines(example, tmp_path, band_holds):
    rng, left = np.random.default_rng(0), np.arange(5, 145, 5)
    write_engines(tmp_path / "train_FD001.txt", np.zeros(16, int), rng)
    write_engines(tmp_path / "test_FD001.txt", left, rng)
    np.savetxt(tmp_path / "RUL_FD001.txt", left, "%d")
    scores = example["main"](tmp_path, tmp_path, epochs=20, seed=0, validate=False)
    assert scores["RMSE"] < np.minimum(left, 125).std() / 4
    assert scores["95% coverage"] >= 0.85
    assert scores["mean width"] < np.minimum(left, 125).std()  # so it does not cover by being wide
    drawn = "The engine with the longest record", "true remaining life"
    assert band_holds(*drawn) > 0.8 and band_holds(*drawn, shift=40) == 0
    assert imread(tmp_path / "remaining_life.png").shape[1] == 1100


def test_a_window_never_sees_a_later_cycle(example):
    engine = np.arange(1.0, 201)[:, None]
    windows = example["windows"](engine)
    assert np.array_equal(windows[:40], example["windows"](engine[:40]))
    assert windows[99, -2:, 0].tolist() == [94.5, 98.5]
    assert example["lives"](engine, left=7)[[0, -2, -1]].tolist() == [125, 8, 7]

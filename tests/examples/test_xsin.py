import runpy
from pathlib import Path

from matplotlib.image import imread

EXAMPLE = Path(__file__).parents[2] / "examples" / "xsin.py"


def test_the_band_fits_inside_the_data_and_widens_outside(tmp_path, capsys, band_holds):
    table = runpy.run_path(EXAMPLE)["main"](tmp_path, ["laplace"], epochs=150, seed=0)
    assert list(table.index) == ["variance stage", "joint head", "laplace", "truth"]
    assert (table["NLL in"] < table.loc["truth", "NLL in"] + 0.2).all()
    assert table["coverage in"].between(0.9, 0.99).all()
    assert table.loc["laplace", "growth"] > 2
    assert table.loc["laplace", "NLL out"] < table.loc["variance stage", "NLL out"]
    assert table.loc["laplace", "coverage out with Novelty"] > 0.85
    assert "CRPS out" in capsys.readouterr().out
    assert 0.9 < band_holds("laplace", "training rows") < 0.99
    assert band_holds("laplace", "training rows", shift=12) < 0.02  # four sds of the widest noise
    assert imread(tmp_path / "xsin.png").shape[1] == 900

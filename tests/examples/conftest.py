import numpy as np
import pytest
from matplotlib.figure import Figure


@pytest.fixture
def band_holds(monkeypatch):
    """The share of some points inside the band on one of the axes of the figure that was saved."""
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda *a, **k: (figures.append(a[0]), save(*a, **k)))

    def share(axes, label, shift=0):
        [ax] = [ax for ax in figures[0].axes if ax.get_title() == axes]
        [line] = [line for line in ax.lines if line.get_label() == label]
        [outline] = ax.collections[0].get_paths()
        return np.mean(outline.contains_points(line.get_xydata() + np.array([0, shift])))

    return share

import numpy as np
from known_model import KINDS, known_predictive
from numpy.testing import assert_allclose

from tercet.predictive.joined import Joined


def test_parts_may_differ_in_their_rows_and_draws():
    few = known_predictive(*KINDS["counts"], np.arange(2.0), shifts=[-0.3, 0.3])
    many = known_predictive(*KINDS["counts"], np.arange(3.0), shifts=[-0.2, 0.0, 0.5])
    joined = Joined(np.array([1, 0, 1, 0, 1]), np.array([0, 0, 1, 1, 2]), (few, many))
    for part, rows in [(few, [1, 3]), (many, [0, 2, 4])]:
        draws = part.components().mean()
        assert_allclose(joined.components().mean()[: len(draws), rows], draws)
        assert_allclose(joined.moment_matched().epistemic_variance[rows], draws.var(axis=0))


def test_the_step_and_the_bounds_are_those_of_every_element():
    kinds = [known_predictive(*KINDS[name], np.zeros(2)) for name in ("counts", "rounded zeros")]
    joined = Joined.of([*kinds, known_predictive(*KINDS["clipped"], np.zeros(2))])
    assert (joined.step, joined[:, :2].step, joined.bounds) == (0, 1, (0, np.inf))

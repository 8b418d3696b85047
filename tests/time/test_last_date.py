import numpy as np
import pytest

from tercet.tabular.detecting.time import last_date


@pytest.mark.parametrize(
    ("dates", "last"), [([0, 1], 1), ([0, 28, 59], 59), ([0, 1, 2, 3], 3), ([0, 1, 2, 900], 2)]
)
def test_only_a_date_far_past_several_others_is_passed_over(dates, last):
    assert last_date(np.array(dates, float)) == last

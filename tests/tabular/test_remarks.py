from unittest import mock

import numpy as np
import pytest

from tercet.likelihoods import Outputs
from tercet.tabular.fitting.remarks import on_noise_and_doubt
from tercet.terms.network.member import NetworkMember

DRAWS = np.arange(20)[:, None]


@pytest.mark.parametrize(
    ("variance", "is_remarked"),
    [
        (np.full((20, 100), 0.3), False),
        (np.full((20, 100), 0.01), True),
        (np.broadcast_to(np.where(DRAWS % 2, 0.06, 0.9), (20, 100)), True),
        # Half the rows are noisy, and the draws differ only over the row in the middle.
        (np.where(np.arange(100) < 49 + 2 * (DRAWS % 2), 0.03, 0.3), False),
    ],
    ids=["plain", "nearly none", "disputed", "two levels"],
)
def test_the_two_parts_are_doubted_only_where_the_noise_is_slight_or_disputed(
    variance, is_remarked
):
    members = [mock.Mock(NetworkMember, num_draws=20)]
    assert any(on_noise_and_doubt(members, Outputs(0 * variance, variance))) == is_remarked

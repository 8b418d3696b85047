import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tercet import TercetError
from tercet.networks.compiling import in_chunks


@pytest.mark.parametrize("rows", [1, 255, 256, 257, 1000])
def test_any_number_of_rows_is_served_by_one_shape(rows):
    inputs, shapes = np.arange(2 * rows).reshape(rows, 2), set()

    def function(chunk):
        shapes.add(chunk.shape)
        return chunk.T, None

    transposed, nothing = in_chunks(function, inputs, axis=1)
    assert_array_equal(transposed, inputs.T)
    assert (shapes, nothing) == ({(256, 2)}, None)


def test_no_rows_are_refused():
    with pytest.raises(TercetError, match="at least one row"):
        in_chunks(abs, np.zeros((0, 2)))

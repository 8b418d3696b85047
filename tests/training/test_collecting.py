import gc

import pytest

from tercet.training.collecting import collecting_seldom


@pytest.mark.parametrize(("chosen", "inside"), [(700, 200_000), (0, 0), (10**6, 10**6)])
def test_the_programs_own_threshold_comes_back_even_after_an_error(chosen, inside):
    before = gc.get_threshold()
    gc.set_threshold(chosen)
    try:
        with pytest.raises(KeyError), collecting_seldom(), collecting_seldom():
            raise KeyError(during := gc.get_threshold()[0])
        assert (during, gc.get_threshold()) == (inside, (chosen, *before[1:]))
    finally:
        gc.set_threshold(*before)

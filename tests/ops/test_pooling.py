import numpy as np
import pytest

from oarlock.ops.pooling import Pool


@pytest.mark.parametrize("exclusive", [True, False])
@pytest.mark.parametrize("size", [2, 3])
def test_a_window_at_or_beyond_the_end_averages_to_zero(size, exclusive):
    pool = Pool("average", (1,), (3,), ((0, 0),), ceil_mode=True, exclusive=exclusive)
    assert pool.reference(np.full((1, 1, size), 5, "float32")).tolist() == [[[5, 0]]]

import numpy as np
import pytest

from oarlock.formats.lowering.pictures import scaled_size
from oarlock.program.evaluation import Evaluator
from oarlock.program.sizes import Symbol


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [0.5, 1.5, 2, 0.1, 0.35, 0.7, 0.9, 1 / 3, 2 / 3, 1 / 7, 1.1, 1.3, 2.1, 4.35])
def test_a_symbolic_size_is_scaled_as_floats_would_scale_it(scale, precision):
    size = Symbol("size", 100)
    evaluate = Evaluator([scaled_size(size.size, float(precision(scale)))]).function
    sizes = np.arange(1, 1500)
    assert [evaluate(n)[0] for n in sizes.tolist()] == (sizes.astype(precision) * precision(scale)).astype(int).tolist()

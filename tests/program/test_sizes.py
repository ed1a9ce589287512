import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oarlock.errors import ModelError
from oarlock.ops.movement import Slice
from oarlock.program import sizes
from oarlock.program.evaluation import Evaluator
from oarlock.program.layout import Layout
from oarlock.program.sizes import Symbol

SYMBOLS = {"h": Symbol("h", 640), "w": Symbol("w", 3), "i": Symbol("i", 1, signed=True)}
H, W, INDEX = (symbol.size for symbol in SYMBOLS.values())
FUNCTIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (sizes.floordiv, operator.floordiv),
    (operator.mod, operator.mod),
    (sizes.minimum, min),
    (sizes.maximum, max),
    (sizes.less, operator.lt),
    (sizes.equal, operator.eq),
]
TREES = st.recursive(
    st.sampled_from(list(SYMBOLS)) | st.integers(-9, 9),
    lambda trees: st.tuples(st.sampled_from(FUNCTIONS), trees, trees),
    max_leaves=12,
)


def compute(tree, leaves, side):
    if isinstance(tree, tuple):
        return tree[0][side](compute(tree[1], leaves, side), compute(tree[2], leaves, side))
    return leaves.get(tree, tree)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(TREES, st.integers(0, 40), st.integers(0, 40), st.integers(-20, 20))
def test_simplifying_never_changes_a_value(tree, h, w, i):
    numbers = {"h": h, "w": w, "i": i}
    try:
        expected = compute(tree, numbers, 1)
    except ZeroDivisionError:
        return
    size = compute(tree, {name: symbol.size for name, symbol in SYMBOLS.items()}, 0)
    assert Evaluator([size])({SYMBOLS[name]: value for name, value in numbers.items()}) == (expected,)
    assert sizes.low(size) <= expected <= sizes.high(size)


def test_equal_sizes_are_recognised():
    assert sizes.ceildiv(H, 4) == ((H - 1) // 2 + 1 - 1) // 2 + 1
    assert (H + 2 - 3) // 1 + 1 == H
    assert 6 * (H // 2 + 1) * (W + 3) // (2 * (W + 3)) == 3 * (H // 2) + 3
    assert sizes.equal(2 * H, 1) == 0
    assert sizes.maximum(H + W, H, 0) == H + W


def test_a_symbols_name_never_becomes_code():
    symbol = Symbol("__import__('os').abort()", 1)
    assert Evaluator([symbol.size + 1])({symbol: 2}) == (3,)


def test_repeated_squaring_is_refused_rather_than_computed():
    size = H + W
    with pytest.raises(ModelError):
        for _ in range(40):
            size *= size


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_a_slice_with_symbolic_bounds_is_pythons(step):
    start, end = Symbol("start", 0, signed=True), Symbol("end", 1, signed=True)
    layout = Slice(0, start.size, end.size, step).restride(Layout.dense((H,)), ())
    evaluate = Evaluator([layout.offset, *layout.shape, *layout.strides])
    for size, first, last in np.ndindex(5, 13, 13):
        offset, count, stride = evaluate({SYMBOLS["h"]: size, start: first - 6, end: last - 6})
        assert [offset + k * stride for k in range(count)] == list(range(size))[first - 6 : last - 6 : step]


def test_a_reshape_is_a_view_exactly_when_strides_can_say_it():
    pixels = Layout.dense((2, 8, H, W), (0, 2, 3, 1))
    assert pixels.reshaped((2, 8, H * W)).strides == (8 * H * W, 1, 8)
    assert pixels.reshaped((2, 2, 4, H, W)).strides[1:3] == (4, 1)
    assert pixels.reshaped((2, 8 * H * W)) is None

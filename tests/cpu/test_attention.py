import numpy as np
import pytest

from oarlock.ops.attention import Attention
from oarlock.ops.movement import Reshape, Transpose
from oarlock.ops.normalization import AddLayerNorm
from oarlock.program.values import constant
from tests.cpu.support import Case

pytestmark = pytest.mark.usefixtures("instruction_set", "three_threads")

# batch, queries, keys
SIZES = [(2, 49, 49), (1, 1, 1), (1, 201, 70), (1, 3, 1100), (0, 4, 4), (1, 0, 4)]


def heads(case, axis, size):
    """Two heads of `size` numbers, side by side in each token as a product leaves them."""
    tokens = case.floats(*((sizes[0], sizes[axis], 2 * size) for sizes in SIZES))
    return case.emit(Transpose((0, 2, 1, 3)), case.emit(Reshape((*tokens.shape[:2], 2, size)), tokens))


@pytest.mark.parametrize(("depth", "width"), [(15, 15), (8, 70)])
def test_attention_with_each_kind_of_bias(depth, width):
    case = Case()
    queries, values = heads(case, 1, depth), heads(case, 2, width)
    keys = case.emit(Transpose((0, 1, 3, 2)), heads(case, 2, depth))
    positions = case.floats(*((2, m, n) for _, m, n in SIZES))
    # The mask hides whole chunks of keys before the first that counts.
    mask = case.given(
        *(np.where(np.arange(n) < n * 0.6 - 1, -np.inf, 0).astype("f")[None, None, None] for *_, n in SIZES)
    )
    biases = [], [positions, mask], [case.floats(*((m, 1) for _, m, _ in SIZES)), constant(np.float32(3))]
    case.check(*(case.emit(Attention(0.7), queries, keys, values, *each) for each in biases))


def test_a_query_that_sees_no_key_gets_nan_and_spares_the_others():
    case = Case()
    mask = np.zeros((5, 9), np.float32)
    mask[2] = -np.inf
    case.check(case.emit(Attention(), case.weights(5, 4), case.weights(4, 9), case.weights(9, 3), case.given(mask)))


def test_layer_norm_with_its_residual():
    case = Case()
    x, addend = (case.floats((2, 33, 70), (1, 1, 70), (1, 0, 70)) for _ in range(2))
    x = case.emit(Reshape((*x.shape[:2], 70)), x)
    addend = case.emit(Reshape(x.shape), addend)
    case.check(*case.emit_all(AddLayerNorm(1e-5), x, case.weights(70), case.weights(70), addend))

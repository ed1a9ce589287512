"""What each shared fusion finds, what it must leave alone, and that the answers stay."""

import numpy as np
import pytest

from oarlock.errors import InputError
from oarlock.ops.convolution import Conv
from oarlock.ops.elementwise import Binary, Cast, Unary, Where
from oarlock.ops.linear import MatMul
from oarlock.ops.movement import Concat, Expand, Reshape, Slice, Squeeze, Transpose
from oarlock.ops.normalization import LayerNorm
from oarlock.ops.pixels import Normalise
from oarlock.ops.pyramids import PyramidConv
from oarlock.ops.reduction import Reduce, Softmax
from oarlock.ops.resize import Resize
from oarlock.ops.sampling import GridSample
from oarlock.passes.pipeline import optimizations, run_passes
from oarlock.program.builder import Builder
from oarlock.program.graph import Program
from oarlock.program.operator import Alias
from oarlock.program.sizes import hint
from oarlock.program.values import BOOL, FLOAT32, INT32, constant
from tests.support.random_programs import assert_close, interpret


class Network(Builder):
    def __init__(self):
        super().__init__()
        self.rng, self.request = np.random.default_rng(0), {}

    def given(self, array):
        self.request[name := f"x{len(self.request)}"] = array
        return self.input(name, array.dtype, array.shape)

    def floats(self, *shape):
        """Only the first axis is open, as after a layer with weights."""
        x = self.given(self.rng.standard_normal(shape, np.float32))
        return self.emit(Reshape((x.shape[0], *shape[1:])), x)

    def weights(self, *shape):
        return constant(self.rng.standard_normal(shape), FLOAT32)

    def apply(self, kind, *inputs):
        return self.emit((Unary if len(inputs) == 1 else Binary)(kind), *inputs)

    def conv(self, x, outputs, size=1):
        operator = Conv((1, 1), ((size // 2,) * 2,) * 2, (1, 1))
        return self.emit(operator, x, self.weights(outputs, hint(x.shape[1]), size, size))

    def optimized(self, *results, has_kernel=lambda op: True):
        program = Program(self.finish(results), tuple("abc"[: len(results)]))
        optimized = run_passes(program, optimizations(has_kernel, (), lambda program: program))
        assert_close(interpret(optimized, self.request), interpret(program, self.request))
        return optimized

    def work(self, *results, **options):
        """The ops that are left, but for views."""
        ops = self.optimized(*results, **options).body.ops
        return " ".join(type(op.operator).__name__ for op in ops if not isinstance(op.operator, Alias))


@pytest.fixture
def n():
    return Network()


def heads(n):
    """Queries, keys and values of 8 windows with 3 heads and 4 tokens each."""
    packed = n.emit(Transpose((0, 2, 1, 3)), n.floats(8, 4, 3, 15))
    queries, keys, values = (n.emit(Slice(3, start, start + 5), packed) for start in (0, 5, 10))
    return queries, n.emit(Transpose((0, 1, 3, 2)), keys), values


def added_in(n, scores, view, bias):
    return n.emit(Reshape(scores.shape), n.apply("add", n.emit(Reshape(view), scores), bias))


def causal(n, scores):
    return n.apply("add", constant(np.triu(np.full((4, 4), -np.inf), 1), FLOAT32), scores)


def shifted_windows(n, scores):
    scores = n.apply("add", scores, n.weights(1, 3, 4, 4))
    return added_in(n, scores, (scores.shape[0] // 4, 4, 3, 4, 4), n.weights(1, 4, 1, 4, 4))


def positions_by_axis(n, scores):
    view = (scores.shape[0], 3, 2, 2, 4)
    return added_in(n, scores, view, n.emit(Reshape(view), n.floats(8, 48)))


@pytest.mark.parametrize(
    "between",
    [
        lambda n, scores: scores,
        lambda n, scores: n.emit(Unary("affine", 0.3), scores),
        lambda n, scores: n.apply("div", scores, constant(8, FLOAT32)),
        lambda n, scores: n.apply("add", scores, n.floats(8, 1, 1, 4)),
        lambda n, scores: n.emit(Unary("affine", 0.5), n.apply("add", scores, n.weights(3, 4, 4))),
        causal,
        shifted_windows,
        positions_by_axis,
    ],
)
def test_attention_is_found_in_each_spelling(n, between):
    queries, keys, values = heads(n)
    scores = between(n, n.emit(MatMul(), n.emit(Unary("affine", 0.7), queries), keys))
    work = n.work(n.emit(MatMul(), n.emit(Softmax(3), scores), values))
    assert work in ("Attention", "Unary Attention")


@pytest.mark.parametrize(
    ("between", "axis"),
    [
        (lambda n, scores: scores, 2),
        (lambda n, scores: n.apply("tanh", scores), 3),
        (lambda n, scores: added_in(n, scores, (scores.shape[0], 3, 2, 2, 4), n.weights(2, 1, 4)), 3),
    ],
)
def test_what_only_resembles_attention_is_left(n, between, axis):
    queries, keys, values = heads(n)
    weights = n.emit(Softmax(axis), between(n, n.emit(MatMul(), queries, keys)))
    assert "Attention" not in n.work(n.emit(MatMul(), weights, values))


def test_attention_whose_weights_are_wanted_is_left(n):
    queries, keys, values = heads(n)
    weights = n.emit(Softmax(3), n.emit(MatMul(), queries, keys))
    assert n.work(n.emit(MatMul(), weights, values), weights) == "MatMul Softmax MatMul"


def test_a_chain_takes_in_functions_operands_and_casts(n):
    x, bytes_ = n.floats(2, 3, 5), n.given(np.arange(5, dtype=np.uint8))
    y = n.apply("sub", n.weights(3, 1), n.apply("mul", n.apply("exp", x), n.emit(Cast(FLOAT32), bytes_)))
    assert n.work(n.emit(Cast(INT32), n.apply("floor", n.apply("add", y, x)))) == "ElementwiseChain"


def test_a_chain_ends_at_its_limits_and_at_a_value_that_is_wanted(n):
    y = first = n.apply("exp", n.floats(2, 5))
    for _ in range(5):
        y = n.apply("max", y, n.weights(5))
    assert n.work(y, first) == "Unary ElementwiseChain ElementwiseChain"


def test_rounding_to_an_integer_is_not_skipped(n):
    whole = n.emit(Cast(FLOAT32), n.emit(Cast(INT32), n.apply("exp", n.floats(2, 5))))
    assert n.work(n.apply("sqrt", whole)) == "ElementwiseChain ElementwiseChain"


def test_a_layer_norm_adds_its_residual_unless_the_sum_is_read_before(n):
    x = n.floats(2, 6)
    total = n.apply("add", x, n.apply("sin", x))
    normed = n.emit(LayerNorm(1e-5), total, n.weights(6), n.weights(6))
    assert n.work(normed, total) == "Unary AddLayerNorm"
    second = n.apply("add", total, normed)
    early = n.emit(Softmax(1), second)
    late = n.emit(LayerNorm(1e-5), second, n.weights(6), n.weights(6))
    assert n.work(early, late) == "Unary AddLayerNorm Binary Softmax LayerNorm"


def excited(n, x):
    hidden = n.apply("relu", n.conv(n.emit(Reduce("mean", (2, 3)), x), 2))
    return n.apply("add", x, n.apply("mul", x, n.apply("sigmoid", n.conv(hidden, x.shape[1]))))


def test_squeeze_and_excite_is_a_gate_and_its_reader(n):
    y = n.conv(excited(n, n.conv(n.floats(2, 4, 5, 5), 8)), 4, 3)
    assert n.work(y) == "Conv ChannelGate GatedConv"
    plain = {Conv, Reduce, Binary}
    assert n.work(y, has_kernel=lambda op: type(op.operator) in plain) == "Conv Reduce Conv Conv Conv Binary Conv"


def test_a_resize_gates_its_addend(n):
    fine = n.floats(2, 4, 6, 6)
    coarse = n.emit(Resize("nearest", (6, 6)), n.emit(Slice(2, 0, 3), fine))
    assert n.work(n.apply("add", coarse, excited(n, fine))) == "ChannelGate GatedResize"


def test_the_gates_of_a_pyramids_levels_go_to_the_convolution_that_reads_them_all(n):
    fine = n.floats(2, 4, 6, 6)
    coarse = n.emit(Resize("linear", (6, 6)), excited(n, n.emit(Slice(2, 0, 3), fine)))
    y = n.conv(n.emit(Concat(1), coarse, excited(n, fine)), 5, 3)
    assert n.work(y) == "ChannelGate ChannelGate PyramidConv"
    work = n.work(y, has_kernel=lambda op: not isinstance(op.operator, PyramidConv))
    assert work == "ChannelGate ChannelGate Resize Concat Concat GatedConv"


def test_the_first_convolution_reads_bytes(n):
    pixels = n.given(n.rng.integers(256, size=(2, 5, 6, 3), dtype=np.uint8))
    windows = n.given(np.array([[0, 0, 4, 5], [1, 2, 6, 3]], np.int32))
    x = n.emit(Normalise((0.01, 0.02, 0.03), (-1, 0, 1), (0, 0, 0), reverse=True), pixels, windows)
    assert n.work(n.conv(x, 4, 3)) == "NormalisedConv"


def test_the_zeros_with_which_old_exports_broadcast_a_where_are_dropped(n):
    x, mask = n.floats(2, 3, 4), n.given(np.array([[True], [False], [True]]))
    zeros = n.emit(Expand(x.shape), constant(0, FLOAT32))
    condition = n.emit(Cast(BOOL), n.apply("add", n.emit(Cast(FLOAT32), n.emit(Reshape((3, 1)), mask)), zeros))
    chosen = n.emit(Where(), condition, n.apply("add", x, zeros), n.apply("add", constant(7, FLOAT32), zeros))
    assert n.work(chosen) == "Where"


def test_a_duplicate_is_computed_once(n):
    x = n.floats(2, 3)
    twins = [n.emit(Softmax(1), n.apply("add", x, constant(2, FLOAT32))) for _ in range(2)]
    assert n.work(*twins, n.apply("add", x, constant(3, FLOAT32))) == "Binary Softmax Binary"


def test_a_part_that_is_sliced_out_again_is_not_joined_but_still_checked(n):
    first, second = n.floats(2, 3), n.floats(2, 4)
    part = n.emit(Slice(1, 3, 7), n.emit(Concat(1), first, second))
    assert n.work(part) == ""
    with pytest.raises(InputError):
        interpret(n.optimized(part), {"x0": np.zeros((3, 3)), "x1": np.zeros((2, 4))})


@pytest.mark.parametrize(("indices", "work"), [((0, 1, 2), "Likeliest"), ((0, 2, 1), "Reduce Binary Where Reduce")])
def test_an_argmax_of_reductions_is_one_op(n, indices, work):
    x = n.floats(2, 3, 50)
    n.request["x0"].round(out=n.request["x0"])[0, 1, :9] = np.nan
    beaten = n.apply("less", x, n.emit(Reduce("max", (1,)), x))
    places = n.emit(Where(), beaten, constant(99, INT32), constant(np.c_[list(indices)], INT32))
    assert n.work(n.emit(Reduce("min", (1,)), places)) == work


def test_an_activation_behind_views_joins_its_product(n):
    y = n.apply("add", n.conv(n.floats(2, 4, 3, 5), 6), n.weights(6, 1, 1))
    tokens = n.emit(Transpose((0, 2, 1)), n.emit(Reshape((y.shape[0], 6, 15)), y))
    assert n.work(n.apply("gelu", tokens)) == "Conv"


@pytest.mark.parametrize(("fill", "work"), [(0, "Conv"), (1, "Concat Concat Conv")])
def test_a_border_of_zeros_becomes_a_convolutions_padding(n, fill, work):
    x = n.floats(2, 4, 3, 5)
    batch, border = x.shape[0], constant(fill, FLOAT32)
    x = n.emit(Concat(4), n.emit(Reshape((batch, 4, 1, 3, 5)), x), n.emit(Expand((batch, 4, 1, 3, 2)), border))
    x = n.emit(Concat(3), n.emit(Expand((batch, 4, 1, 1, 7)), border), x)
    y = n.conv(n.emit(Squeeze((2,)), x), 6, 3)
    assert n.work(y) == work
    assert all(op.output.rank == 4 for op in n.optimized(y).body.ops if isinstance(op.operator, Concat))


def test_heads_become_pictures_with_their_channels_last(n):
    tokens = n.floats(2, 12, 6)
    maps = n.emit(Reshape((tokens.shape[0] * 3, 2, 4, 3)), n.emit(Transpose((0, 2, 1)), tokens))
    sampled = n.emit(GridSample(False, "zeros", False), maps, n.floats(6, 5, 2, 2))
    program = n.optimized(sampled)
    assert program.body.ops[-1].inputs[0] in program.channels_last

from dataclasses import replace

import numpy as np
import pytest

from oarlock.ops import control
from oarlock.ops.convolution import Conv
from oarlock.ops.creation import Range
from oarlock.ops.elementwise import Binary, Cast, Unary
from oarlock.ops.movement import Concat, Expand, Transpose
from oarlock.ops.normalization import BatchNorm, Dropout
from oarlock.ops.resize import Resize
from oarlock.ops.unsupported import Unsupported
from oarlock.passes.channels_last import channels_last
from oarlock.passes.pipeline import REQUIRED, fusions, run_passes
from oarlock.passes.placement import placing
from oarlock.program.builder import Builder
from oarlock.program.graph import Program
from oarlock.program.values import FLOAT32, INT64, constant
from oarlock.program.verify import MalformedProgramError

FUSIONS = fusions(lambda op: True)


@pytest.fixture
def b():
    return Builder()


def ones(*shape):
    return constant(np.ones(shape, np.float32))


def picture(b):
    return b.input("x", FLOAT32, [-1, 4, -1, -1])


def conv(b, x, stride=1):
    return b.emit(Conv((stride, stride), ((1, 1), (1, 1)), (1, 1)), x, ones(4, 4, 3, 3))


def optimized(b, *results, passes=(*REQUIRED, *FUSIONS), **options):
    return run_passes(Program(b.finish(results), tuple("abc"[: len(results)]), **options), passes)


def kinds(program):
    return [type(op.operator).__name__ for op in program.body.walk()]


def test_a_convolution_absorbs_its_norm_residual_activation_and_trailing_affine(b):
    first = conv(b, picture(b))
    y = b.emit(BatchNorm(1e-5, training=True), conv(b, first), *[ones(4)] * 4)
    y = b.emit(Unary("hard_swish"), b.emit(Binary("add"), first, y))
    program = optimized(b, b.emit(Binary("mul"), ones(1), b.emit(Dropout(0.5), y)))
    assert kinds(program) == ["Conv", "Conv"]
    epilogue = program.body.ops[1].operator.epilogue
    assert (epilogue.residual, epilogue.activation.kind, epilogue.scale.tolist()) == ("before", "hard_swish", [0.5] * 4)


def test_a_value_that_is_read_twice_is_not_fused_away(b):
    y = conv(b, picture(b))
    assert kinds(optimized(b, b.emit(Unary("relu"), y), y)) == ["Conv", "Unary"]


def test_a_residual_that_may_be_broadcast_stays_out_of_the_epilogue(b):
    y = b.emit(Binary("add"), conv(b, picture(b)), b.input("z", FLOAT32, [-1, 4, -1, -1]))
    assert kinds(optimized(b, y)) == ["Conv", "Binary"]


def test_a_pyramids_add_joins_its_resize_and_keeps_its_guard(b):
    fine = b.emit(Unary("exp"), conv(b, picture(b)))
    coarse = conv(b, fine, 2)
    y = b.emit(Binary("add"), fine, b.emit(Resize("nearest", tuple(2 * size for size in coarse.shape[2:])), coarse))
    program = optimized(b, y)
    assert kinds(program) == ["Conv", "Unary", "Conv", "Resize"]
    assert any("do not match" in guard.message for guard in program.body.ops[-1].guards)


def test_opposite_transposes_cancel(b):
    y = b.emit(Transpose((0, 3, 1, 2)), b.emit(Transpose((0, 2, 3, 1)), conv(b, picture(b))))
    assert kinds(optimized(b, b.emit(Unary("relu"), y))) == ["Conv"]


def test_constants_are_folded_unless_that_would_bloat_them(b):
    small, huge = (b.emit(Expand((size, size)), ones(1)) for size in (100, 10_000))
    assert kinds(optimized(b, b.emit(Unary("exp"), small), huge)) == ["Expand"]


def test_a_constant_that_doubles_at_every_op_is_folded_only_while_it_is_small(b):
    y = ones(1 << 19)
    for _ in range(5):
        y = b.emit(Concat(0), y, y)
    assert kinds(optimized(b, y)) == ["Concat"] * 3


def test_pruning_drops_the_training_ops_and_their_inputs(b):
    y = conv(b, picture(b))
    b.emit(Unsupported("a loss", 1), y, b.input("label", INT64, [-1]))
    program = optimized(b, y, optional_inputs=True)
    assert (kinds(program), [value.name for value in program.body.parameters]) == (["Conv"], ["x"])


def test_pruning_keeps_an_op_whose_size_alone_is_used(b):
    filled = b.emit(
        Expand(b.sizes(b.emit(Binary("add"), b.emit(Expand((2,)), b.input("n", INT64, [])), constant(1)))), ones()
    )
    assert kinds(optimized(b, filled)) == ["Binary", "Expand", "ReadSizes", "Expand"]


def test_a_loop_loses_what_it_carries_for_nobody_and_enters_test_mode(b):
    x = picture(b)

    def step(inner, carried):
        go, kept, feeds_kept, idle = carried
        return [
            go,
            inner.emit(Dropout(1.0), feeds_kept),
            inner.emit(Unary("exp"), kept),
            inner.emit(Unary("sin"), idle),
        ]

    program = optimized(b, control.loop(b, [constant(False), x, x, x], step)[1])
    assert kinds(program) == ["While", "Unary"]
    assert len(program.body.ops[0].inputs) == 3


def test_channels_last_spreads_from_convolutions_only(b):
    x = picture(b)
    plain, following = b.emit(Unary("exp"), x), b.emit(Unary("exp"), conv(b, x))
    chosen = optimized(b, plain, following, passes=[channels_last]).channels_last
    assert following in chosen and plain not in chosen


@pytest.mark.parametrize(("remote", "native"), [(False, [True, True]), (True, [False, True])])
def test_a_counter_stays_off_a_device(b, remote, native):
    count = b.emit(Binary("add"), b.input("n", INT64, [1]), constant(1))
    program = optimized(b, count, conv(b, picture(b)), passes=[placing(lambda op: True, remote=remote)])
    assert [op.native for op in program.body.ops] == native


def test_anchors_are_made_on_the_host_while_the_device_is_busy(b):
    y = conv(b, conv(b, picture(b)))
    anchors = b.emit(Unary("affine", 8.0, 4.0), b.emit(Cast(FLOAT32), b.emit(Range(y.shape[3], INT64))))
    placement = placing(lambda op: True, remote=True, host_has_kernel=lambda op: not isinstance(op.operator, Conv))
    program = optimized(b, b.emit(Binary("add"), y, anchors), passes=[placement])
    assert [op.native for op in program.body.ops] == [True, True, False, False, False, True]


def test_an_op_without_a_kernel_on_the_host_stays_on_the_device_though_it_reads_no_input(b):
    y = conv(b, conv(b, picture(b)))
    anchors = b.emit(Unary("affine", 8.0, 4.0), b.emit(Cast(FLOAT32), b.emit(Range(y.shape[3], INT64))))
    placement = placing(lambda op: True, remote=True, host_has_kernel=lambda op: isinstance(op.operator, Range | Cast))
    program = optimized(b, b.emit(Binary("add"), y, anchors), passes=[placement])
    assert all(op.native for op in program.body.ops)


def test_a_pass_that_breaks_the_program_is_named(b):
    def drop_first(program):
        return replace(program, body=replace(program.body, ops=program.body.ops[1:]))

    with pytest.raises(MalformedProgramError, match=r"after drop_first: .* before it is defined"):
        optimized(b, conv(b, conv(b, picture(b))), passes=[drop_first])

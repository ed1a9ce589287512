"""The frame that lowers ops, and control flow where the recorded cases cannot show it."""

import numpy as np
import pytest

from oarlock.formats import read_program
from oarlock.ops.control import If, While
from tests.cases.recordings import recordings
from tests.support.programs import Block, ProgramBuilder


@pytest.fixture
def program():
    program = ProgramBuilder()
    program.input("x", [-1])
    return program


def is_below(program, value, limit):
    return program.binary("less_than", program.op("reduce_sum", value, reduce_all=True), program.constant(limit))


def ops_of(folder, kind):
    return [op for op in read_program(folder).body.walk() if isinstance(op.operator, kind)]


def test_feeds_and_fetches_follow_their_columns(program, tmp_path):
    program.input("z", [1])
    folder = program.save(tmp_path, b="z", a="x")
    ops = program.desc.blocks[0].ops
    ops.sort(key=lambda op: -op.attrs[0].i if op.attrs else -9)
    (folder / "model.pdmodel").write_bytes(program.desc.SerializeToString())
    lowered = read_program(folder)
    assert ([value.name for value in lowered.body.parameters], lowered.output_names) == (["x", "z"], ("b", "a"))


def test_every_cause_is_in_one_message_and_nothing_else_is(program, tmp_path, refusal):
    program.op("unneeded", "x")
    first = program.op("relu", program.op("warp_drive", "x"))
    bad = program.op("transpose2", "x", axis=[1, 0])
    going = is_below(program, first, 3)
    with program.loop(going):
        program.assign(first, program.op("hidden\x1b[2J", first))
    message = refusal(
        program.save(tmp_path, program.op("tachyon", first), bad, program.op("concat", "x", axis="first"))
    )
    assert "unsupported ops: hidden?[2J, tachyon, warp_drive\n" in message
    assert f"transpose2 ({bad}): " in message
    assert "its axis must be numbers, not 'first'" in message
    assert "unneeded" not in message
    assert "relu" not in message


def test_a_fault_inside_nested_blocks_is_named(program, tmp_path, refusal):
    going = is_below(program, "x", 3)
    with program.loop(going), program.when(going):
        program.assign("x", program.op("transpose2", "x", axis=[1, 0]))
    causes = refusal(program.save(tmp_path, y="x")).splitlines()[1:-1]
    assert [cause.split()[1] for cause in causes] == ["transpose2"]


def test_a_size_may_come_from_an_input(program, tmp_path, run):
    reshaped = program.op("reshape2", {"X": "x", "Shape": program.input("shape", [2], "int32")})
    assert run(program.save(tmp_path, y=reshaped), x=[1, 2], shape=[2, 1]) == {"y": [[1], [2]]}


def test_offsets_follow_a_ragged_tensor_through_ordinary_ops(tmp_path, run):
    program = ProgramBuilder()
    words = program.input("words", [-1, 1], ragged=True)
    program.op("scale", words, {"Out": program.variable("doubled", ragged=True)}, scale=2.0)
    folder = program.save(tmp_path, "doubled", sums=program.op("sequence_pool", "doubled", pooltype="SUM"))
    outputs = run(folder, **{"words": [[1], [2], [3]], "words.lod": [0, 2, 3]})
    assert list(outputs.items()) == [("doubled", [[2], [4], [6]]), ("sums", [[6], [6]]), ("doubled.lod", [0, 2, 3])]


def test_a_loop_carries_only_what_is_read(program, tmp_path, run):
    going, ignored = is_below(program, "x", 9), program.constant(0)
    with program.loop(going):
        program.assign("x", program.op("scale", "x", scale=2.0))
        program.assign(ignored, program.op("warp_drive", "x"))
        program.assign(going, is_below(program, "x", 9))
    folder = program.save(tmp_path, y="x")
    assert run(folder, x=[1, 1]) == {"y": [8, 8]}
    assert len(ops_of(folder, While)[0].inputs) == 2


def test_the_five_ops_of_a_branch_become_one(tmp_path):
    folder = recordings()["control-branch_with_two_results-paddle2"].write_model(tmp_path)
    assert len(ops_of(folder, If)) == 1


def test_a_block_that_changes_its_own_condition_is_not_merged_with_the_next(program, tmp_path, run):
    small = is_below(program, "x", 3)
    with program.when(small):
        program.assign("x", program.op("scale", "x", scale=10.0))
        program.assign(small, is_below(program, "x", 3))
    with program.when(program.op("logical_not", small)):
        program.assign("x", program.op("scale", "x", bias=1.0))
    assert run(program.save(tmp_path, y="x"), x=[1]) == {"y": [11]}


def test_a_branch_that_is_never_taken_may_hold_anything(program, tmp_path, run):
    with program.when(program.constant(0, dtype="bool")):
        program.assign("x", program.op("warp_drive", "x"))
    assert run(program.save(tmp_path, y="x"), x=[1]) == {"y": [1]}


def test_an_assertion_is_dropped(program, tmp_path, run):
    program.op("assert", {"Cond": is_below(program, "x", 0)}, {})
    assert run(program.save(tmp_path, y="x"), x=[1]) == {"y": [1]}


def test_an_array_is_not_taken_for_a_tensor(program, tmp_path, refusal):
    array = program.variable(is_array=True)
    program.op("write_to_array", {"X": "x", "I": np.zeros(1, "int64")}, {"Out": array})
    assert "it cannot take a tensor array" in refusal(program.save(tmp_path, program.op("relu", array)))


def test_a_block_cannot_contain_itself(program, tmp_path, refusal):
    program.op("while", {"Condition": is_below(program, "x", 3)}, {}, sub_block=Block(0))
    assert "block 0 is missing, or belongs to two ops" in refusal(program.save(tmp_path, "x"))


@pytest.mark.parametrize(("depth", "cause"), [(17, "nested more than 16 deep"), (16, "nested too deeply")])
def test_nesting_is_limited(program, tmp_path, refusal, depth, cause):
    going = is_below(program, "x", 3)

    def nest(levels):
        """Each level starts a value anew and grows it, so that its body must be lowered twice."""
        grown = program.constant(1)
        with program.loop(going):
            inner = nest(levels - 1) if levels > 1 else grown
            program.assign(grown, program.op("concat", [grown, inner]))
        return grown

    assert cause in refusal(program.save(tmp_path, nest(depth)))

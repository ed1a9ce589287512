import re

import numpy as np
import pytest
from typer.testing import CliRunner

from oarlock import InputError
from oarlock_service.cli import app
from tests.support.programs import ProgramBuilder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    program = ProgramBuilder()
    inputs = {"Input": program.input("[bold]x", [-1, 3, -1, -1]), "Filter": np.ones((8, 3, 3, 3), np.float32)}
    y = program.op("relu", program.op("conv2d", inputs, "Output"))
    return str(program.save(tmp_path_factory.mktemp("model"), y=y))


def inspect(*arguments):
    return CliRunner().invoke(app, ["inspect", *arguments], catch_exceptions=False)


def test_the_demo_shows_a_training_program_being_pruned():
    output = inspect().output
    before, after = map(int, re.search(r"prune +(\d+) +(\d+)", output).groups())
    assert after < before / 2
    assert re.search(r"test_mode .*Dropout", output) and re.search(r"image +FP32 +\[-1, 3, -1, -1\]", output)


def test_a_shape_gives_sizes_flops_and_the_arena(folder):
    output = inspect(folder, "--shape", "[bold]x=1,3,1002,1002").output
    assert re.search(r"output y +\[1, 8, 1000, 1000\]", output) and "input [bold]x" in output
    assert "0.432 G" in output and re.search(r"host arena +[\d.]+ MiB", output)


def test_a_profile_times_each_op(folder):
    output = inspect(folder, "--shape", "[bold]x=1x3x64x64", "--profile").output
    assert re.search(r"conv2d.* +[\d.]+ +[\d.]+% +[\d.]+ +[\d.]+ +\d+%", output) and "peaks" in output


def test_crossings_are_shown_without_a_gpu(folder):
    output = inspect(folder, "--device", "cuda").output
    assert [output.count(words) for words in ("host -> device", "device -> host", "wait for")] == [1, 1, 1]


def test_mistakes_in_a_shape_are_named(folder):
    assert inspect(folder, "--shape", "1,3,64,64").exit_code == 2
    for shape, words in [("z=1", "no input 'z'"), ("[bold]x=1,3,2,9", "too small")]:
        with pytest.raises(InputError, match=words):
            inspect(folder, "--shape", shape)

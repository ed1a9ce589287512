"""`oarlock check`."""

import numpy as np
import pytest
from typer.testing import CliRunner

from oarlock import comparison
from oarlock.backends import select_backend
from oarlock.passes.prune import prune
from oarlock.program.graph import Program
from oarlock.program.values import constant
from oarlock_service.cli import app


def check(folder, device="cpu"):
    return CliRunner().invoke(app, ["check", str(folder), "--device", device])


@pytest.fixture
def spoil(monkeypatch):
    """Make the optimiser add to a parameter, as a faulty pass might."""

    def spoil(name, amount):
        def optimize(program, backend):
            wrong = {v: constant(v.data + np.float32(amount)) for v in program.body.captures if v.name == name}
            changed = prune(Program(program.body.substitute(wrong), program.output_names))
            return program if backend is select_backend("reference") else changed

        monkeypatch.setattr(comparison, "optimize", optimize)

    return spoil


def test_a_supported_model_is_compared_at_several_shapes(affine, tmp_path):
    result = check(affine.save(tmp_path, "y"))
    assert result.exit_code == 0
    assert "is supported. On cpu" in result.output
    assert [line.split(" (")[0] for line in result.output.splitlines()[1:]] == [f"  x={n},2: agrees" for n in (1, 2, 3)]


def test_the_reference_is_not_said_to_agree_with_itself(affine, tmp_path):
    assert "x=1,2: runs" in check(affine.save(tmp_path, "y"), "reference").output


def test_a_wrong_answer_fails(affine, tmp_path, spoil):
    spoil("b", 1)
    result = check(affine.save(tmp_path, "y"))
    assert result.exit_code == 1
    assert "x=1,2: DIFFERS (y is off by" in result.output


@pytest.mark.parametrize(("amount", "code", "verdict"), [(1e-5, 0, "agrees up to rounding"), (1, 1, "DIFFERS")])
def test_a_decision_that_rounding_tips_passes(affine, tmp_path, spoil, amount, code, verdict):
    zeros = affine.binary("elementwise_sub", "x", "x")
    scores = affine.binary("elementwise_add", zeros, affine.parameter(np.ones(2, "float32"), "tie"))
    spoil("tie", [0, amount])
    result = check(affine.save(tmp_path, affine.op("arg_max", scores, axis=1)))
    assert result.exit_code == code
    assert verdict in result.output


def test_a_model_that_runs_on_no_made_up_input_does_not_pass(affine, tmp_path):
    rows = affine.op("gather", {"X": "y", "Index": np.array([99])})
    result = check(affine.save(tmp_path, rows))
    assert result.exit_code == 1
    assert "Nothing could be compared" in result.output


def test_each_model_of_a_repository_is_told_of(affine, tmp_path):
    affine.save(tmp_path / "good", "y")
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad" / "best.pdparams").touch()
    result = check(tmp_path)
    assert result.exit_code == 1
    assert "best.pdparams is a checkpoint" in result.output
    assert "good is supported" in result.output

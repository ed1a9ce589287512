"""Training programs: named outputs, and weights in a pickle."""

import collections
import pickle
import random

import numpy as np
import pytest

from oarlock.errors import ModelError
from oarlock.formats import read_program
from tests.formats.mutation import damage_bytes

WEIGHTS = {"w": np.asfortranarray([[1, 2], [3, 4]], "float32"), "b": np.array([10, 20], "float32")}
ANSWER = {"y": [[14, 26]]}


@pytest.fixture
def folder(affine, tmp_path):
    label = affine.input("label", [-1, 1], "int64")
    loss = affine.op("exotic_loss", {"X": "y", "Label": label})
    gradient = affine.op("exotic_loss_grad", loss)
    velocity = affine.parameter(np.zeros((2, 2), "float32"), "velocity")
    affine.op("momentum", {"Param": "w", "Grad": gradient, "Velocity": velocity}, {"ParamOut": "w"})
    affine.save(tmp_path)
    (tmp_path / "model.pdiparams").unlink()
    (tmp_path / "model.pdparams").write_bytes(pickle.dumps(WEIGHTS, 4))
    (tmp_path / "oarlock.yaml").write_text("outputs: [y]")
    return tmp_path


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("kind", [dict, collections.OrderedDict])
def test_it_runs_without_label_loss_or_optimizer_state(folder, run, protocol, kind):
    (folder / "model.pdparams").write_bytes(pickle.dumps(kind(WEIGHTS), protocol))
    assert run(folder, x=[[1, 1]]) == ANSWER


def test_weights_saved_under_a_layers_attribute_names(folder, run):
    names = {"fc.weight": "w", "fc.bias": "b"}
    stored = {key: WEIGHTS[name] for key, name in names.items()} | {"StructuredToParameterName@@": names}
    (folder / "model.pdparams").write_bytes(pickle.dumps(stored, 4))
    assert run(folder, x=[[1, 1]]) == ANSWER


def test_inputs_that_a_data_loader_fills_are_found(affine, folder, run):
    for variable in affine.desc.blocks[0].vars:
        variable.need_check_feed = False
    affine.op("read", {"Reader": "loader"}, {"Out": ["x", "label"]})
    affine.desc.blocks[0].ops.sort(key=lambda op: op.type != b"read")
    (folder / "model.pdmodel").write_bytes(affine.desc.SerializeToString())
    assert run(folder, x=[[1, 1]]) == ANSWER


def test_without_outputs_the_candidates_are_listed(folder, refusal):
    (folder / "oarlock.yaml").unlink()
    assert refusal(folder).endswith('as in `outputs: ["y"]`. Likely candidates: y (from elementwise_add)')


def test_an_unknown_output(folder, refusal):
    (folder / "oarlock.yaml").write_text("outputs: [why]")
    assert "computes nothing named 'why'. Likely candidates: y" in refusal(folder)


def test_outputs_can_cut_an_inference_program_short(affine, tmp_path, run):
    folder = affine.save(tmp_path, affine.binary("warp_drive", "y", affine.input("speed", [1])))
    (folder / "oarlock.yaml").write_text("outputs: [y]")
    assert run(folder, x=[[1, 1]]) == ANSWER


def test_a_needed_weight_is_missing(folder, refusal):
    (folder / "model.pdparams").write_bytes(pickle.dumps({"w": WEIGHTS["w"]}, 4))
    assert "the parameter b is missing" in refusal(folder)


def test_a_pickle_runs_no_code(folder, refusal):
    class Payload:
        def __reduce__(self):
            return open, (str(folder / "proof"), "w")

    (folder / "model.pdparams").write_bytes(pickle.dumps({**WEIGHTS, "extra": Payload()}, 4))
    assert "reads only arrays" in refusal(folder)
    assert not (folder / "proof").exists()


@pytest.mark.parametrize(
    "content",
    [
        pickle.dumps(WEIGHTS, 4)[:-20],
        pickle.dumps([1, 2], 4),
        pickle.dumps({**WEIGHTS, "b": "text"}, 4),
        pickle.dumps({**WEIGHTS, "b": np.array([None, 1])}, 4),
        b"\x80\x04" + pickle.BINBYTES8 + (2**60).to_bytes(8, "little") + b".",
        b"\x80\x04" + pickle.NONE + pickle.LONG_BINPUT + (2**31).to_bytes(4, "little") + b".",
        b"\x80\x04" + pickle.EMPTY_DICT + pickle.NONE + pickle.TUPLE1 * 200_000 + pickle.NONE + b"s.",
        b"\x80\x04" + pickle.EMPTY_DICT + pickle.NONE + (pickle.DUP + pickle.TUPLE2) * 80 + pickle.NONE + b"s.",
        b"\x80\x04" + pickle.EMPTY_DICT + pickle.NONE + b"q\x00h\x00\x86" * 80 + pickle.NONE + b"s.",
    ],
    ids=["cut", "list", "text", "objects", "huge bytes", "huge memo", "deep key", "doubling key", "shared key"],
)
def test_a_pickle_of_anything_else_is_damaged(folder, refusal, content):
    (folder / "model.pdparams").write_bytes(content)
    assert "model.pdparams is damaged" in refusal(folder)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_damaged_pickle_is_read_or_refused(folder, protocol):
    chance, refusals = random.Random(protocol), 0
    for _ in range(150):
        (folder / "model.pdparams").write_bytes(damage_bytes(pickle.dumps(WEIGHTS, protocol), chance))
        try:
            read_program(folder, ("y",))
        except ModelError:
            refusals += 1
    assert refusals > 100

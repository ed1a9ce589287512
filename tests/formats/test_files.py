"""Finding a model's files, and refusing those that cannot be read."""

import shutil
import struct

import numpy as np
import pytest

from oarlock.formats import files
from tests.support.programs import ProgramBuilder, tensor_bytes

ANSWER = {"y": [[14, 26]]}
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 4692937\n"


@pytest.fixture
def folder(affine, tmp_path):
    return affine.save(tmp_path, "y")


@pytest.mark.parametrize(
    ("program", "parameters"),
    [
        ("inference.pdmodel", "inference.pdiparams"),
        ("model.pdmodel", "params.pdiparams"),
        ("v1.2.pdmodel", "v1.2.pdiparams"),
        ("__model__", "__params__"),
        ("model", "params"),
    ],
)
def test_any_usual_names_are_found_among_other_files(folder, run, program, parameters):
    (folder / "model.pdmodel").rename(folder / program)
    (folder / "model.pdiparams").rename(folder / parameters)
    for name in ("config.json", "._model.pdmodel", f"{parameters}.info", "best.pdparams", "best.pdopt"):
        (folder / name).write_text('{"name": "something else"}')
    assert files.is_model_folder(folder)
    assert run(folder, x=[[1, 1]]) == ANSWER


def test_each_parameter_may_have_a_file(affine, tmp_path, run, refusal):
    folder = affine.save(tmp_path, "y", separate=True)
    assert run(folder, x=[[1, 1]]) == ANSWER
    (folder / "b").unlink()
    assert "lacks the files of the parameters b" in refusal(folder)


@pytest.mark.parametrize(("name", "is_read"), [("scope/w", True), ("../w", False)])
def test_a_parameters_name_reaches_subfolders_but_nothing_outside(tmp_path, run, refusal, name, is_read):
    (tmp_path / "model" / "scope").mkdir(parents=True)
    program = ProgramBuilder()
    total = program.binary("elementwise_add", program.input("x", [1]), program.parameter(np.ones(1, "float32"), name))
    folder = program.save(tmp_path / "model", y=total, separate=True)
    assert run(folder, x=[1]) == {"y": [2]} if is_read else "has no weights" in refusal(folder)


def test_folders_without_a_model(tmp_path, refusal):
    (tmp_path / "config.json").write_text("{}")
    assert not files.is_model_folder(tmp_path)
    assert not files.is_model_folder(tmp_path / "absent")
    assert "holds no Paddle program" in refusal(tmp_path)
    assert "is a file" in refusal(tmp_path / "config.json")
    assert "No such file" in refusal(tmp_path / "absent")


def test_a_bare_checkpoint_must_be_exported(tmp_path, refusal):
    (tmp_path / "best.pdparams").write_bytes(b"\x80\x04")
    assert files.is_model_folder(tmp_path)
    assert "best.pdparams is a checkpoint" in refusal(tmp_path)
    assert "paddle.jit.save" in refusal(tmp_path)


def test_two_models_in_one_folder(folder, refusal):
    for suffix in ("pdmodel", "pdiparams"):
        shutil.copy(folder / f"model.{suffix}", folder / f"other.{suffix}")
    assert "several programs (model.pdmodel, other.pdmodel)" in refusal(folder)


@pytest.mark.parametrize("name", ["model.pdmodel", "model.pdiparams"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:-3], "cut short"),
        (lambda content: b"", "it is empty"),
        (lambda content: LFS_POINTER, "git lfs pull"),
        (lambda content: b"<!DOCTYPE html><title>Sign in</title>", "web page"),
    ],
)
def test_what_a_failed_download_leaves(folder, refusal, name, damage, cause):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    assert name in refusal(folder)
    assert cause in refusal(folder)


def test_missing_weights(folder, refusal):
    (folder / "model.pdiparams").unlink()
    assert "neither model.pdiparams nor a file for each" in refusal(folder)


def test_a_link_to_nothing_is_named(folder, refusal):
    (folder / "model.pdiparams").unlink()
    (folder / "model.pdiparams").symlink_to("../blobs/4d7a")
    assert "model.pdiparams is a link to ../blobs/4d7a, which is missing" in refusal(folder)


def test_faults_in_both_files_are_told_together(folder, refusal):
    for name in ("model.pdmodel", "model.pdiparams"):
        (folder / name).write_bytes(LFS_POINTER)
    assert refusal(folder).count("is a Git LFS pointer") == 2


def test_bad_weights_are_told_with_unsupported_ops(affine, tmp_path, refusal):
    folder = affine.save(tmp_path, affine.op("warp_drive", "y"))
    (folder / "model.pdiparams").unlink()
    assert "has no weights" in refusal(folder)
    assert "unsupported ops: warp_drive" in refusal(folder)


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ([(2,)], "ends after 1 of the program's 2 parameters"),
        ([(2,), (2, 2), (1,)], "bytes beyond the program's 2 parameters"),
        ([(3,), (2, 5)], "b is float32[3] instead of float32[2], w is float32[2, 5] instead of float32[2, 2]"),
        ([(2,), (1, 4)], "w is float32[1, 4] instead of float32[2, 2]"),
    ],
)
def test_weights_of_another_model(folder, refusal, shapes, cause):
    (folder / "model.pdiparams").write_bytes(b"".join(tensor_bytes(np.ones(shape, "float32")) for shape in shapes))
    assert cause in refusal(folder)


def test_integer_weights_where_floats_are_declared_mean_quantised(folder, refusal):
    tensors = np.ones(2, "float32"), np.ones((2, 2), "int8")
    (folder / "model.pdiparams").write_bytes(b"".join(map(tensor_bytes, tensors)))
    assert "quantised" in refusal(folder)


def test_weight_only_quantisation_is_recognised(affine, tmp_path, refusal):
    product = affine.binary("mul", "y", np.ones((2, 2), "int8"), quantization_type="post_weight_abs_max")
    assert "quantised" in refusal(affine.save(tmp_path, product))


@pytest.mark.parametrize(
    "content",
    [
        tensor_bytes(np.ones(2, "float32"), shape=[2**30, 2**30]),
        struct.pack("<IQQ", 0, 1, 2**60),
        struct.pack("<IQII", 0, 0, 0, 2**32 - 1),
    ],
)
def test_declared_sizes_are_held_to_the_files_length(folder, refusal, content):
    (folder / "model.pdiparams").write_bytes(content)
    assert "parameter b needs" in refusal(folder)


def test_bfloat16_weights_are_widened_and_offsets_skipped(folder, run):
    bits = (np.array([10, 20], "float32").view("uint32") >> 16).astype("uint16")
    with_offsets = struct.pack("<IQQQQ", 0, 1, 16, 0, 2) + tensor_bytes(np.array([[1, 2], [3, 4]], "float32"))[12:]
    (folder / "model.pdiparams").write_bytes(tensor_bytes(bits, dtype="bfloat16") + with_offsets)
    assert run(folder, x=[[1, 1]]) == ANSWER


def test_a_program_past_the_size_limit_is_not_read(folder, refusal):
    with (folder / "model.pdmodel").open("ab") as file:
        file.truncate(files.MAX_PROGRAM_BYTES + 1)
    assert "may have at most" in refusal(folder)

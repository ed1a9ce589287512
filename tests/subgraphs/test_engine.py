import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import oarlock
from oarlock import loading
from oarlock.backends import select_backend
from oarlock.formats.config import read_config
from oarlock.loading import load_executor, load_program
from oarlock.ops.convolution import Conv, ConvTranspose
from oarlock.subgraphs.executor import delegate
from oarlock.subgraphs.ranges import SizeRange
from oarlock.subgraphs.session import TENSORRT, tensorrt_options
from tests.subgraphs.autoscan import GPU
from tests.support.programs import ProgramBuilder

SHARED = Path(__file__).parents[3] / "shared"
RANGE = "shape_ranges: {x: [[1, 3, 8, 8], [1, 3, 16, 16], [2, 3, 32, 32]]}"
needs_service = pytest.mark.skipif(bool(GPU), reason="a GPU machine may have only the engine")


def diamond(folder, config=RANGE):
    """A refused op on one side of a diamond: one subgraph round it would be a cycle."""
    rng, p = np.random.default_rng(0), ProgramBuilder()

    def layer(x, stride=1):
        inputs = {"Input": x, "Filter": rng.standard_normal((3, 3, 3, 3), np.float32) / 5}
        return p.op("tanh", p.op("relu", p.op("conv2d", inputs, "Output", paddings=[1, 1], strides=[stride] * 2)))

    stem = layer(p.input("x", [-1, 3, -1, -1]), 2)
    p.save(folder, y=layer(p.binary("elementwise_add", stem, p.op("cumsum", stem, axis=2))))
    (folder / "oarlock.yaml").write_text(config)
    return folder


def picture(side):
    return {"x": np.random.default_rng(side).random((1, 3, side, side), np.float32)}


def planned(folder, engine="onnxruntime"):
    profiles = []
    delegation = delegate(
        folder, read_config(folder), load_program(folder), engine, "fp32", lambda _, each: profiles.append(each), []
    )
    return delegation, profiles


def test_subgraphs_are_the_largest_that_make_no_cycle_and_get_their_ranges_from_infer_shape(tmp_path):
    delegation, profiles = planned(diamond(tmp_path), "tensorrt")
    assert [len(subgraph.ops) for subgraph in delegation.subgraphs] == [3, 4]
    assert [(op.origin.type, reason) for op, reason in delegation.refusals.items()] == [
        ("cumsum", "it has no converter")
    ]
    halved = [SizeRange(1, 1, 2), SizeRange(3, 3, 3), SizeRange(4, 8, 16), SizeRange(4, 8, 16)]
    assert list(profiles[1].values()) == [halved, halved]


def test_a_small_subgraph_stays_native(tmp_path):
    delegation, _ = planned(diamond(tmp_path, "min_subgraph_size: 4"))
    assert [len(subgraph.ops) for subgraph in delegation.subgraphs] == [4]
    assert list(delegation.refusals.values()).count("its subgraph has fewer than 4 ops") == 3


def test_a_batch_norm_without_its_scale_is_refused_and_still_right(tmp_path):
    p, vector = ProgramBuilder(), np.full(3, 4, np.float32)
    inputs = {"X": p.input("x", [-1, 3]), "Bias": vector, "Mean": vector, "Variance": vector}
    p.save(tmp_path, y=p.op("batch_norm", inputs, "Y", epsilon=0.0))
    assert "exactly one each" in next(iter(planned(tmp_path)[0].refusals.values()))
    assert oarlock.load(tmp_path, "cpu", engine="onnxruntime").run({"x": [[6.0, 4, 2]]})["y"].tolist() == [[5, 4, 3]]


def test_requests_outside_the_range_run_natively_from_any_thread(tmp_path):
    native = oarlock.load(diamond(tmp_path), "reference")
    executor = load_executor(tmp_path, select_backend("cpu"), engine="onnxruntime")
    sides = [7, 8, 21, 32, 33] * 4
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda side: executor.execute(executor.prepare(picture(side))), sides))
    for side, result in zip(sides, results, strict=True):
        assert result.out_of_range == (side in (7, 33))
        np.testing.assert_allclose(result.outputs["y"], native.run(picture(side))["y"], atol=1e-4)


def test_a_model_loads_though_its_engine_cannot_take_the_declared_shape(tmp_path, caplog):
    p = ProgramBuilder()
    pooled = p.op("pool2d", p.op("tanh", p.input("x", [1, 3, 4, 4])), pooling_type="max", ksize=[5, 5], strides=[2, 2])
    model = oarlock.load(p.save(tmp_path, y=p.op("relu", pooled)), "cpu", engine="onnxruntime")
    assert "was not compared" in caplog.text
    assert model.run(picture(7))["y"].shape == (1, 3, 2, 2)


def test_paddles_own_ranges_are_read(tmp_path):
    shapes = "{x: [[1, 3, 2, 2], [1, 3, 4, 4], [1, 3, 6, 6]]}"
    (tmp_path / "inference.yml").write_text(f"Hpi: {{backend_configs: {{tensorrt: {{dynamic_shapes: {shapes}}}}}}}")
    assert next(iter(planned(diamond(tmp_path, ""))[1][0].values()))[2] == SizeRange(2, 4, 6)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("", "needs the range of input 'x'"),
        (RANGE.replace("x:", "image:"), "'image' fits no input"),
        (RANGE.replace("16, 16", "64, 64"), "must be three shapes"),
        (RANGE.replace("2, 3, 32", "2, 4, 32"), "one does not: conv2d"),
        ("shape_ranges: {x: big}", "must be three shapes"),
    ],
)
def test_mistakes_in_a_range_are_named(tmp_path, config, words):
    with pytest.raises(oarlock.ModelError, match=words):
        planned(diamond(tmp_path, config), "tensorrt")


def test_a_missing_extra_is_one_line_with_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(oarlock.DeviceError, match=r"^[^\n]*oarlock\[onnx\]$"):
        oarlock.load(diamond(tmp_path, "engine: onnxruntime"), "cpu")
    assert oarlock.load(tmp_path, "cpu", engine="native").run(picture(8))["y"].shape == (1, 3, 4, 4)


def test_tensorrt_is_never_silently_replaced(tmp_path, monkeypatch):
    from oarlock.backends.cuda.backend import planning_backend

    with pytest.raises(oarlock.DeviceError, match="needs a GPU"):
        oarlock.load(diamond(tmp_path), "cpu", engine="tensorrt")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(oarlock.DeviceError, match=f"no {TENSORRT}"):
        loading.load_executor(tmp_path, planning_backend(), engine="tensorrt")


def test_tensorrt_gets_a_profile_and_a_cache_that_other_weights_do_not_share(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    profile = {"t0": [SizeRange(1, 2, 4), SizeRange(3, 3, 3)], "t1": [SizeRange(5, 6, 7)]}
    options = tensorrt_options(b"model", profile, half=True)
    assert [options[f"trt_profile_{word}_shapes"] for word in ("min", "opt", "max")] == [
        "t0:1x3,t1:5",
        "t0:2x3,t1:6",
        "t0:4x3,t1:7",
    ]
    assert options["trt_fp16_enable"] and Path(options["trt_engine_cache_path"]).is_relative_to(tmp_path)
    assert options == tensorrt_options(b"model", profile, half=True) != tensorrt_options(b"other", profile, half=True)
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null")
    assert "trt_engine_cache_enable" not in tensorrt_options(b"model", profile, half=True)


@needs_service
def test_the_server_counts_requests_outside_the_range(tmp_path):
    from tests.support.server import Server

    with Server(diamond(tmp_path), "--engine", "onnxruntime", "--precision", "fp16", "--model-name", "m") as server:
        assert [server.infer("m", picture(side))["y"].shape[2] for side in (16, 64, 8)] == [8, 32, 4]
        assert server.metric("oarlock_engine_fallbacks_total", model="m") == 1


@needs_service
def test_inspect_shows_the_partition_without_a_gpu(tmp_path):
    from tests.test_inspect import inspect

    output = inspect(str(diamond(tmp_path)), "--engine", "tensorrt", "--shape", "x=1,3,8,8").output
    assert "[1:1:2, 3, 4:8:16, 4:8:16]" in output and re.search("cumsum +1 +it has no converter", output)


@pytest.mark.slow
@pytest.mark.skipif(not SHARED.is_dir(), reason="it needs the corpus")
@pytest.mark.parametrize("model", ["corpus/models/ppocrv4-det", "bench/ppyoloe-s"])
def test_every_convolution_of_a_detector_is_in_a_subgraph(model):
    delegation, _ = planned(SHARED / model)
    assert delegation.subgraphs
    assert not any(isinstance(op.operator, Conv | ConvTranspose) for op in delegation.program.body.walk())

"""The corpus of real models, where it lies beside the checkout or OARLOCK_TEST_DATA names its folder."""

import json
import os
import runpy
from pathlib import Path

import pytest

from oarlock.backends.cuda.backend import CudaBackend, planning_backend
from oarlock.loading import load_executor
from oarlock.runtime.segment import Segment
from oarlock.runtime.steps import Download, HostCall, Wait
from tests.cuda.support import REAL_GPU, answer, load_cold

DATA = Path(os.environ.get("OARLOCK_TEST_DATA") or Path(__file__).parents[3] / "shared")
NAMES = sorted(path.parent.name for path in DATA.glob("corpus/samples/*/case.json"))
TOLERANCES = {"fp32": 1e-3, "fp16": 1e-2}


def check_case(name, backend):
    """On a GPU every sample, after a real load. On the emulator the smallest."""
    conformance, folder = runpy.run_path(str(DATA / "conformance.py")), DATA / "corpus/samples" / name
    rules = json.loads((folder / "case.json").read_text())["compare"]
    samples = sorted(conformance["samples"](folder), key=lambda sample: sum(each.size for each in sample[1].values()))
    executor = (load_executor if REAL_GPU else load_cold)(DATA / "corpus/models" / name, backend)
    names = [spec.name for spec in executor.outputs]
    for sample, inputs, expected in samples + samples[:1] if REAL_GPU else samples[:1]:
        outputs = [each for output, each in zip(names, answer(executor, inputs), strict=True) if not output.endswith(".lod")]
        assert not conformance["differences"](rules, expected, outputs, TOLERANCES[backend.precision]), sample
    executor.close()


@pytest.mark.slow
@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("name", NAMES)
def test_the_corpus(request, gpu, name, precision):
    if precision == "fp16" and name.startswith("rtdetr"):
        request.applymarker(pytest.mark.xfail(reason="with random weights, its best queries' scores tie in FP16"))
    if not REAL_GPU:
        request.getfixturevalue("machine").races = False  # The other tests look for them, at a third of the speed.
    check_case(name, CudaBackend(gpu, precision))


@pytest.mark.skipif(not NAMES, reason="there is no corpus")
def test_the_text_detector(backend):
    check_case("ppocrv4-det", backend)


@pytest.mark.skipif(not NAMES, reason="there is no corpus")
@pytest.mark.parametrize("name", ["ppocrv4-det", "picodet", "ppyoloe", "ppyoloe-pir", "yolov3", "ssd", "facemask-ssd"])
def test_a_one_stage_detector_waits_once_before_nms(name):
    first, *rest = load_cold(DATA / "corpus/models" / name, planning_backend()).plan.stages
    steps = [*first.steps, *(step for stage in rest if isinstance(stage, Segment) for step in stage.steps)]
    assert [step for step in steps if isinstance(step, Wait)] == [first.steps[-1]]
    assert isinstance(first.steps[-2], Download)
    assert not any(isinstance(step, HostCall) for step in first.steps)

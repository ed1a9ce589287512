"""The corpus and the zoo of real models, where they lie beside the checkout or OARLOCK_TEST_DATA names their folder."""

import json
import os
import runpy
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from oarlock.backends.cuda.backend import CudaBackend, planning_backend
from oarlock.loading import load_executor
from oarlock.runtime.plan import Segment
from oarlock.runtime.steps import HostCall, Wait, uses_device
from tests.cases.shared import DATA, ZOO
from tests.cuda.support import REAL_GPU, load_cold

NAMES = sorted(path.parent.name for path in DATA.glob("corpus/samples/*/case.json"))
TOLERANCES = {"fp32": 1e-3, "fp16": 1e-2}
# The text detectors' maps are steep at the edges of letters, where FP16 moves a few pixels by up to 0.03.
LOOSER_IN_FP16 = {"ppocrv4-det": 5e-2, "ppocrv5-det": 5e-2}
SMALL_IN_THE_ZOO = {
    "doc-ori",
    "doclayout-s",
    "hgnetv2-b0",
    "int8-fake",
    "int8-qdq",
    "mobilenetv3",
    "nhits",
    "ppliteseg",
}
SMALL_IN_THE_ZOO |= {"ocrv5-server-rec", "ocrv6-medium-det", "ocrv6-small-rec", "segformer-b0", "textline-ori"}


def check_case(name, backend, *, every_sample, corpus=DATA / "corpus", load=load_executor):
    conformance, folder = runpy.run_path(str(DATA / "conformance.py")), corpus / "samples" / name
    rules, tolerance = json.loads((folder / "case.json").read_text())["compare"], TOLERANCES[backend.precision]
    if backend.precision == "fp16":
        tolerance = LOOSER_IN_FP16.get(name, tolerance)
    samples = sorted(conformance["samples"](folder), key=lambda sample: sum(each.size for each in sample[1].values()))
    executor = load(corpus / "models" / name, backend)
    for sample, inputs, expected in samples if every_sample else samples[:1]:
        outputs = executor.execute(executor.prepare(inputs)).outputs
        tensors = [tensor for output, tensor in outputs.items() if not output.endswith(".lod")]
        assert not conformance["differences"](rules, expected, tensors, tolerance), f"sample {sample}"
    executor.close()


@pytest.mark.skipif(not REAL_GPU, reason="the corpus is optional without a GPU")
def test_a_gpu_has_real_models_to_run():
    assert NAMES, f"{DATA} holds no corpus: see docs/gpu.md"


@pytest.mark.slow
@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("name", NAMES)
def test_the_corpus(request, gpu, name, precision):
    """Every sample on a GPU, or if OARLOCK_TEST_EVERY_SAMPLE is set. Otherwise the smallest."""
    every_sample = bool(REAL_GPU or os.environ.get("OARLOCK_TEST_EVERY_SAMPLE"))
    if every_sample and precision == "fp16" and name.startswith("rtdetr"):
        request.applymarker(pytest.mark.xfail(reason="FP16 can change which queries its top-k picks"))
    if not REAL_GPU:
        request.getfixturevalue("machine").races = False  # The kernels' own tests look for them.
    check_case(name, CudaBackend(gpu, precision), every_sample=every_sample)


@pytest.mark.slow
@pytest.mark.parametrize("name", ZOO)
def test_the_zoo(request, gpu, name):
    """Every model plans in both precisions. A GPU runs them all in FP32, and the emulator the small ones."""
    # pytest would keep a tmp_path, and the whole zoo takes gigabytes.
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, DATA / "zoo/build.py", folder, name], check=True)
        for precision in TOLERANCES:
            with closing(load_cold(Path(folder, "models", name), planning_backend(precision))) as executor:
                assert executor.plan.stages
        if not REAL_GPU:
            request.getfixturevalue("machine").races = False
        if REAL_GPU or name in SMALL_IN_THE_ZOO:
            check_case(name, CudaBackend(gpu), every_sample=bool(REAL_GPU), corpus=Path(folder), load=load_cold)


@pytest.mark.skipif("ppocrv4-det" not in NAMES, reason="there is no corpus")
def test_the_text_detector(backend):
    check_case("ppocrv4-det", backend, every_sample=False)


@pytest.mark.parametrize("name", sorted({"ppocrv4-det", "picodet", "ppyoloe-pir", "yolov3", "ssd"} & {*NAMES}))
def test_a_one_stage_detector_stays_on_the_device_and_waits_once(name):
    stages = load_cold(DATA / "corpus/models" / name, planning_backend()).plan.stages
    steps = [step for stage in stages if isinstance(stage, Segment) for step in stage.steps]
    assert [step for step in steps if isinstance(step, Wait | HostCall)] == [Wait()]
    assert not any(map(uses_device, steps[steps.index(Wait()) :]))

"""Models with Paddle's answers that lie beside the checkout, or in the folder that OARLOCK_TEST_DATA names."""

import json
import os
import runpy
from contextlib import closing
from pathlib import Path

from oarlock.loading import load_executor

DATA = Path(os.environ.get("OARLOCK_TEST_DATA") or Path(__file__).parents[3] / "shared")
OPS = sorted(path.parent.name for path in DATA.glob("ops/samples/*/case.json"))
ZOO = sorted(path.parent.name for path in DATA.glob("zoo/cases/*/case.json"))


def check_case(corpus, name, backend):
    """Hold a backend to every sample of a case, by the case's own rules."""
    conformance, folder = runpy.run_path(str(DATA / "conformance.py")), corpus / "samples" / name
    rules, samples = json.loads((folder / "case.json").read_text())["compare"], list(conformance["samples"](folder))
    assert samples
    with closing(load_executor(corpus / "models" / name, backend)) as executor:
        for sample, inputs, expected in samples:
            outputs = executor.execute(executor.prepare(inputs)).outputs
            tensors = [tensor for output, tensor in outputs.items() if not output.endswith(".lod")]
            assert not conformance["differences"](rules, expected, tensors), f"sample {sample}"

"""Builds a program for each point of a grid, and checks the engine's answers and how many ops it took."""

import itertools
import os
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import onnxruntime

from oarlock.backends import select_backend
from oarlock.loading import load_executor
from oarlock.subgraphs.session import TENSORRT
from tests.support.programs import ProgramBuilder

GPU = os.environ.get("OARLOCK_TEST_GPU")
ON_TENSORRT = bool(GPU) and TENSORRT in onnxruntime.get_available_providers()
DEVICE, ENGINE = (f"cuda:{GPU}", "tensorrt") if ON_TENSORRT else ("cpu", "onnxruntime")
TOLERANCES = {"fp32": 1e-5, "fp16": 1e-3}


@dataclass
class Scan:
    """What a grid's function builds in. The engine should take `taken` of Oarlock's ops."""

    dynamic: bool
    rng: np.random.Generator
    program: ProgramBuilder = field(default_factory=ProgramBuilder)
    shapes: dict = field(default_factory=dict)
    taken: int = 1

    def input(self, *shape, open_axes=(0,)):
        """When shapes are dynamic, the open axes are also tried larger."""
        larger = [size + 3 * (self.dynamic and axis in open_axes) for axis, size in enumerate(shape)]
        self.shapes[name := f"x{len(self.shapes)}"] = (list(shape), larger)
        return self.program.input(name, [a if a == b else -1 for a, b in zip(shape, larger, strict=True)])

    def picture(self, channels=4, height=6, width=8):
        return self.input(2, channels, height, width, open_axes=(0, 2, 3))

    def weights(self, *shape):
        return self.rng.uniform(-1, 1, shape).astype(np.float32)

    def op(self, *arguments, **attributes):
        return self.program.op(*arguments, **attributes)


def grid(**axes):
    return [dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())]


def check(build, point, folder, *, dynamic, precision):
    scan = Scan(dynamic, np.random.default_rng(0))
    scan.program.save(folder, y=build(scan, **point))
    ranges = {name: [small, small, large] for name, (small, large) in scan.shapes.items()}
    (folder / "oarlock.yaml").write_text(f"min_subgraph_size: 1\nshape_ranges: {ranges}")
    reference = load_executor(folder, select_backend("reference"))
    with closing(load_executor(folder, select_backend(DEVICE, precision, ENGINE), 1, ENGINE, precision)) as engine:
        assert engine.delegated_ops == scan.taken, f"{point}: the engine took {engine.delegated_ops} ops"
        for which in range(1 + dynamic):
            inputs = {name: scan.weights(*shapes[which]) for name, shapes in scan.shapes.items()}
            expected, result = (each.execute(each.prepare(inputs)) for each in (reference, engine))
            want, got = expected.outputs["y"], result.outputs["y"]
            assert not result.out_of_range and got.shape == want.shape, point
            spread = max(want.max(), 0) - min(want.min(), 0)
            assert np.abs(got - want).max() <= TOLERANCES[precision] * spread, f"{point}: the values differ"

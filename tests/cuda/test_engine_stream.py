"""ONNX Runtime's CPU provider stands in for TensorRT, over the double's device memory."""

import os
from types import SimpleNamespace

import numpy as np
import pytest

from oarlock.backends import select_backend
from oarlock.errors import ModelError
from oarlock.loading import load_executor
from tests.cuda.double.machine import Stream

onnxruntime = pytest.importorskip("onnxruntime")


def test_an_engine_works_in_place_and_in_order_with_the_scopes_stream(machine, backend, tmp_path, monkeypatch):
    from oarlock.subgraphs.session import CPU, TENSORRT
    from tests.subgraphs.test_engine import diamond, picture

    streams, waits, on_the_cpu, preloads = [], [], {"Shape", "Gather"}, []

    class StandIn(onnxruntime.InferenceSession):
        def __init__(self, model, options, providers, **more):
            assert preloads and os.environ["NVIDIA_TF32_OVERRIDE"] == "0"
            super().__init__(model, options, [CPU], **more)
            assert providers[0][0] == TENSORRT and "trt_profile_max_shapes" in providers[0][1]
            self.stream = machine._get(int(providers[0][1]["user_compute_stream"]), Stream)

        def get_providers(self):
            return [TENSORRT]

        def get_provider_graph_assignment_info(self):
            """As if the GPU had taken every node but those of the types in `on_the_cpu`."""
            nodes = [node for part in super().get_provider_graph_assignment_info() for node in part.get_nodes()]
            return [SimpleNamespace(ep_name=CPU, get_nodes=lambda: [n for n in nodes if n.op_type in on_the_cpu])]

        def io_binding(self):
            binding = super().io_binding()
            for method in ("bind_input", "bind_output"):

                def bind(name, device, index, dtype, shape, address, real=getattr(binding, method)):  # noqa: B008
                    assert device == "cuda" and machine.memory.find(address, 4 * np.prod(shape)).device == index
                    real(name, "cpu", 0, dtype, shape, address + machine.memory.to_backing)

                setattr(binding, method, bind)
            return binding

        def run_with_iobinding(self, *arguments):
            streams.append((self.stream.behind, self.stream))
            waits.append((machine.calls["waits"], len(self.stream.behind.in_flight)))
            super().run_with_iobinding(*arguments)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(os, "environ", {**os.environ})
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: preloads.append(True))
    monkeypatch.setattr(onnxruntime, "InferenceSession", StandIn)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [TENSORRT])
    executor = load_executor(diamond(tmp_path), backend, engine="tensorrt")
    assert len(streams) == 4, "the comparison with the CPU and the warm-up each reach both engines"
    before, reference = machine.calls["waits"], load_executor(tmp_path, select_backend("reference"))
    got, want = (each.execute(each.prepare(picture(12))).outputs["y"] for each in (executor, reference))
    np.testing.assert_allclose(got, want, atol=1e-4)
    assert waits[4] == (before, 1), "the first engine follows the upload, which the host has not waited for"
    scope, engine = streams[-1]
    assert scope.behind is engine
    on_the_cpu.add("Conv")
    with pytest.raises(ModelError, match="cannot run Conv, which would fall to the CPU"):
        load_executor(tmp_path, backend, engine="tensorrt")

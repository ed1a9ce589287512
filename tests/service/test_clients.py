"""Triton's and KServe's own clients, unmodified, against the demo detector."""

import asyncio
import json
import subprocess

import numpy as np
import pytest
import tritonclient.http as triton
import tritonclient.http.aio as triton_aio
from tritonclient.utils import InferenceServerException

from tests.service.pictures import DEMO, assert_finds_the_shapes, blank, sample
from tests.support.server import ROOT, Server

KSERVE_PYTHON = ROOT / ".venv-kserve/bin/python"
FORMS = {
    "binary": (True, {}),
    "json": (False, {}),
    "gzip": (True, {"request_compression_algorithm": "gzip", "response_compression_algorithm": "gzip"}),
    "deflate": (False, {"request_compression_algorithm": "deflate", "response_compression_algorithm": "deflate"}),
}


def arguments(image, binary=True):
    tensor = triton.InferInput("image", image.shape, "FP32").set_data_from_numpy(image, binary_data=binary)
    outputs = None if binary else [triton.InferRequestedOutput(name, binary_data=False) for name in ("boxes", "counts")]
    return {"model_name": "shapes", "inputs": [tensor], "outputs": outputs}


@pytest.fixture
def client(demo):
    with triton.InferenceServerClient(f"127.0.0.1:{demo.port}") as client:
        yield client


@pytest.mark.parametrize(("binary", "options"), FORMS.values(), ids=FORMS)
def test_triton_client(client, binary, options):
    reply = client.infer(**arguments(sample(), binary), model_version="1", request_id="7", timeout=10**7, **options)
    assert_finds_the_shapes(reply.as_numpy("boxes"))
    assert (reply.as_numpy("counts").tolist(), reply.get_response()["id"]) == ([3], "7")
    assert client.infer(**arguments(blank(), binary), **options).as_numpy("boxes").shape == (0, 6)


@pytest.mark.parametrize(("binary", "options"), FORMS.values(), ids=FORMS)
def test_triton_asyncio_client(demo, binary, options):
    async def ask():
        async with triton_aio.InferenceServerClient(f"127.0.0.1:{demo.port}") as client:
            assert await client.is_server_ready() and await client.is_model_ready("shapes")
            return await asyncio.gather(*(client.infer(**arguments(x, binary), **options) for x in (sample(), blank())))

    found, nothing = asyncio.run(ask())
    assert_finds_the_shapes(found.as_numpy("boxes"))
    assert nothing.as_numpy("boxes").shape == (0, 6)


def test_triton_client_reads_metadata_and_errors(client):
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("shapes", "1")
    assert not client.is_model_ready("missing")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    metadata = client.get_model_metadata("shapes")
    assert metadata["inputs"] == [{"name": "image", "datatype": "FP32", "shape": [-1, 3, -1, -1]}]
    assert [output["name"] for output in metadata["outputs"]] == ["boxes", "counts"]
    assert client.get_model_config("shapes")["max_batch_size"] == 0
    assert client.get_model_repository_index() == [{"name": "shapes", "version": "1", "state": "READY", "reason": ""}]
    assert client.get_inference_statistics("shapes")["model_stats"][0]["version"] == "1"
    with pytest.raises(InferenceServerException, match="'image'"):
        client.infer(**arguments(np.zeros((3, 8, 8), np.float32)))
    with pytest.raises(InferenceServerException, match="shared memory"):
        client.unregister_system_shared_memory()


def test_triton_client_unloads_and_loads_and_the_memory_comes_back():
    with Server(DEMO, "--model-control") as server, triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        weights = server.metric("oarlock_weight_bytes")
        client.unload_model("shapes")
        assert (client.is_model_ready("shapes"), server.metric("oarlock_weight_bytes")) == (False, 0)
        client.load_model("shapes")
        assert server.metric("oarlock_weight_bytes") == weights > 0
        assert_finds_the_shapes(client.infer(**arguments(sample())).as_numpy("boxes"))


@pytest.mark.slow
@pytest.mark.skipif(not KSERVE_PYTHON.exists(), reason="needs: make .venv-kserve/installed")
def test_kserve_client(demo, tmp_path):
    np.save(tmp_path / "image.npy", sample())
    command = [KSERVE_PYTHON, ROOT / "tests/service/kserve_client.py", demo.url, tmp_path / "image.npy"]
    seen = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=120).stdout)
    assert seen.pop("probes") == [True] * 6
    assert "no model is named 'missing'" in seen.pop("error")
    assert list(seen) == ["v1", "v2 binary", "v2 json"]
    for boxes in seen.values():
        assert_finds_the_shapes(np.array(boxes))

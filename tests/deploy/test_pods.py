"""The rendered containers, run as real processes."""

import itertools
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import numpy as np
import pytest
from PIL import Image

from tests.deploy.kubelet import API_KEY, command_and_environment, mount_config_map, start_pod
from tests.deploy.tools import free_port, pod_of, render
from tests.pictures.conftest import colour_reader, ink_detector
from tests.support.server import ROOT, binary_request, wait_until

pytestmark = pytest.mark.slow
PICTURE = {"image": np.zeros((1, 3, 320, 320), np.float32)}


def test_the_server_starts_from_its_claim_and_passes_the_load_test_job(tmp_path):
    objects = render(models={"existingClaim": "models"}, apiKey={"existingSecret": "key"})
    (server,), (job,) = (pod_of(objects[kind])["containers"] for kind in ("Deployment", "Job"))
    with start_pod(server, tmp_path, {"/models": ROOT / "models"}) as pod:
        assert httpx.get(f"{pod.url}/v2/models/shapes").status_code == 401
        assert httpx.get(f"{pod.url}/v2/models/shapes", headers={"X-API-Key": API_KEY}).status_code == 200
        run_job(job, pod)


def test_hub_models_and_a_declared_pipeline_read_text_and_pass_the_load_test_job(tmp_path):
    """The hub is stood in for by its cache."""
    for name, make, settings in [
        ("ink", ink_detector, "task: text-detection"),
        ("colours", colour_reader, "task: text-recognition\ndictionary: [R, B]"),
    ]:
        cached, commit = tmp_path / f"cache/huggingface/hub/models--owner--{name}", "a" * 40
        (make(cached / "snapshots" / commit) / "oarlock.yaml").write_text(settings)
        (cached / "refs").mkdir()
        (cached / "refs/main").write_text(commit)
    pipelines = {"read": {"task": "ocr", "detector": "ink", "recognizer": "colours"}}
    models = {"hub": ["hf://owner/ink", "hf://owner/colours"], "pipelines": pipelines}
    objects = render(models=models, extraEnv=[{"name": "HF_HUB_OFFLINE", "value": "1"}])
    (server,), (job,) = (pod_of(objects[kind])["containers"] for kind in ("Deployment", "Job"))
    (volume,) = (each["configMap"] for each in pod_of(objects["Deployment"])["volumes"] if "configMap" in each)
    mount_config_map(objects["ConfigMap"], volume, tmp_path / "mount")

    page = np.full((96, 320, 3), 255, np.uint8)
    page[32:64, 32:160], page[32:64, 160:288] = (128, 0, 0), (0, 0, 128)
    Image.fromarray(page).save(tmp_path / "page.png")
    with start_pod(server, tmp_path, {"/pipelines": tmp_path / "mount"}) as pod:
        reply = httpx.post(f"{pod.url}/v1/models/read/image", content=(tmp_path / "page.png").read_bytes(), timeout=60)
        assert [line["text"] for line in reply.json()["results"]] == ["RB"]
        run_job(job, pod)


def run_job(job, pod):
    command, environment = command_and_environment(job, {"http://oarlock:8000": pod.url})
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_serving_runtime_answers_kserves_clients(tmp_path):
    (container,) = render(kserve={"only": True})["ServingRuntime"]["spec"]["containers"]
    container["args"].append("--model_name=signs")  # KServe puts a service's own arguments last
    with start_pod(container, tmp_path, {"/mnt/models": ROOT / "models/shapes", "{{.Name}}": "service"}) as pod:
        tensor = {"name": "input-0", "datatype": "FP64", "shape": [1, 3, 8, 8], "data": [0] * 192}
        reply = httpx.post(
            f"{pod.url}/v2/models/signs/infer", json={"inputs": [tensor], "outputs": [{"name": "output-0"}]}
        )
        assert [output["name"] for output in reply.json().get("outputs", ())] == ["output-0"], reply.text
        rows = {"instances": np.zeros((1, 3, 8, 8)).tolist()}
        assert "predictions" in httpx.post(f"{pod.url}/v1/models/signs:predict", json=rows).json()


def test_the_server_is_ready_over_grpc_too(tmp_path):
    from tritonclient.grpc import InferenceServerClient

    (server,), port = pod_of(render(grpc={"enabled": True})["Deployment"])["containers"], free_port()
    with start_pod(server, tmp_path, {"--grpc-port=8001": f"--grpc-port={port}"}):
        assert InferenceServerClient(f"127.0.0.1:{port}").is_model_ready("shapes")


def test_a_rolling_update_under_load_loses_no_request(tmp_path):
    spec = pod_of(render(shutdown={"delaySeconds": 2})["Deployment"])
    (container,), (body, headers) = spec["containers"], binary_request(PICTURE)
    answers, done = [], threading.Event()

    def client():
        """Like a client of a Service, it keeps its connection until the server asks for a new one."""
        with httpx.Client(timeout=60) as http:
            pod = None
            for turn in itertools.takewhile(lambda _: not done.is_set(), range(20_000)):
                pod = pod or (known := endpoints.copy())[turn % len(known)]
                reply = http.post(f"{pod.url}/v2/models/shapes/infer", content=body, headers=headers)
                answers.append((pod, reply.status_code))
                if reply.headers.get("connection") == "close" or (turn % 7 == 0 and pod in endpoints):
                    pod = None

    def forget_late(pod):
        time.sleep(1)
        endpoints.remove(pod)

    with ExitStack() as pods, ThreadPoolExecutor(5) as threads:
        endpoints = [pods.enter_context(start_pod(container, tmp_path)) for _ in range(2)]
        clients = [threads.submit(client) for _ in range(4)]
        try:
            for old in endpoints.copy():
                endpoints.append(new := pods.enter_context(start_pod(container, tmp_path)))
                threads.submit(forget_late, old)
                assert old.stop(spec["terminationGracePeriodSeconds"]) == 0
                wait_until(lambda new=new: (new, 200) in answers)
        finally:
            done.set()
        for each in clients:
            each.result()
    assert {status for _, status in answers} == {200} and len({pod for pod, _ in answers}) == 4

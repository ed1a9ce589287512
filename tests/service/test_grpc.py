"""The gRPC transport, through Triton's own client and its own copy of the schema."""

import json
import queue
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
import trustme
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException

from tests.service.pictures import DEMO, assert_finds_the_shapes, sample
from tests.service.scripted import POISON, Script, ScriptedServer
from tests.service.test_clients import KSERVE_PYTHON
from tests.service.wire import TYPES, occupy, row
from tests.support.server import ROOT, Server, wait_until

MIB = 2**20
INFER = "/inference.GRPCInferenceService/ModelInfer"


def tensors(inputs):
    return [
        triton.InferInput(name, each.shape, triton.np_to_triton_dtype(each.dtype)).set_data_from_numpy(each)
        for name, each in inputs.items()
    ]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("grpc")
    script = Script(root / "double")
    Script(root / "types", factor=1, inputs={name: [name, [-1]] for name in TYPES})
    options = ["--grpc-port", 0, "--workers", 1, "--max-queue", 2, "--memory-limit", "160MiB", "--model-control"]
    with ScriptedServer(root, *options) as server:
        server.script = script
        yield server


@pytest.fixture
def client(server):
    (server.script.folder / ".events").unlink(missing_ok=True)
    with triton.InferenceServerClient(server.grpc_address) as client:
        yield client
    server.script.release()
    wait_until(lambda: server.metric("oarlock_request_bytes") == server.metric("oarlock_requests_in_flight") == 0)


@pytest.fixture
def channel(server, client):
    with grpc.insecure_channel(server.grpc_address) as channel:
        yield channel


@pytest.fixture(scope="module")
def real():
    with Server(DEMO, "--grpc-port", 0) as server:
        yield server


def refusal(call, *arguments, **options):
    with pytest.raises((InferenceServerException, grpc.RpcError)) as caught:
        call(*arguments, **options)
    error = caught.value
    return (
        (error.code().name, error.details()) if isinstance(error, grpc.RpcError) else (error.status()[11:], str(error))
    )


def test_every_type_makes_the_round_trip_and_is_counted(server, client):
    inputs = {name: np.arange(3).astype(name) for name in TYPES}
    reply = client.infer("types", tensors(inputs), model_version="1", request_id="7")
    assert reply.get_response().id == "7"
    for name, array in inputs.items():
        np.testing.assert_array_equal(reply.as_numpy(f"{name}_out"), array, strict=True)
    wait_until(lambda: server.metric("oarlock_requests_total", model="types", status="200") == 1)
    assert client.get_inference_statistics("types").model_stats[0].inference_stats.success.count == 1


def test_typed_contents_are_read(channel):
    request = service_pb2.ModelInferRequest(model_name="double")
    request.inputs.add(name="x", datatype="FP32", shape=[1, 30_000]).contents.fp32_contents.extend(range(30_000))
    reply = service_pb2.ModelInferResponse.FromString(channel.unary_unary(INFER)(request.SerializeToString()))
    assert np.frombuffer(reply.raw_output_contents[0], np.float32).tolist() == list(range(0, 60_000, 2))


def test_metadata_and_the_repository(client):
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("double", "1")
    assert not client.is_model_ready("missing")
    assert "statistics" in client.get_server_metadata().extensions
    assert client.get_model_metadata("double", as_json=True)["inputs"] == [
        {"name": "x", "datatype": "FP32", "shape": ["-1", "-1"]}
    ]
    config = client.get_model_config("double", as_json=True)["config"]
    assert config["output"] == [{"name": "x_out", "data_type": "TYPE_FP32", "dims": ["-1", "-1"]}]
    client.unload_model("types")
    assert [entry.state for entry in client.get_model_repository_index().models] == ["READY", "UNAVAILABLE"]
    client.load_model("types")
    assert client.is_model_ready("types")
    assert refusal(client.load_model, "types", config="{}")[0] == "INVALID_ARGUMENT"


@pytest.mark.parametrize(
    ("model", "inputs", "code", "cause"),
    [
        ("missing", row(1), "NOT_FOUND", "no model is named 'missing'"),
        ("double", {"x": np.int32([[1]])}, "INVALID_ARGUMENT", "must be FP32"),
        ("double", row(POISON), "INVALID_ARGUMENT", "the value -1"),
        ("double", {"x": np.zeros((3, MIB), np.float32)}, "RESOURCE_EXHAUSTED", "larger than max"),
    ],
)
def test_errors_have_their_codes_and_causes(client, model, inputs, code, cause):
    status, message = refusal(client.infer, model, tensors(inputs))
    assert (status, cause in message) == (code, True)


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (b"\x2a\x7fshort", "INVALID_ARGUMENT"),
        (b"\xff" * 20, "INVALID_ARGUMENT"),
        (b"\x2a\x00" * MIB, "RESOURCE_EXHAUSTED"),
    ],
    ids=["cut short", "nonsense", "a million inputs"],
)
def test_a_damaged_or_swelling_message_is_refused(channel, message, code):
    assert refusal(channel.unary_unary(INFER), message)[0] == code


def test_deadlines_cancellation_and_the_queues_bound_reach_the_scheduler(server, client):
    running = occupy(server, server.script, "double")
    assert refusal(client.infer, "double", tensors(row(1)), client_timeout=0.2)[0] == "DEADLINE_EXCEEDED"
    assert refusal(client.infer, "double", tensors(row(2)), timeout=20_000)[0] == "DEADLINE_EXCEEDED"
    wait_until(lambda: server.metric("oarlock_queue_depth") == 0)
    waiting = [client.async_infer("double", tensors(row(3)), lambda result, error: None) for _ in range(2)]
    wait_until(lambda: server.metric("oarlock_queue_depth") == 2)
    assert refusal(client.infer, "double", tensors(row(4)))[0] == "UNAVAILABLE"
    for call in waiting:
        call.cancel()
    wait_until(lambda: server.metric("oarlock_requests_total", status="499") == 2)
    server.script.release()
    assert (running.answer(), server.script.events()) == ([[0]], [[[0]]])


def test_a_stream_answers_in_order_and_outlives_an_error(client):
    answers = queue.Queue()
    client.start_stream(lambda result, error: answers.put(str(error) if error else result.as_numpy("x_out").item()))
    for value in (1, POISON, 3, 4, 5):
        client.async_stream_infer("double", tensors(row(value)), enable_empty_final_response=True)  # as perf_analyzer
    assert [answers.get(timeout=60) for _ in range(5)] == [2, "the value -1", 6, 8, 10]
    client.stop_stream()


def test_messages_that_never_come_are_counted_and_stop_nobody(server, client, channel):
    released = threading.Event()
    with ExitStack() as stack:
        stack.callback(released.set)
        calls = [channel.stream_unary(INFER).future(iter(released.wait, True)) for _ in range(3)]
        wait_until(lambda: server.metric("oarlock_request_bytes") == 3 * 10 * MIB)
        assert client.infer("double", tensors(row(1))).as_numpy("x_out") == 2
    assert [call.code() for call in calls] == [grpc.StatusCode.INVALID_ARGUMENT] * 3


def test_another_connections_call_does_not_wait_behind_all_the_silent_ones(server, client):
    released, own_connection = threading.Event(), [("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(server.grpc_address, own_connection) as channel, ExitStack() as stack:
        stack.callback(released.set)
        calls = [channel.stream_unary(INFER).future(iter(released.wait, True)) for _ in range(60)]
        wait_until(lambda: server.metric("oarlock_request_bytes") > 2 * 10 * MIB)
        assert client.infer("double", tensors(row(1))).as_numpy("x_out") == 2
        assert sum(call.done() for call in calls) < 30  # All but eight are refused when their turn comes.


def test_silent_probes_cannot_take_the_places_of_streams(server, client, channel):
    released, answers = threading.Event(), queue.Queue()
    with ExitStack() as stack:
        stack.callback(released.set)
        probe = channel.stream_unary("/grpc.health.v1.Health/Check")
        calls = [probe.future(iter(released.wait, True)) for _ in range(10)]
        wait_until(lambda: sum(call.done() for call in calls) == 8, seconds=30)
        assert server.metric("oarlock_request_bytes") == 2 * 10 * MIB
        client.start_stream(lambda result, error: answers.put(error or result.as_numpy("x_out").item()))
        client.async_stream_infer("double", tensors(row(1)))
        assert answers.get(timeout=60) == 2
        client.stop_stream()


@pytest.mark.slow
def test_watches_leave_room_for_other_calls(tmp_path):
    with (
        ScriptedServer(Script(tmp_path / "double").folder, "--grpc-port", 0, "--max-connections", 8) as server,
        triton.InferenceServerClient(server.grpc_address) as client,
        grpc.insecure_channel(server.grpc_address) as channel,
    ):
        watch = channel.unary_stream("/grpc.health.v1.Health/Watch")
        watches = [watch(b"") for _ in range(4)]
        assert all(map(next, watches))
        assert refusal(next, watch(b""))[0] == "UNAVAILABLE"
        assert client.infer("double", tensors(row(1))).as_numpy("x_out") == 2


@pytest.mark.slow
def test_a_streams_refused_messages_do_not_wait_in_memory(tmp_path):
    script, options = Script(tmp_path / "double"), ["--grpc-port", 0, "--workers", 12, "--memory-limit", "320MiB"]
    first = service_pb2.ModelInferRequest(model_name="double")
    first.inputs.add(name="x", datatype="FP32", shape=[1, 1]).contents.fp32_contents.append(1)
    with ScriptedServer(script.folder, *options) as server, grpc.insecure_channel(server.grpc_address) as channel:
        script.hold()
        before, messages = server.resident_bytes(), [first.SerializeToString(), *[b"\xff" * 19 * MIB] * 12]
        replies = channel.stream_stream("/inference.GRPCInferenceService/ModelStreamInfer")(iter(messages))
        wait_until(lambda: server.log.count("not valid protobuf") == 12)
        assert server.resident_bytes() < before + 6 * 19 * MIB
        script.release()
        assert len(list(replies)) == 13


def test_tls_the_key_health_and_draining(tmp_path):
    script, authority = Script(tmp_path / "double"), trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "server.pem")
    credentials, key = grpc.ssl_channel_credentials(authority.cert_pem.bytes()), {"authorization": "Bearer secret"}
    with (
        ScriptedServer(script.folder, "--grpc-port", 0, "--tls-cert", pem, env={"OARLOCK_API_KEY": "secret"}) as server,
        triton.InferenceServerClient(server.grpc_address, creds=credentials) as client,
        grpc.secure_channel(server.grpc_address, credentials) as channel,
        ThreadPoolExecutor() as pool,
    ):
        serving, not_serving = b"\x08\x01", b"\x08\x02"
        assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == serving
        assert client.is_server_ready()
        assert refusal(client.infer, "double", tensors(row(1)))[0] == "UNAUTHENTICATED"
        assert refusal(client.get_model_metadata, "double")[0] == "UNAUTHENTICATED"

        assert next(health := channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")) == serving
        script.hold()
        running = pool.submit(client.infer, "double", tensors(row(4)), headers=key)
        script.wait_for_events(1)
        server.process.send_signal(signal.SIGTERM)
        assert list(health) == [not_serving]
        script.release()
        assert running.result().as_numpy("x_out") == 8
        assert server.process.wait(60) == 0


def test_the_demo_takes_tensors_and_pictures(real):
    picture = np.array([[(ROOT / "models/sample.png").read_bytes()]], object)
    with triton.InferenceServerClient(real.grpc_address) as client:
        assert_finds_the_shapes(client.infer("shapes", tensors({"image": sample()})).as_numpy("boxes"))
        assert (
            len(json.loads(client.infer("shapes", tensors({"input": picture})).as_numpy("output").item())["results"])
            == 3
        )


@pytest.mark.parametrize(
    "workload", [["--shape", "image=1,3,32:64,64"], pytest.param(["--pictures", "models"], marks=pytest.mark.slow)]
)
def test_the_load_tester_speaks_it(real, tmp_path, workload):
    options = ["--model", "shapes", *workload, "--requests", "20", "--json", tmp_path / "result.json"]
    command = [sys.executable, "-m", "oarlock_service", "loadtest", f"grpc://{real.grpc_address}", *options]
    done = subprocess.run([*command, "--metrics-url", f"{real.url}/metrics"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads((tmp_path / "result.json").read_text())["levels"][0]["throughput"] > 0


@pytest.mark.slow
@pytest.mark.skipif(not KSERVE_PYTHON.exists(), reason="needs: make .venv-kserve/installed")
def test_kserve_client(real, tmp_path):
    np.save(tmp_path / "image.npy", sample())
    command = [KSERVE_PYTHON, ROOT / "tests/service/kserve_grpc_client.py", real.grpc_address, tmp_path / "image.npy"]
    seen = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=120).stdout)
    assert seen.pop("probes") == [True] * 3
    assert list(seen) == ["raw", "typed"]
    for boxes in seen.values():
        assert_finds_the_shapes(np.array(boxes))

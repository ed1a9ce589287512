"""What users of other servers have run into, on the real engine.

Clients that fail on health bodies or binary tensors are in test_clients.py, mistyped fields and wrong length headers in
test_protocol.py, and rotated or transparent pictures in tests/pictures.
"""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import oarlock
from oarlock_service.protocols.examples import example_inputs, example_request, short_example_inputs
from tests.service.pictures import assert_finds_the_shapes, blank, sample
from tests.service.wire import Pending, assert_refused
from tests.support.programs import ProgramBuilder
from tests.support.server import ROOT, Server, read_outputs, wait_until

CORPUS = ROOT.parent / "shared/corpus/models"
MIB = 2**20
RNG = np.random.default_rng(0)
TABLE = RNG.standard_normal((10, 4), np.float32)


def picture(height, width):
    return {"x": RNG.standard_normal((1, 3, height, width), np.float32)}


def write_pyramid(folder):
    """As a text detector, it adds a map to its own halved and doubled self, so its sides must be even."""
    program = ProgramBuilder()
    filters = RNG.standard_normal((16, 3, 3, 3), np.float32)
    x = program.op(
        "conv2d", {"Input": program.input("x", [-1, 3, -1, -1]), "Filter": filters}, "Output", paddings=[1, 1]
    )
    half = program.op("pool2d", x, pooling_type="max", ksize=[2, 2], strides=[2, 2], paddings=[0, 0])
    whole = program.op("nearest_interp_v2", half, scale=[2.0, 2.0], interp_method="nearest", align_corners=False)
    program.save(folder, y=program.binary("elementwise_add", x, whole))
    (folder / "oarlock.yaml").write_text("max_batch_size: 8")


def write_lookup(folder, table=TABLE):
    program = ProgramBuilder()
    program.save(folder, y=program.op("lookup_table_v2", {"Ids": program.input("ids", [-1], "int64"), "W": table}))


def write_counter(folder):
    program = ProgramBuilder()
    limit, count = program.input("limit", [1]), program.constant(0)
    going = program.binary("less_than", count, limit)
    with program.loop(going):
        program.assign(count, program.binary("elementwise_add", count, program.constant(1)))
        program.assign(going, program.binary("less_than", count, limit))
    program.save(folder, count=count)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("real")
    write_pyramid(root / "pyramid")
    write_lookup(root / "lookup")
    write_counter(root / "counter")
    return root


@pytest.fixture(scope="module")
def server(root):
    options = ["--workers", 2, "--memory-limit", "64MiB", "--max-loop-steps", 2000, "--model-control"]
    with Server(root, *options) as server:
        server.allocations_when_ready = server.metric("oarlock_scope_allocations_total")
        yield server


def test_ready_means_warm(server):
    assert server.http.get("/v2/health/ready").status_code == 200
    assert server.allocations_when_ready > 0


def test_new_shapes_on_new_connections_allocate_nothing_by_any_route(server):
    server.infer("pyramid", picture(40, 40))
    allocations = server.metric("oarlock_scope_allocations_total")
    for side in range(2, 40, 2):
        inputs = picture(side, 40 - side)
        assert Pending(server, "pyramid", inputs).reply()[0] == 200
        assert server.http.post("/v1/models/pyramid:predict", json={"instances": inputs["x"].tolist()}).is_success
    assert server.metric("oarlock_scope_allocations_total") == allocations
    assert server.metric("oarlock_scopes") <= 2


def test_the_memory_limit_holds_and_the_next_request_works(server):
    assert_refused(server.post_tensors("pyramid", picture(1024, 1024)), 413, "memory")
    server.infer("pyramid", picture(256, 256))
    held = sum(server.metric(f"oarlock_{name}_bytes") for name in ("arena", "weight", "request"))
    assert 0 < held <= server.metric("oarlock_memory_limit_bytes") == 64 * MIB


def test_unloading_gives_the_memory_back_to_the_system(server, root):
    write_lookup(root / "large", np.ones((8 * MIB // 4, 4), np.float32))
    before = server.resident_bytes()
    assert server.http.post("/v2/repository/models/large/load").status_code == 200
    server.infer("large", {"ids": np.arange(0, 2 * MIB, 256)})
    assert server.resident_bytes() > before + 24 * MIB
    assert server.http.post("/v2/repository/models/large/unload").status_code == 200
    assert server.resident_bytes() < before + 8 * MIB


def test_a_shape_that_cannot_work_is_refused_before_any_compute(server):
    runs = server.metric("oarlock_batch_size_count")
    reply = server.post_tensors("pyramid", picture(33, 20))
    assert_refused(reply, 400, "'x'", "[1, 3, 33, 20]", "elementwise_add", "32", "nearest shape")
    assert server.metric("oarlock_batch_size_count") == runs


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (5000, 1), (0, 8)])
def test_a_picture_one_pixel_wide_gets_a_result_or_a_refusal(demo, size):
    assert demo.post_tensors("shapes", {"image": np.ones((1, 3, *size), np.float32)}).status_code in (200, 400)
    assert_finds_the_shapes(demo.infer("shapes", {"image": sample()})["boxes"])


@pytest.mark.parametrize("index", [10, -11, 2**40, -(2**63)])
def test_an_index_out_of_range_is_refused(server, index):
    assert_refused(server.post_tensors("lookup", {"ids": np.array([0, index])}), 400)
    np.testing.assert_array_equal(server.infer("lookup", {"ids": np.array([9, 0])})["y"], TABLE[[9, 0]])


def test_a_loop_is_bounded_by_its_steps_and_by_the_timeout(server):
    endless = {"limit": np.float32([np.inf])}
    assert_refused(server.post_tensors("counter", endless), 400, "steps")
    assert_refused(server.post_tensors("counter", endless, timeout=1000), 503)
    assert server.infer("counter", {"limit": np.float32([5])})["count"] == 5


def test_under_concurrency_each_reply_is_its_serial_one(server):
    requests = [picture(*RNG.choice([8, 24, 64], 2)) for _ in range(64)]
    serial = [server.infer("pyramid", inputs)["y"] for inputs in requests]
    with ThreadPoolExecutor(16) as threads:
        together = threads.map(lambda inputs: server.infer("pyramid", inputs)["y"], requests)
        for alone, in_company in zip(serial, together, strict=True):
            np.testing.assert_array_equal(alone, in_company, strict=True)


def test_a_reply_does_not_depend_on_its_batch_mates(root):
    requests = [picture(16, 16) for _ in range(4)]
    with Server(root, "--workers", 1, "--max-loop-steps", 10**9) as single:
        alone = [single.infer("pyramid", inputs)["y"].tolist() for inputs in requests]
        blocker = Pending(single, "counter", {"limit": np.float32([np.inf])}, timeout=2_000_000)
        wait_until(lambda: single.metric("oarlock_workers_busy"))
        waiting = [Pending(single, "pyramid", inputs) for inputs in requests]
        assert [request.answer() for request in waiting] == alone
        assert blocker.reply()[0] == 503
        assert single.metric("oarlock_batch_size_sum") > single.metric("oarlock_batch_size_count")


def test_inputs_a_b_a_get_their_own_answers_through_a_host_side_op(demo):
    a, b, again = (demo.infer("shapes", {"image": x})["boxes"] for x in (sample(), sample()[..., ::-1], sample()))
    np.testing.assert_array_equal(a, again)
    assert not np.array_equal(a, b)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("counts", [[0], [0, 3], [3, 0, 3], [0, 0]])
def test_empty_results_are_ordinary_anywhere_in_a_batch(demo, counts, binary):
    batch = np.concatenate([sample() if count else blank(sample()) for count in counts])
    reply = demo.post_tensors("shapes", {"image": batch}, binary_data_output=binary)
    outputs = read_outputs(reply.content, reply.headers)
    assert (outputs["counts"].tolist(), outputs["boxes"].shape) == (counts, (sum(counts), 6))


@pytest.mark.slow
@pytest.mark.skipif(not CORPUS.exists(), reason="needs the corpus")
def test_formats_mix_in_one_server_without_flags():
    names = ["bert", "bert-pir", "lac-seg", "train-cnn"]
    with Server(*(CORPUS / name for name in names)) as mixed:
        assert mixed.http.get("/v1/models").json() == {"models": names}
        for name in names:
            model = oarlock.load(CORPUS / name, "cpu")
            body = example_request(model, short_example_inputs(model) or example_inputs(model, model.example_shapes))
            model.close()
            assert mixed.http.post(f"/v2/models/{name}/infer", json=body).status_code == 200


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_printed_request_works(server):
    assert re.search(r"Device: .+\n(.*\n)*  input   ids  INT64  \[-1\]\n  output  y  FP32  \[-1, 4\]", server.log)
    (command,) = re.findall(r"^  (.*curl .*)$", server.log, re.MULTILINE)
    assert json.loads(subprocess.run(command, shell=True, check=True, capture_output=True).stdout)["outputs"]

"""The wire formats, against a server whose models double their inputs."""

import gzip
import json
import zlib

import numpy as np
import pytest

from tests.service.wire import TYPES, assert_refused, enqueue, occupy, row, tensor
from tests.support.server import LENGTH_HEADER, binary_request, read_outputs

INFER = "/v2/models/double/infer"
PAIR = [tensor(name="a"), tensor([3], [1], "b", "INT64")]


def test_json_inference_echoes_the_id_and_takes_nested_data(scripted):
    request = {"id": 'a "b"', "model_name": "double", "inputs": [tensor([[1, 2.5]])], "parameters": {"mine": 1}}
    assert scripted.http.post("/v2/models/double/versions/1/infer", json=request).json() == {
        "model_name": "double",
        "model_version": "1",
        "id": 'a "b"',
        "outputs": [{"name": "x_out", "datatype": "FP32", "shape": [1, 2], "data": [2, 5]}],
    }


@pytest.mark.parametrize("binary_reply", [True, False])
@pytest.mark.parametrize("length", [0, 3])
def test_every_type_makes_the_round_trip_even_unaligned_or_empty(scripted, length, binary_reply):
    inputs = {name: np.array([0, 1, 100][:length], name) for name in TYPES}
    reply = scripted.post_tensors("types", inputs, binary_data_output=binary_reply)
    assert reply.headers["content-type"] == ("application/octet-stream" if binary_reply else "application/json")
    outputs = read_outputs(reply.content, reply.headers)
    for name, array in inputs.items():
        np.testing.assert_array_equal(outputs[f"{name}_out"], array, strict=True)


def test_binary_and_json_tensors_mix_in_both_directions(scripted):
    binary = {"name": "b", "datatype": "INT64", "shape": [1], "parameters": {"binary_data_size": 8}}
    outputs = [{"name": "b_out", "parameters": {"binary_data": False}}, {"name": "a_out"}]
    head = json.dumps({"inputs": [PAIR[0], binary], "outputs": outputs, "parameters": {"binary_data_output": True}})
    body = head.encode() + np.int64(2**60 + 1).tobytes()
    reply = scripted.http.post("/v2/models/pair/infer", content=body, headers={LENGTH_HEADER: str(len(head))})
    first, second = json.loads(reply.content[: int(reply.headers[LENGTH_HEADER])])["outputs"]
    assert (first["data"], second["parameters"]) == ([2**61 + 2], {"binary_data_size": 8})
    assert reply.content.endswith(np.float32([2, 4]).tobytes())


def test_large_bodies_follow_each_other_on_one_connection_and_never_share_memory(scripted, scripts):
    running = occupy(scripted, scripts["double"], "double")
    arrays = [np.full((1, 300_000 + number), number, np.float32) for number in range(4)]
    waiting = [enqueue(scripted, "double", {"x": array}) for array in arrays]
    scripts["double"].release()
    running.answer()
    for array, request in zip(arrays, waiting, strict=True):
        np.testing.assert_array_equal(request.reply()[2]["x_out"], array * 2)
        np.testing.assert_array_equal(scripted.infer("double", {"x": array + 1})["x_out"], array * 2 + 2)


def test_the_raw_form_finds_the_open_size(scripted):
    reply = scripted.http.post(INFER, content=np.float32([1, 2, 3]).tobytes(), headers={LENGTH_HEADER: "0"})
    assert read_outputs(reply.content, reply.headers)["x_out"].tolist() == [[2, 4, 6]]
    assert_refused(scripted.http.post(INFER, content=b"12345", headers={LENGTH_HEADER: "0"}), 400, "has 5")
    assert_refused(scripted.http.post("/v2/models/pair/infer", headers={LENGTH_HEADER: "0"}), 400, "one input")


def test_tensors_can_be_named_by_position_as_kserve_does(scripted):
    request = {"inputs": [{**PAIR[0], "name": "input-0"}, PAIR[1]], "outputs": [{"name": "output-1"}]}
    (output,) = scripted.http.post("/v2/models/pair/infer", json=request).json()["outputs"]
    assert (output["name"], output["data"]) == ("output-1", [6])


def test_a_scalar_keeps_its_rank(scripted):
    assert scripted.infer("scalar", {"x": np.array(3, np.float32)})["x_out"].tolist() == 6
    assert scripted.http.post("/v1/models/scalar:predict", json={"inputs": 3}).json() == {"outputs": 6}


@pytest.mark.parametrize("length", [3, 30_000])
def test_nan_and_infinity_survive_json(scripted, length):
    values = np.resize(np.float32([np.nan, np.inf, -np.inf, 0.1]), (2, length))
    reply = scripted.http.post("/v1/models/double:predict", content=json.dumps({"instances": values.tolist()}))
    np.testing.assert_array_equal(np.float32(reply.json()["predictions"]), values * 2)


@pytest.mark.parametrize(
    ("model", "body", "expected"),
    [
        ("double", {"instances": [[1], [2]]}, {"predictions": [[2], [4]]}),
        ("double/versions/1", {"instances": [{"x": [1]}]}, {"predictions": [[2]]}),
        ("double", {"inputs": [[1], [2]], "signature_name": "serving_default"}, {"outputs": [[2], [4]]}),
        ("pair", {"inputs": {"a": [[1]], "b": [2.0]}}, {"outputs": {"a_out": [[2]], "b_out": [4]}}),
        (
            "pair",
            {"instances": [{"a": [1], "b": 2}, {"a": [3], "b": 4}]},
            {"predictions": [{"a_out": [2], "b_out": 4}, {"a_out": [6], "b_out": 8}]},
        ),
        (
            "unsplittable",
            {"instances": [{"a": [1], "b": 2}, {"a": [3], "b": 4}]},
            {"predictions": [{"a_out": [[2]], "b_out": [4]}, {"a_out": [[6]], "b_out": [8]}]},
        ),
    ],
)
def test_predict_in_rows_and_columns(scripted, model, body, expected):
    assert scripted.http.post(f"/v1/models/{model}:predict", json=body).json() == expected


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, '"instances"'),
        ({"instances": []}, "at least one"),
        ({"instances": [[1]]}, "several inputs"),
        ({"instances": [{"a": [1], "b": 1}, {"a": [1]}]}, "keys of the first"),
        ({"instances": [{"a": [1], "b": 1}, {"a": [1, 2], "b": 1}]}, "one length"),
        ({"instances": [{"b64": "AA=="}]}, "takes tensors but no pictures"),
        ({"inputs": {"a": [[1]], "b": [1.5]}}, "INT64, which cannot hold 1.5"),
        ({"inputs": {"a": [[1e39]], "b": [1]}}, "FP32, which cannot hold 1e+39"),
        ({"inputs": {"a": [[1]], "b": [2**63]}}, "cannot hold"),
        ({"inputs": {}, "signature_name": "other"}, "signature_name"),
    ],
)
def test_bad_predict_requests_are_refused_with_their_cause(scripted, body, cause):
    assert_refused(scripted.http.post("/v1/models/pair:predict", json=body), 400, cause)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ([], "JSON object"),
        ({}, "inputs: Field required"),
        ({"inputs": [tensor(shape="1,2")]}, "inputs[0].shape: should be a valid list"),
        ({"inputs": [tensor(shape=[1, -2])]}, "inputs[0].shape[1]"),
        ({"inputs": [tensor()], "id": 7}, "id: should be a valid string"),
        ({"inputs": [tensor(name="y")]}, "no input 'y'; its inputs are ['x']"),
        ({"inputs": [tensor(), tensor()]}, "twice"),
        ({"inputs": [tensor(datatype="BYTES")]}, "must be FP32, not 'BYTES'"),
        ({"inputs": [tensor([1, 2, 3])]}, "needs 2 values, but has 3"),
        ({"inputs": [tensor(["1", "2"])]}, "only numbers"),
        ({"inputs": [tensor([1, None])]}, "only numbers"),
        ({"inputs": [tensor(None)]}, "either data or"),
        ({"inputs": [tensor(None, parameters={"binary_data_size": 8})]}, "only 0 bytes are left"),
        ({"inputs": [tensor()], "outputs": [{"name": "output-1"}]}, "no output 'output-1'"),
        ({"inputs": [tensor()], "parameters": {"timeout": "soon"}}, "parameters.timeout"),
        ({"inputs": [tensor()], "parameters": {"priority": 1}}, "'priority'"),
        ({"inputs": [tensor()], "parameters": {"sequence_id": 5}}, "sequences"),
        ({"inputs": [tensor(None, parameters={"shared_memory_region": "r"})]}, "shared memory"),
        ({"inputs": [tensor()], "outputs": [{"name": "x_out", "parameters": {"classification": 3}}]}, "classification"),
    ],
)
def test_a_mistyped_field_is_refused_with_its_cause(scripted, body, cause):
    assert_refused(scripted.http.post(INFER, json=body), 400, cause)


@pytest.mark.parametrize(
    ("length", "extra", "cause"),
    [
        ("many", b"", "must be a number"),
        ("-1", b"", "must be a number"),
        ("99999", b"", "the body has only"),
        ("20", b"", "not valid JSON"),
        (None, b"", "need the header Inference-Header-Content-Length"),
        ("right", b"??", "2 bytes more"),
    ],
)
def test_wrong_binary_framing_is_refused_with_its_cause(scripted, length, extra, cause):
    body, headers = binary_request(row(1, 2))
    headers = headers if length == "right" else {LENGTH_HEADER: length} if length else {}
    assert_refused(scripted.http.post(INFER, content=body + extra, headers=headers), 400, cause)


@pytest.mark.parametrize(
    ("coding", "pack"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("gzip", lambda body: gzip.compress(body[:50]) + gzip.compress(body[50:])),
        ("identity", lambda body: iter([body[:50], body[50:]])),  # chunked
    ],
)
def test_compressed_and_chunked_bodies(scripted, coding, pack):
    values = np.arange(600_000, dtype=np.float32).reshape(2, -1) % 7
    body, headers = binary_request({"x": values})
    headers |= {"Content-Encoding": coding, "Accept-Encoding": coding}
    reply = scripted.http.post(INFER, content=pack(body), headers=headers)
    assert reply.headers.get("content-encoding", "identity") == coding
    np.testing.assert_array_equal(read_outputs(reply.content, reply.headers)["x_out"], values * 2)


@pytest.mark.parametrize(
    ("offer", "coding"), [("gzip, deflate", None), ("gzip;q=0", None), ("deflate, br, identity;q=0", "deflate")]
)
def test_a_library_default_offer_does_not_cost_a_compression(scripted, offer, coding):
    reply = scripted.http.post(INFER, json={"inputs": [tensor()]}, headers={"Accept-Encoding": offer})
    assert reply.headers.get("content-encoding") == coding


@pytest.mark.parametrize(
    ("coding", "body", "status", "cause"),
    [
        ("gzip", b"plain", 400, "not valid gzip"),
        ("deflate", zlib.compress(b"{}")[:-2], 400, "cut short"),
        ("br", b"{}", 415, "'br'"),
    ],
)
def test_bad_compression_is_refused_with_its_cause(scripted, coding, body, status, cause):
    assert_refused(scripted.http.post(INFER, content=body, headers={"Content-Encoding": coding}), status, cause)


@pytest.mark.parametrize(
    ("method", "path", "status", "cause"),
    [
        ("POST", "/v2/models/missing/infer", 404, "no model is named 'missing'"),
        ("GET", "/v2/models/double/versions/2", 404, "served: 1"),
        ("GET", "/v3", 404, "/docs"),
        ("GET", INFER, 405, "method not allowed"),
        ("POST", "/v2/repository/models/double/unload", 403, "--model-control"),
        ("POST", "/v2/repository/models/double/load", 403, "--model-control"),
        ("GET", "/v2/systemsharedmemory/status", 501, "shared memory"),
        ("GET", "/v2/models/double/trace/setting", 501, "trace"),
        ("POST", "/v1/models/double:explain", 501, "explanations"),
        ("POST", "/v1/models/double/labels/stable:predict", 501, "labels"),
    ],
)
def test_what_is_not_there_is_refused_by_name(scripted, method, path, status, cause):
    assert_refused(scripted.http.request(method, path), status, cause)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/", {"status": "alive"}),
        ("/v2/health/live", {"live": True}),
        ("/v2/health/ready", {"live": True, "ready": True}),
        ("/v1/models/double", {"name": "double", "ready": True}),
        ("/v2/models/double/versions/1/ready", {"name": "double", "ready": True}),
    ],
)
def test_probes_have_json_bodies(scripted, path, expected):
    reply = scripted.http.get(path)
    assert (reply.status_code, reply.json()) == (200, expected)
    assert scripted.http.head(path).status_code == 200


@pytest.mark.parametrize(("model", "max_batch_size", "dims"), [("batched", 4, [-1]), ("unsplittable", 0, [-1, -1])])
def test_the_configuration_claims_a_batch_axis_only_if_every_output_has_one(scripted, model, max_batch_size, dims):
    config = scripted.http.get(f"/v2/models/{model}/config").json()
    assert (config["max_batch_size"], "dynamic_batching" in config) == (max_batch_size, max_batch_size > 0)
    assert (config["input"][0]["data_type"], config["input"][0]["dims"]) == ("TYPE_FP32", dims)

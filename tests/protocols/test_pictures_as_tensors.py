"""Pictures over v2 and v1."""

import json

import numpy as np
import pytest
import tritonclient.http as triton
from PIL import Image
from tritonclient.utils import InferenceServerException

from tests.protocols.samples import SHAPES, encoded, labels, saved, two_lines
from tests.support.server import LENGTH_HEADER

ALL_THREE = ["circle", "square", "triangle"]
BLANK = saved(Image.new("RGB", (40, 30), "white"))


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield client


def infer(client, model, *elements, binary=True, **options):
    array = np.array(elements, object).reshape(-1, 1)
    tensor = triton.InferInput("input", array.shape, "BYTES").set_data_from_numpy(array, binary_data=binary)
    output = client.infer(model, [tensor], outputs=[triton.InferRequestedOutput("output", binary)], **options)
    assert output.as_numpy("output").shape == array.shape
    return [json.loads(element) for element in output.as_numpy("output").flat]


@pytest.mark.parametrize(("form", "binary"), [(bytes, True), (encoded, True), (encoded, False)])
def test_each_file_gets_what_the_image_route_gives(server, client, form, binary):
    shapes, blank = infer(client, "shapes", form(SHAPES), form(BLANK), binary=binary)
    assert labels(shapes["results"]) == ALL_THREE
    assert shapes.items() < server.http.post("/v1/models/shapes/image", content=SHAPES).json().items()
    assert blank == {"width": 40, "height": 30, "results": []}


def test_parameters_are_options(client):
    assert infer(client, "shapes", SHAPES, parameters={"threshold": 1, "content_type": "x"})[0]["results"] == []
    with pytest.raises(InferenceServerException, match="threshold must be"):
        infer(client, "shapes", SHAPES, parameters={"threshold": 2})
    with pytest.raises(InferenceServerException, match="timeout passed"):
        infer(client, "shapes", SHAPES, timeout=1)


@pytest.mark.parametrize("binary", [True, False])
def test_paddlex_json_gets_its_envelope_and_a_wrong_one_counts_as_refused(server, client, binary):
    before = server.metric("oarlock_requests_total", model="shapes", status="400")
    requests = [{"image": encoded(SHAPES), "logId": "7"}, {"image": "AAAA", "logId": "8"}]
    good, bad = infer(client, "shapes", *(json.dumps(each).encode() for each in requests), binary=binary)
    assert (good["logId"], good["errorCode"]) == ("7", 0)
    assert labels(good["result"]["detectedObjects"], "categoryName") == ALL_THREE
    assert (bad["logId"], bad["errorCode"], "result" in bad) == ("8", 422, False)
    assert server.metric("oarlock_requests_total", model="shapes", status="400") == before + 1


def test_a_pipeline_is_described_and_answers(server, client):
    metadata, config = client.get_model_metadata("reader"), client.get_model_config("reader")
    assert metadata["inputs"] == [{"name": "input", "datatype": "BYTES", "shape": [-1, 1]}]
    assert metadata["outputs"] == [{"name": "output", "datatype": "BYTES", "shape": [-1, 1]}]
    assert [(each["data_type"], each["dims"]) for each in config["input"]] == [("TYPE_STRING", [1])]
    assert labels(infer(client, "reader", saved(two_lines()))[0]["results"], "text") == ["R", "R R"]
    raw = server.http.post("/v2/models/reader/infer", content=BLANK, headers={LENGTH_HEADER: "0"})
    assert json.loads(raw.content[int(raw.headers[LENGTH_HEADER]) + 4 :])["width"] == 40


def test_a_model_lists_its_own_tensors_and_says_that_it_takes_pictures(client):
    metadata = client.get_model_metadata("shapes")
    assert [each["name"] for each in metadata["inputs"]] == ["image"]
    assert metadata["properties"] == {"task": "detection", "picture_input": "input", "picture_output": "output"}
    assert client.get_model_config("shapes")["parameters"]["task"] == {"string_value": "detection"}
    assert "properties" not in client.get_model_metadata("tensors")


@pytest.mark.parametrize(
    ("model", "tensor", "tail", "status", "cause"),
    [
        ("shapes", {"shape": [2], "data": ["a"]}, b"", 400, "needs 2 elements, but has 1"),
        ("shapes", {"shape": [1], "data": ["a", "b"]}, b"", 400, "but has more"),
        ("shapes", {"shape": [1], "data": [7]}, b"", 400, "only strings"),
        ("shapes", {"shape": [0, 2**62], "data": []}, b"", 400, "at least one picture"),
        ("shapes", {"shape": [257], "data": [""] * 257}, b"", 413, "the limit is 256"),
        ("shapes", {"shape": [1], "data": ["https://example.invalid/a.png"]}, b"", 400, "fetches no URLs"),
        ("shapes", {"shape": [1], "parameters": {"binary_data_size": len(BLANK)}}, BLANK, 400, "follow its length"),
        ("shapes", {"shape": [1], "parameters": {"binary_data_size": 2}}, b"\0\0", 400, "follow its length"),
        ("tensors", {"shape": [1], "data": ["a"], "name": "x"}, b"", 400, "must be FP32, not 'BYTES'"),
        ("reader", {"shape": [1], "data": [1], "datatype": "FP32"}, b"", 400, "send a picture as BYTES"),
    ],
)
def test_wrong_tensors(server, model, tensor, tail, status, cause):
    head = json.dumps({"inputs": [{"name": "input", "datatype": "BYTES", **tensor}]}).encode()
    reply = server.http.post(f"/v2/models/{model}/infer", content=head + tail, headers={LENGTH_HEADER: str(len(head))})
    assert (reply.status_code, cause in reply.json()["error"]) == (status, True), reply.text


B64 = [{"b64": encoded(SHAPES)}, {"b64": encoded(BLANK)}]


@pytest.mark.parametrize(
    ("body", "key"),
    [
        ({"instances": B64}, "predictions"),
        ({"instances": [{"image_bytes": each} for each in B64]}, "predictions"),
        ({"inputs": B64}, "outputs"),
        ({"inputs": {"image": B64}}, "outputs"),
    ],
)
def test_b64_instances(server, body, key):
    shapes, blank = server.http.post("/v1/models/shapes:predict", json=body).json()[key]
    assert (labels(shapes["results"]), blank) == (ALL_THREE, {"width": 40, "height": 30, "results": []})


@pytest.mark.parametrize(
    ("instances", "cause"),
    [
        ([{"b64": 1}], "each picture must be"),
        ([{"b64": "AAAA", "threshold": 1}], "options go in"),
        ([{"image": {"b64": "AAAA"}, "threshold": 1}], "options go in"),
        ([{"b64": "é"}], "not base64"),
    ],
)
def test_wrong_instances(server, instances, cause):
    reply = server.http.post("/v1/models/shapes:predict", json={"instances": instances})
    assert (reply.status_code, cause in reply.json()["error"]) == (400, True), reply.text


def test_a_file_may_be_longer_than_other_json(server):
    body = {"instances": [{"b64": encoded(SHAPES + bytes(4 * 2**20))}], "parameters": {"threshold": 0.5}}
    (prediction,) = server.http.post("/v1/models/shapes:predict", json=body).json()["predictions"]
    assert labels(prediction["results"]) == ALL_THREE

"""PaddleX's envelope, and its routes for pictures. benchmarks/paddlex compares them with PaddleX itself."""

import json
import uuid
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from oarlock_service.errors import NotFoundError, UnavailableError
from oarlock_service.pictures.reading import PictureServable
from oarlock_service.protocols.paddlex import IMAGE_CLASSIFICATION
from oarlock_service.protocols.paddlex.run_lengths import run_length_string
from tests.protocols.samples import SHAPES, encoded, labels, opened, saved
from tests.support.server import Server

RED = Image.new("RGB", (48, 32), "red")


def result_of(server, route, picture, **fields):
    reply = server.http.post(route, json={"image": encoded(picture), **fields})
    body = reply.json()
    assert (reply.status_code, body["errorCode"], body["errorMsg"]) == (200, 0, "Success"), body
    assert list(body) == ["logId", "result", "errorCode", "errorMsg"]
    return body["result"]


def test_health(server):
    body = server.http.get("/health").json()
    assert (uuid.UUID(body.pop("logId")).version, body) == (4, {"errorCode": 0, "errorMsg": "Healthy"})


def test_object_detection_goes_to_the_detector_without_masks(server):
    result = result_of(server, "/object-detection", SHAPES, unknown=1, threshold=None)
    native = server.http.post("/v1/models/shapes/image", content=SHAPES).json()
    assert labels(result["detectedObjects"], "categoryName") == ["circle", "square", "triangle"]
    assert result["detectedObjects"] == [
        {"bbox": each["box"], "categoryId": each["class_id"], "categoryName": each["label"], "score": each["score"]}
        for each in native["results"]
    ]
    drawn = opened(result["image"])
    assert (drawn.format, drawn.size) == ("JPEG", (native["width"], native["height"]))
    assert result_of(server, "/object-detection", SHAPES, threshold=1, visualize=False) == {"detectedObjects": []}


def test_a_threshold_for_each_class(server):
    found = result_of(server, "/object-detection", SHAPES, threshold={"0": 1, "1": 0.4})["detectedObjects"]
    assert labels(found, "categoryId") == [1, 2]


def test_classification(server):
    result = result_of(server, "/image-classification", RED)
    assert [(each["id"], each["name"]) for each in result["categories"]] == [(0, "red"), (2, "blue"), (1, "green")]
    assert opened(result["image"]).size == RED.size
    assert result_of(server, "/image-classification", RED, topk=1)["categories"] == result["categories"][:1]


@pytest.mark.parametrize("target", [None, -1, 96, [64, 96]])
def test_semantic_segmentation(server, target):
    picture = RED.copy()
    picture.paste("blue", (0, 16, 24, 32))
    result = result_of(server, "/semantic-segmentation", picture, targetSize=target)
    expected = np.zeros((32, 48), int)
    expected[16:, :24] = 2
    assert (result["size"], result["labelMap"]) == ([32, 48], expected.ravel().tolist())
    colours = np.asarray(opened(result["image"]))
    assert np.allclose([colours[4, 40], colours[26, 6]], [(128, 0, 0), (128, 128, 0)], atol=8)


def test_instance_masks_are_cropped_to_their_boxes(server):
    picture = Image.new("RGB", (40, 32), "white")
    picture.paste("black", (11, 6, 13, 20))
    (instance,) = result_of(server, "/instance-segmentation", picture)["instances"]
    mask = {"rleResult": "42102", "size": [3, 4]}  # down the columns: 4 white, 2 black, 1 white, 2 black, 3 white
    assert instance == {
        "bbox": [9.6, 5.2, 14.4, 8],
        "categoryId": 0,
        "categoryName": "ink",
        "score": 0.75,
        "mask": mask,
    }


@pytest.mark.parametrize(
    ("runs", "string"),
    [([6], "6"), ([0, 6], "06"), ([15, 16, 31, 32], "?`0o0`0"), ([1, 40_000, 2, 3, 1], "1PRW12SnhNO"), ([0], "0")],
)
def test_run_lengths_are_written_as_pycocotools_writes_them(runs, string):
    assert run_length_string(np.repeat(np.arange(len(runs)) % 2 == 1, runs)[:, None]) == string


TWO_PAGES = saved(RED, "TIFF", save_all=True, append_images=[RED])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"image": "http://example.invalid/a.png"}, "fetches no URLs"),
        ({"image": "not base64!"}, "Invalid input file"),
        ({"image": encoded(b"not a picture")}, "Invalid input file"),
        ({"image": ""}, "Invalid input file"),
        ({"image": encoded(TWO_PAGES)}, "has 2 pages"),
        ({"image": encoded(RED), "threshold": 1.5}, "body.threshold"),
    ],
)
def test_errors_come_in_the_envelope(server, fields, cause):
    before = server.metric("oarlock_requests_total", model="shapes", status="400")
    reply = server.http.post("/object-detection", json={**fields, "logId": "é 1"})
    body = reply.json()
    assert cause in body.pop("errorMsg")
    assert (reply.status_code, body) == (422, {"logId": "é 1", "errorCode": 422})
    assert server.metric("oarlock_requests_total", model="shapes", status="400") == before + 1


def test_wrong_fields_are_listed_as_json_and_other_errors_keep_their_status(server):
    problems = json.loads(server.http.post("/image-classification", json={}).json()["errorMsg"])
    assert problems == [{"type": "missing", "loc": "body.image", "msg": "Field required"}]
    for body in (b"", b"[]", b"{", b"\xff"):
        assert server.http.post("/image-classification", content=body).json()["errorCode"] == 422
    assert server.http.get("/image-classification").json()["errorCode"] == 405


@pytest.mark.slow
def test_a_drawing_counts_against_the_budget(server):
    large = Image.new("RGB", (4200, 4200), "red")
    body = server.http.post("/image-classification", json={"image": encoded(saved(large, "JPEG"))}).json()
    assert (body["errorCode"], "--memory-limit" in body["errorMsg"]) == (413, True)
    assert result_of(server, "/image-classification", saved(large, "JPEG"), visualize=False)["categories"]


class Named(PictureServable):
    task_name = None

    def __init__(self, name, task_name):
        self.name, self.task_name = name, task_name


def choose(ready=True, **tasks):
    loaded = {name.replace("_", "-"): Named(name.replace("_", "-"), task) for name, task in tasks.items()}
    repository = SimpleNamespace(
        ready=ready, knows=loaded.__contains__, get=loaded.get, servables=lambda: [*loaded.values()] * 2
    )
    return IMAGE_CLASSIFICATION.choose(repository)


def test_a_route_goes_to_the_model_with_its_name_or_to_the_only_one_of_its_task():
    assert choose(a="classification", b="detection", c=None) == "a"
    assert choose(a="classification", image_classification="classification") == "image-classification"
    with pytest.raises(NotFoundError, match=r"\['a', 'b'\] all do; name the folder of one of them image-class"):
        choose(a="classification", b="classification")
    with pytest.raises(NotFoundError, match="give that one another name"):
        choose(a="classification", image_classification="detection")
    with pytest.raises(NotFoundError, match="none is loaded"):
        choose(b="detection")
    with pytest.raises(UnavailableError, match="none is ready"):
        choose(ready=False)


@pytest.mark.slow
def test_the_key_guards_all_but_health():
    with Server(env={"OARLOCK_API_KEY": "secret"}) as server:
        assert server.http.get("/health").status_code == 200
        refused = server.http.post("/object-detection", json={"image": encoded(SHAPES)})
        assert (refused.status_code, refused.json()["errorCode"]) == (401, 401)
        server.http.headers["authorization"] = "Bearer secret"
        assert len(result_of(server, "/object-detection", SHAPES)["detectedObjects"]) == 3
        assert server.http.post("/instance-segmentation", json={}).json()["errorCode"] == 404

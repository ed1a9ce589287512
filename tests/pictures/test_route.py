import base64
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from models.draw_shapes import count_found, draw
from tests.pictures.pages import coloured_lines, saved, stored_turned
from tests.service.scripted import Script, ScriptedServer
from tests.support.server import ROOT, Server, wait_until

SAMPLE = (ROOT / "models/sample.png").read_bytes()
ENCODED = base64.b64encode(SAMPLE).decode()
SHAPES = "/v1/models/shapes/image"


def post(server, model, content, **params):
    return server.http.post(f"/v1/models/{model}/image", content=content, params=params)


def test_the_demo_finds_the_shapes_of_its_sample(server):
    reply = post(server, "shapes", SAMPLE).json()
    results = sorted(reply.pop("results"), key=lambda result: result["class_id"])
    assert reply == {"model_name": "shapes", "model_version": "1", "width": 320, "height": 200}
    assert [result["label"] for result in results] == ["circle", "square", "triangle"]
    np.testing.assert_allclose(results[0]["box"], (24, 28, 108, 112), atol=4)


def test_boxes_lie_in_the_upright_picture(server):
    picture, shapes = draw(np.random.default_rng(1), 240, 411)
    reply = post(server, "shapes", stored_turned(picture, 6, "JPEG", quality=95)).json()
    rows = [[result["class_id"], result["score"], *result["box"]] for result in reply["results"]]
    assert (reply["width"], reply["height"]) == (411, 240)
    assert count_found(shapes, rows) == len(shapes) > 0


@pytest.mark.parametrize(
    "request_",
    [
        *(
            {"content": SAMPLE, "headers": {"content-type": kind}}
            for kind in ("application/x-www-form-urlencoded", "image/jpeg", "application/json", "multipart/form-data")
        ),
        {"content": [SAMPLE[:100], SAMPLE[100:]]},
        {"files": {"file": ("a.png", SAMPLE)}, "data": {"page": "1"}},
        {"files": {"image": (None, SAMPLE)}},
        {"json": {"image": ENCODED}},
        {"json": {"image": f"data:image/png;base64,{ENCODED}"}},
        {"json": {"image": base64.encodebytes(SAMPLE).decode()}},
        {"json": {"image": base64.urlsafe_b64encode(SAMPLE).decode().rstrip("=")}},
        {"content": f'\ufeff \r\n{{"image": "{ENCODED}"}}\r\n'.encode()},
    ],
)
def test_every_way_of_sending_gives_the_same_reply(server, request_):
    assert server.http.post(SHAPES, **request_).json() == post(server, "shapes", SAMPLE).json()


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"content": b""}, "empty"),
        ({"content": SAMPLE[:2000]}, "damaged"),
        ({"content": b"{"}, "not valid JSON"),
        ({"content": b"[" * 100_000}, "expected"),
        ({"json": {"picture": ENCODED}}, '{"image": "<base64>"}'),
        ({"json": {"image": "caf\u00e9!"}}, "not base64"),
        ({"json": {"image": ENCODED, "treshold": 0.1}}, "did you mean threshold"),
        ({"content": SAMPLE, "params": {"unclip_ratio": 4}}, "unknown option 'unclip_ratio'"),
        ({"files": {"image": SAMPLE}, "data": {"labels": "/etc/passwd"}}, "unknown option 'labels'"),
        ({"files": {"a": SAMPLE, "b": SAMPLE}}, "holds 2"),
        ({"files": {f"a{n}": (None, b"") for n in range(99)}}, "64 fields"),
        (
            {"content": b"--x\r\nnonsense\r\n", "headers": {"content-type": "multipart/form-data; boundary=x"}},
            "damaged",
        ),
        ({"content": b"--x\r\n", "headers": {"content-type": "multipart/form-data"}}, "damaged"),
        *(({"content": SAMPLE, "params": {"threshold": bad}}, "threshold") for bad in ("1.5", "nan", "0,5")),
        ({"content": SAMPLE, "params": {"threshold": "circel:0.1"}}, "did you mean circle"),
        ({"content": SAMPLE, "params": {"threshold": "circle:0.1,square"}}, "a map from classes"),
        ({"content": SAMPLE, "params": {"width": 8000, "height": 8000}}, "from 1 to 4096"),
        ({"content": SAMPLE, "params": {"page": 0}}, "page"),
        ({"content": SAMPLE, "params": {"page": 2}}, "no page 2"),
    ],
)
def test_a_bad_request_gets_400_with_its_cause(server, request_, cause):
    reply = server.http.post(SHAPES, **request_)
    assert reply.status_code == 400
    assert cause in reply.json()["error"]


def test_a_url_is_never_fetched(server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.png"
        for content in (url, json.dumps({"image": url})):
            assert "fetches no URLs" in post(server, "shapes", content).json()["error"]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(("side", "cause"), [(5000, "--max-pixels"), (4400, "--memory-limit")])
def test_a_picture_past_a_limit_gets_413_and_leaves_nothing_behind(server, side, cause):
    reply = post(server, "shapes", saved(Image.new("1", (side, side))))
    assert (reply.status_code, cause in reply.text) == (413, True)
    assert post(server, "shapes", SAMPLE).status_code == 200
    wait_until(lambda: server.metric("oarlock_request_bytes") == 0, 5)


@pytest.mark.parametrize("model", ["shapes", "colours", "ocr", "channels"])
@pytest.mark.parametrize("size", [(1, 1), (24, 24), (1, 5000), (5000, 1)])
def test_a_blank_sliver_has_no_results(server, model, size):
    reply = post(server, model, saved(Image.new("RGB", size, "white"))).json()
    assert (reply["width"], reply["height"]) == size
    assert len(reply["results"]) == (model == "channels")


def test_the_threshold_can_be_overridden(server):
    scores = [result["score"] for result in post(server, "shapes", SAMPLE).json()["results"]]
    assert len(post(server, "shapes", SAMPLE, threshold=scores[-1] + 1e-4).json()["results"]) < len(scores)
    assert server.http.post(SHAPES, json={"image": ENCODED, "threshold": 1}).json()["results"] == []
    assert server.http.post(SHAPES, files={"image": SAMPLE}, data={"threshold": "1"}).json()["results"] == []
    assert len(post(server, "ocr", saved(coloured_lines()), threshold=0).json()["results"]) == 2


@pytest.mark.parametrize(
    "request_",
    [
        {"content": SAMPLE, "params": {"threshold": "circle:1, 1:1"}},
        {"content": SAMPLE, "params": {"threshold": '{"circle": 1, "square": 1}'}},
        {"json": {"image": ENCODED, "threshold": {"0": 1, "square": 1}}},
    ],
)
def test_a_threshold_may_differ_by_class(server, request_):
    assert [result["label"] for result in server.http.post(SHAPES, **request_).json()["results"]] == ["triangle"]


def test_a_pipelines_detector_has_a_threshold_of_its_own(server):
    counts = [
        len(post(server, "ocr", saved(coloured_lines()), box_threshold=each).json()["results"]) for each in (0, 1)
    ]
    assert counts == [2, 0]


@pytest.mark.parametrize("format", ["PDF", "TIFF"])
def test_a_pipeline_reads_the_chosen_page(server, format):
    blank = Image.new("RGB", (64, 64), "white")
    document = saved(blank, format, save_all=True, append_images=[coloured_lines()], resolution=200)
    first, second = post(server, "ocr", document).json(), post(server, "ocr", document, page=2).json()
    assert (first["page"], first["pages"], first["results"]) == (1, 2, [])
    assert (second["page"], [line["text"] for line in second["results"]]) == (2, ["<b>R</b>", "BB"])
    assert second["results"][0].keys() == {"text", "score", "box", "polygon"}


@pytest.mark.parametrize(("model", "cause"), [("sheared", "unknown processing step 'Shear'"), ("tensors", "no task")])
def test_a_model_that_takes_no_pictures_still_takes_tensors(server, model, cause):
    reply = post(server, model, SAMPLE)
    assert (reply.status_code, cause in reply.json()["error"]) == (400, True)
    assert server.infer(model, {"x": np.ones((1, 3, 2, 2), np.float32)})["y"].sum() == 12
    assert "Shear" in server.log


def test_versions_and_unknown_models(server):
    assert post(server, "colours/versions/3", SAMPLE).json()["model_version"] == "3"
    assert post(server, "nothing", SAMPLE).status_code == 404


def test_each_stage_is_timed(server):
    before = server.metric("oarlock_stage_seconds_count", model="ocr", stage="decode")
    header = post(server, "ocr", saved(coloured_lines())).headers["server-timing"]
    times = {name: float(time) for name, time in (part.split(";dur=") for part in header.split(", "))}
    assert min(times[stage] for stage in ("queue", "decode", "preprocess", "compute", "postprocess")) > 0
    assert times.pop("total") >= sum(times.values())
    assert server.metric("oarlock_stage_seconds_count", model="ocr", stage="decode") == before + 1


def test_replies_do_not_depend_on_other_requests(server):
    rng = np.random.default_rng(0)
    pictures = [saved(draw(rng, *rng.integers(60, 300, 2).tolist())[0], "BMP") for _ in range(8)]
    requests = [(model, picture) for picture in pictures for model in ("shapes", "ocr")]
    alone = [post(server, *request).json()["results"] for request in requests]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda request: post(server, *request).json()["results"], requests)) == alone


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ("detector: ink", "needs `detector"),
        ("detector: ink\nrecognizer: x", "missing"),
        ("detector: ink\nrecognizer: ink", "must do"),
    ],
)
@pytest.mark.slow
def test_a_pipeline_that_cannot_work_stalls_the_rollout(toy_models, tmp_path, members, cause):
    (tmp_path / "oarlock.yaml").write_text(f"task: ocr\n{members}")
    with Server(toy_models / "ink", tmp_path) as server:
        assert server.http.get("/v2/health/ready").status_code == 503
        assert cause in post(server, tmp_path.name, SAMPLE).json()["error"]
        assert post(server, "ink", SAMPLE).status_code == 200


def test_pictures_wait_in_the_bounded_queue_and_leave_it_with_their_client(tmp_path):
    script = Script(tmp_path / "m", inputs={"x": ["float32", [-1, 3, -1, -1]]}, config="task: segmentation\nmean: 0")
    with ScriptedServer(script.folder, "--workers", 1, "--max-queue", 1) as server, ThreadPoolExecutor() as pool:
        script.hold()
        running = pool.submit(post, server, "m", SAMPLE)
        try:
            script.wait_for_events(1)
            with server.connect() as waiting:
                waiting.sendall(
                    b"POST /v1/models/m/image HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % len(SAMPLE) + SAMPLE
                )
                wait_until(lambda: server.metric("oarlock_queue_depth") == 1)
                assert post(server, "m", SAMPLE).status_code == 429
            wait_until(lambda: server.metric("oarlock_queue_depth") == 0)
        finally:
            script.release()
        assert (running.result().status_code, len(script.events())) == (200, 1)


def test_the_demo_server_loads_no_picture_library_before_a_picture_needs_it():
    with Server() as server, open(f"/proc/{server.process.pid}/maps") as maps:  # noqa: PTH123
        assert "cv2" not in maps.read()
        assert len(post(server, "shapes", SAMPLE).json()["results"]) == 3
        assert post(server, "shapes", saved(Image.new("RGB", (64, 64))), max_side=32).status_code == 200  # A resize.
        maps.seek(0)
        assert "cv2" in maps.read()

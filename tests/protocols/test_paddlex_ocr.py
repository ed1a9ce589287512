"""PaddleX's /ocr, and PaddleHub's."""

from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from oarlock_service.protocols.paddlex.text import _words
from tests.protocols.samples import encoded, opened, saved, two_lines

LINES = [(40, 40, 300, 70), (40, 120, 200, 150)]
BLANK = Image.new("RGB", (64, 32), "white")


def post(server, file, **fields):
    return server.http.post("/ocr", json={"file": encoded(file), "visualize": False, **fields})


def pages_of(server, file, **fields):
    reply = post(server, file, **fields)
    assert reply.status_code == 200, reply.text
    return [page["prunedResult"] for page in reply.json()["result"]["ocrResults"]]


def middles(boxes):
    return np.reshape(boxes, (-1, 2, 2)).mean(axis=1)


def test_a_picture(server):
    result = post(server, two_lines(), fileType=1, useDocUnwarping=False, textDetThresh=0.4).json()["result"]
    assert result["dataInfo"] == {"width": 400, "height": 200, "type": "image"}
    ((key, page),) = result["ocrResults"][0].items()
    assert (key, page["rec_texts"], page["textline_orientation_angles"]) == ("prunedResult", ["R R", "R"], [-1, -1])
    assert page["model_settings"] == {"use_doc_preprocessor": False, "use_textline_orientation": False}
    assert (page["text_det_params"]["thresh"], "text_word" in page) == (0.4, False)
    assert page["dt_polys"] == page["rec_polys"] and np.array(page["rec_polys"]).dtype == int
    assert np.allclose(middles(page["rec_boxes"]), middles(LINES), atol=3)


def test_lines_under_the_threshold_are_only_detected(server):
    grey = two_lines()
    grey.paste("black", (40, 120, 200, 150))
    assert pages_of(server, grey)[0]["rec_texts"] == ["R R", ""]
    (page,) = pages_of(server, grey, textRecScoreThresh=0.5)
    assert (len(page["dt_polys"]), page["rec_texts"], len(page["rec_boxes"])) == (2, ["R R"], 1)


def test_word_boxes(server):
    (page,) = pages_of(server, two_lines(), returnWordBox=True)
    assert page["text_word"] == [["R", " ", "R"], ["R"]]
    first, space, last = middles(page["text_word_boxes"][0])
    assert 40 < first[0] < 140 < space[0] < 200 < last[0] < 300


def test_what_counts_as_a_word():
    text = "VGG-16 costs 1.5, café. 你好"
    line = SimpleNamespace(text=text, spans=[(0, 0)] * len(text), part=lambda *_: None)
    assert [word for word, _ in _words(line)] == ["VGG-16", " ", "costs", " ", "1.5", ", ", "café", ". ", "你", "好"]


def test_drawings(server):
    (page,) = post(server, two_lines(), visualize=None).json()["result"]["ocrResults"]
    assert list(page) == ["prunedResult", "ocrImage", "inputImage"]
    assert (opened(page["ocrImage"]).size, opened(page["inputImage"]).size) == ((800, 200), (400, 200))
    assert np.asarray(opened(page["ocrImage"]))[40:70, 440:700].min() < 60  # the text, in black


def test_a_pdfs_size_does_not_depend_on_the_resolution_at_which_it_was_read(server):
    pdf = saved(Image.new("L", (22, 8), 255), "PDF", resolution=7.2)  # 220 by 80 points, or 611.1 pixels at 200 dpi
    assert post(server, pdf).json()["result"]["dataInfo"]["pages"] == [{"width": 440, "height": 160}]


def test_every_page_of_a_pdf_is_read_and_measured_at_144_dpi(server):
    pdf = saved(BLANK, "PDF", save_all=True, append_images=[BLANK] * 10 + [two_lines()], resolution=144)
    result = post(server, pdf, fileType=0).json()["result"]
    sizes = [{"width": 64, "height": 32}] * 11 + [{"width": 400, "height": 200}]
    assert result["dataInfo"] == {"numPages": 12, "pages": sizes, "type": "pdf"}
    *blanks, last = (page["prunedResult"] for page in result["ocrResults"])
    assert [(page["rec_texts"], "textline_orientation_angles" in page) for page in blanks] == [([], False)] * 11
    assert np.allclose(middles(last["rec_boxes"]), middles(LINES), atol=3)


@pytest.mark.slow
def test_a_tiff_and_too_many_pages(server):
    dot = Image.new("L", (8, 8), 255)
    info = post(server, saved(dot, "TIFF", save_all=True, append_images=[dot]), fileType=1).json()["result"]["dataInfo"]
    assert (info["type"], info["numPages"]) == ("tiff", 2)
    body = post(server, saved(dot, "PDF", save_all=True, append_images=[dot] * 1000)).json()
    assert (body["errorCode"], "the limit is 1000" in body["errorMsg"]) == (413, True)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"fileType": 0}, "the file is a picture"),
        ({"fileType": 2}, "body.fileType"),
        ({"useDocUnwarping": True}, "does not unwarp"),
        ({"useDocOrientationClassify": True}, "classifier with four labels"),
        ({"useTextlineOrientation": True}, "classifier with two labels"),
        ({"textDetLimitType": "both"}, "body.textDetLimitType"),
    ],
)
def test_what_cannot_be_done_is_refused(server, fields, cause):
    reply = post(server, BLANK, **fields)
    assert (reply.status_code, cause in reply.json()["errorMsg"]) == (422, True), reply.text


def test_paddlehub(server):
    body = server.http.post("/predict/ocr_system", json={"images": [encoded(two_lines()), encoded(BLANK)]}).json()
    lines, nothing = body.pop("results")
    assert (body, nothing, [line["text"] for line in lines]) == ({"status": "000", "msg": ""}, [], ["R R", "R"])
    region = np.array(lines[0]["text_region"])
    assert (list(lines[0]), region.shape, region.dtype) == (["text", "confidence", "text_region"], (4, 2), int)


@pytest.mark.parametrize(
    ("module", "body", "statuses"),
    [
        ("ocr_system", {"json": {"images": ["AAAA"]}}, (200, "101")),
        ("ocr_system", {"json": {"images": "AAAA"}}, (200, "101")),
        ("ocr_system", {"json": {"images": [""] * 257}}, (413, "101")),
        ("ocr_system", {"data": {"image": "AAAA"}}, (200, "112")),
        ("lac", {"json": {}}, (200, "111")),
    ],
)
def test_paddlehubs_errors_are_never_counted_as_answers(server, module, body, statuses):
    before = server.metric("oarlock_requests_total", status="200")
    reply = server.http.post(f"/predict/{module}", **body)
    assert (reply.status_code, reply.json()["status"], reply.json()["results"]) == (*statuses, "")
    assert server.metric("oarlock_requests_total", status="200") == before

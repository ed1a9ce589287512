"""The routes and the command, on programs whose answers are known: red ink reads as one word, and blue as another."""

import base64
import json
import subprocess
import sys

import httpx
import numpy as np
import psutil
import pypdfium2 as pdfium
import pytest

from tests.pictures.conftest import PICTURE, colour_reader, ink_detector
from tests.pictures.files.pdfs import Pdf, text
from tests.pictures.stand_ins import results_of, task_of
from tests.support.programs import ProgramBuilder
from tests.support.server import ROOT, Server, wait_until

RED, BLUE = "1 0 0 rg 20 70 80 10 re f ", "0 0 1 rg 20 20 80 10 re f "
TABLE = """
Global: {model_name: %s}
PreProcess:
  transform_ops: [ResizeTableImage: {max_len: 100}, NormalizeImage: {}, PaddingTableImage: {size: [100, 100]}]
PostProcess: {name: TableLabelDecode, character_dict: [<tr>, </tr>, <td>]}
"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    program, members = ProgramBuilder(), "detector: ink\nrecognizer: colours"
    for folder, settings in [
        (ink_detector(root / "ink"), "task: text-detection"),
        (colour_reader(root / "colours"), "task: text-recognition\ndictionary: ['<b>R</b>', 图书馆]"),
        (program.save(root / "mean", y=_mean(program)), "task: classification"),
        (root / "ocr", f"task: ocr\n{members}"),
        (root / "document", f"task: document\n{members}"),
    ]:
        folder.mkdir(exist_ok=True)
        (folder / "oarlock.yaml").write_text(settings)
    return root


def _mean(program):
    return program.op("reduce_mean", program.input("x", PICTURE), dim=[2, 3], keep_dim=False, reduce_all=False)


@pytest.fixture(scope="module")
def server(models):
    with Server(models, "--workers", 2) as server:
        yield server


def post(server, data, model="document", **options):
    return server.http.post(f"/v1/models/{model}/document", content=data, params=options)


def scan():
    return Pdf().page(RED + BLUE).page("").page(BLUE).bytes()


def locked():
    pdf = Pdf().page(RED)
    lock = pdf.add(f"<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>")
    return pdf.bytes(trailer=f"/Encrypt{lock}/ID[<00><00>]")


def test_every_page_or_those_asked_for_in_each_format(server):
    reply = post(server, scan()).json()
    assert [[block["text"] for block in page["results"]] for page in reply["pages"]] == [
        ["<b>R</b>", "图书馆"],
        [],
        ["图书馆"],
    ]
    assert (reply["page_count"], reply["failed_pages"]) == (3, [])
    lines = post(server, scan(), format="ndjson", pages="3,1").text.splitlines()
    assert list(map(json.loads, lines)) == reply["pages"][::2]
    assert post(server, scan(), format="text").text == "<b>R</b>\n\n图书馆\n\f\n\f图书馆\n"
    assert post(server, scan(), "ocr", format="markdown").text == "&lt;b&gt;R&lt;/b&gt;\n\n图书馆\n\n图书馆\n"


def test_any_picture_model_answers_as_it_does_for_one_page(server):
    alone = server.http.post("/v1/models/mean/image?page=3", content=scan()).json()
    assert post(server, scan(), "mean").json()["pages"][2]["results"] == alone["results"]


def test_a_searchable_pdf_has_its_words_where_the_ink_is(server):
    with pdfium.PdfDocument(post(server, scan(), format="pdf").content) as pdf:
        assert (len(pdf), pdf[0].get_size()) == (3, pytest.approx((216, 108), abs=0.5))
        found = pdf[0].get_textpage()
        assert found.get_text_range().split() == ["<b>R</b>", "图书馆"]
        for index, y in [(0, 75), (found.count_chars() - 1, 25)]:
            left, bottom, right, top = found.get_charbox(index, loose=True)
            assert bottom < y < top
            assert 10 < left < right < 110
        assert pdf[0].render(rev_byteorder=True).to_numpy()[33, 60, :3] == pytest.approx((255, 0, 0), abs=8)


def test_a_text_layer_is_used_and_pictures_beside_it_are_read(server):
    pdf = Pdf()
    picture = pdf.picture(40, 5, b"\0\0\xff" * 200, "/ColorSpace/DeviceRGB")
    data = pdf.page(text("Stated in the file", y=80) + "q 60 0 0 8 20 20 cm/P Do Q", P=picture).bytes()
    assert post(server, data, format="text").text == "Stated in the file\n\n图书馆\n"
    assert [line["text"] for line in post(server, data, "ocr").json()["pages"][0]["results"]] == [
        "Stated in the file",
        "图书馆",
    ]
    assert "Stated" not in post(server, data, format="text", text_layer="off").text
    assert "Stated" not in server.http.post("/v1/models/document/image", content=data).text


def test_a_layer_that_the_recogniser_contradicts_is_not_used(server):
    ink = "1 0 0 rg 18 58 30 11 re f 0 0 1 rg 48 58 30 11 re f "
    data = Pdf().page(ink + "0 g " + text("..........,.......")).bytes()
    assert "图书馆" in post(server, data, format="text").text


def test_a_page_that_fails_is_named(server):
    data = Pdf().page(RED).missing_page().page(BLUE).bytes()
    reply = post(server, data).json()
    assert (reply["failed_pages"], reply["pages"][1]["status"]) == ([2], 400)
    assert list(map(json.loads, post(server, data, format="ndjson").text.splitlines())) == reply["pages"]
    for options in [{"format": "markdown"}, {"format": "pdf"}, {"pages": 2}, {"pages": 2, "format": "ndjson"}]:
        refusal = post(server, data, **options)
        assert refusal.status_code == 400
        assert "page 2" in refusal.json()["error"]


@pytest.mark.parametrize(
    ("data", "options", "status", "words"),
    [
        (scan()[:200], {"format": "ndjson"}, 400, "damaged"),
        (locked(), {"format": "pdf"}, 400, "needs a password"),
        (Pdf().page("").again(10_000).bytes(), {}, 413, "10,000"),
        (scan(), {"pages": 4}, 400, "no page 4"),
        (scan(), {"format": "docx"}, 400, "format must be one of json"),
        (scan(), {"page": 1}, 400, "did you mean pages"),
        (scan(), {"model": "mean", "format": "pdf"}, 400, "needs a pipeline that reads text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_say_why(server, data, options, status, words):
    reply = post(server, data, **options)
    assert (reply.status_code, words in reply.json()["error"]) == (status, True)


def test_a_long_document_lets_others_in_and_stops_with_its_client(server):
    data = Pdf().page(RED).again(9_999).bytes()
    with server.http.stream("POST", "/v1/models/ocr/document?format=ndjson", content=data) as reply:
        lines = reply.iter_lines()
        assert json.loads(next(lines))["page"] == 1
        assert post(server, scan(), pages=1).status_code == 200
    wait_until(lambda: not psutil.Process(server.process.pid).children(), 20, "the document's end")


@pytest.mark.slow
def test_a_timeout_breaks_a_stream_off_so_that_it_cannot_pass_for_whole(server):
    data, pages = Pdf().page(RED).again(9_999).bytes(), []
    options = {"format": "ndjson", "timeout": 5_000_000}
    with server.http.stream("POST", "/v1/models/ocr/document", content=data, params=options) as reply:
        assert reply.status_code == 200
        with pytest.raises(httpx.TransportError):
            pages.extend(json.loads(line)["page"] for line in reply.iter_lines())
    assert pages == list(range(1, len(pages) + 1))
    wait_until(lambda: not psutil.Process(server.process.pid).children(), 20, "the document's end")
    assert post(server, scan()).status_code == 200


@pytest.mark.parametrize("angle", [90, 180, 270])
def test_a_turned_page_keeps_its_reading_order(server, angle):
    data = Pdf().page(text("The first line.", y=80) + text("The second line.", y=20), entries=f"/Rotate {angle}")
    assert post(server, data.bytes(), format="text").text == "The first line.\n\nThe second line.\n"


def test_paddlex_routes(server):
    fields = {"file": base64.b64encode(Pdf().page(RED + BLUE).bytes()).decode(), "fileType": 0}
    [page] = server.http.post("/layout-parsing", json=fields).json()["result"]["layoutParsingResults"]
    assert page["markdown"]["text"] == "&lt;b&gt;R&lt;/b&gt;\n\n图书馆"
    first = page["prunedResult"]["parsing_res_list"][0]
    assert (first["block_order"], first["block_bbox"]) == (1, pytest.approx([40, 56, 200, 76], abs=16))
    assert base64.b64decode(page["outputImages"]["layout_order_res"]).startswith(b"\xff\xd8")
    reply = server.http.post("/table-recognition", json=fields | {"useLayoutDetection": False, "visualize": False})
    [table] = reply.json()["result"]["tableRecResults"][0]["prunedResult"]["table_res_list"]
    assert "<tr><td>&lt;b&gt;R&lt;/b&gt;</td></tr><tr><td>图书馆</td></tr>" in table["pred_html"]
    assert server.http.post("/layout-parsing", json=fields | {"useSealRecognition": True}).status_code == 422


@pytest.mark.slow
def test_predict_saves_a_document_and_never_over_its_input(models, tmp_path):
    (tmp_path / "scan.pdf").write_bytes(scan())
    arguments = ["predict", models / "document", tmp_path / "scan.pdf", "--format", "pdf", "--output", tmp_path]
    subprocess.run([sys.executable, "-m", "oarlock_service", *arguments, "--pages", "3"], cwd=ROOT, check=True)
    assert (tmp_path / "scan.pdf").read_bytes() == scan()
    with pdfium.PdfDocument(tmp_path / "scan-2.pdf") as pdf:
        assert [page.get_textpage().get_text_range() for page in pdf] == ["图书馆"]


@pytest.mark.parametrize(("name", "bottom"), [("SLANet_plus", 50), ("SLANet", 25)])
def test_the_table_task_gives_cells_in_the_pictures_pixels(tmp_path, name, bottom):
    tags = np.eye(5, dtype=np.float32)[None, [1, 3, 2, 4, 3]]  # <tr>, a cell, </tr>, the end, and a leftover
    corners = np.tile(np.float32([0, 0, 0.5, 0, 0.5, 0.25, 0, 0.25]), (1, 5, 1))
    task = task_of(tmp_path, {"inference.yml": TABLE % name}, lambda _: [corners, tags])
    [table] = results_of(task, np.zeros((100, 200, 3), np.uint8))
    assert table["html"] == "<table><tbody><tr><td></td></tr></tbody></table>"
    assert [cell["box"] for cell in table["cells"]] == [[0, 0, 100, bottom]]

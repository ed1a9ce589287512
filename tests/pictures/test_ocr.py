"""The pipeline with trained PP-OCR models, over HTTP."""

import numpy as np
import pytest
from PIL import Image

from tests.pictures.agreement.cases import CORPUS, HERE
from tests.pictures.agreement.test_agreement import EXPECTED, agrees
from tests.pictures.pages import LINES, VARIANTS, draw_page, saved
from tests.support.server import Server

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CORPUS.exists(), reason="needs the corpus")]
PAGE, INK = draw_page()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    root = tmp_path_factory.mktemp("ocr")
    configs = {
        "ppocrv4-det": "task: text-detection",
        "ppocrv4-rec": "task: text-recognition\ndictionary: ppocr_keys_v1.txt",
        **{v: f"task: ocr\ndetector: ppocr{v}-det\nrecognizer: ppocr{v}-rec" for v in ("v4", "v5")},
    }
    for name, config in configs.items():
        (root / name).mkdir()
        (root / name / "oarlock.yaml").write_text(config)
        for file in (CORPUS / "models" / name).glob("*"):
            (root / name / file.name).symlink_to(file)
    with Server(root, CORPUS / "models/ppocrv5-det", CORPUS / "models/ppocrv5-rec") as server:
        yield lambda data, model="v5", **options: server.http.post(
            f"/v1/models/{model}/image", content=data, params=options
        ).json()["results"]


def texts(results):
    return tuple(result["text"] for result in results)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_page_is_read_exactly_in_every_form(read, variant):
    results = read(VARIANTS[variant](PAGE))
    assert texts(results) == LINES
    np.testing.assert_allclose([result["box"] for result in results], INK, atol=18)  # half the height of the type


def test_the_pipeline_agrees_with_paddlex(read):
    results = read((HERE / "page.png").read_bytes(), max_side=960)
    assert [agrees(*pair) for pair in zip(results, EXPECTED["ocr/page.png"], strict=True)] == [True] * 3


def test_older_exports_need_only_their_task(read):
    assert [text.replace(" ", "") for text in texts(read(saved(PAGE), "v4"))] == [
        line.replace(" ", "") for line in LINES
    ]


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (5000, 1), (900, 1200)])
def test_a_blank_page_has_no_lines(read, size):
    assert read(saved(Image.new("RGB", size, "white"))) == []


@pytest.mark.parametrize("degrees", [-7, 4])
def test_a_page_that_lies_askew_is_read_in_order(read, degrees):
    askew = PAGE.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
    assert [text[:12] for text in texts(read(saved(askew)))] == [line[:12] for line in LINES]


def test_a_line_reads_the_same_whatever_else_is_on_the_page(read):
    alone = read(saved(draw_page(["Total 42"])[0]))
    among_others = read(saved(draw_page(["Total 42", "A much longer line stands below"])[0]))
    assert texts(alone) == texts(among_others[:1]) == ("Total 42",)

"""The pipeline with trained PP-OCR models, over HTTP."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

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
        "both": "task: ocr\ndetector: ppocrv5-det\nrecognizer: ppocrv5-rec\n"
        "orientation: [page-orientation, line-orientation]",
    }
    for name, config in configs.items():
        (root / name).mkdir()
        (root / name / "oarlock.yaml").write_text(config)
        for file in (CORPUS / "models" / name).glob("*"):
            (root / name / file.name).symlink_to(file)
    classifiers = (CORPUS.parent / "documents/models").glob("*-orientation")
    with Server(root, *classifiers, CORPUS / "models/ppocrv5-det", CORPUS / "models/ppocrv5-rec") as server:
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


def written(size, *items):
    """Each item is a corner, a text and its type's size."""
    page = Image.new("RGB", size, "white")
    for corner, text, font_size in items:
        ImageDraw.Draw(page).text(corner, text, "black", ImageFont.load_default(font_size))
    return page


def without_spaces(lines):
    return [line.replace(" ", "") for line in lines]


@pytest.mark.parametrize("size", [(400, 6000), (2900, 1500)])
def test_small_print_on_a_large_picture_is_read_once_wherever_it_stands(read, size):
    corners = [((size[0] - 140) * step // 10, (size[1] - 20) * step // 10) for step in range(11)]
    lines = [f"Parcel {4821 + 137 * step}" for step in range(11)]
    page = saved(written(size, *((corner, line, 14) for corner, line in zip(corners, lines, strict=True))))
    assert without_spaces(texts(read(page))) == without_spaces(lines)
    assert len(read(page, max_side=640)) < 6


def test_huge_and_tiny_print_share_a_page(read):
    page = written((2200, 1100), ((50, 0), "SALE", 750), ((60, 1000), "Only until March", 14))
    assert texts(read(saved(page))) == ("SALE", "Only until March")


@pytest.mark.parametrize("text", ["48213", "7", "BERTH 27"])
@pytest.mark.parametrize("font_size", [16, 40, 200])
def test_a_crop_needs_no_margin(read, text, font_size):
    page = written((1200, 300), ((10, 10), text, font_size))
    assert without_spaces(texts(read(saved(page.crop(ImageOps.invert(page).getbbox()))))) == without_spaces([text])


@pytest.mark.parametrize("size", [24, 48, 200])
@pytest.mark.parametrize(("text", "strokes"), [("一", [(4, 46, 92)]), ("二", [(12, 16, 76), (4, 78, 92)])])
def test_a_lone_character_of_level_strokes_is_read(read, text, strokes, size):
    page = Image.new("RGB", (200, 200), "white")
    for left, top, length in strokes:
        page.paste("black", (50 + left, 50 + top, 50 + left + length, 58 + top))
    [result] = read(saved(page.resize((2 * size, 2 * size), Image.Resampling.LANCZOS)))
    assert result["text"] == text
    assert result["box"][0] < size < result["box"][2]


@pytest.mark.parametrize(("ink", "ground"), [("black", "white"), ("white", "black")])
def test_a_bold_letter_may_fill_most_of_its_crop(read, ink, ground):
    crop = Image.new("RGB", (34, 47), ink)
    for top in (9, 28):
        crop.paste(ground, (12, top, 34, top + 10))
    assert texts(read(saved(crop))) == ("E",)


def test_a_rule_and_small_photos_have_no_text(read):
    ruled = Image.new("RGB", (600, 400), "white")
    ruled.paste("black", (50, 200, 550, 203))
    blots = np.random.default_rng(0).integers(256, size=(8, 4, 4, 3), dtype=np.uint8)
    photos = [Image.fromarray(each).resize((48, 56), Image.Resampling.BICUBIC) for each in blots]
    assert [read(saved(each)) for each in (ruled, *photos)] == [[]] * 9


def test_each_digit_of_a_tight_column_stays_in_its_row(read):
    rows = [(f"Article {4100 + 37 * row}", digit) for row, digit in enumerate("69283354")]
    items = [((20 + 360 * at, 20 + 25 * row), text, 24) for row, two in enumerate(rows) for at, text in enumerate(two)]
    assert texts(read(saved(written((460, 260), *items)))) == sum(rows, ())


@pytest.mark.parametrize("degrees", [90, 270])
def test_a_number_on_its_side_stays_whole(read, degrees):
    page = draw_page(size=(720, 256))[0]
    page.paste(written((100, 40), ((8, 4), "20816", 28)).rotate(degrees, expand=True), (660, 140))
    assert sorted(texts(read(saved(page)))) == sorted([*LINES, "20816"])


def test_a_line_of_sixty_numbers_loses_none(read):
    line = "  ".join(map(str, np.random.default_rng(0).integers(10_000, 99_999, 60)))
    assert "".join(without_spaces(texts(read(saved(written((4400, 80), ((20, 24), line, 20))))))) == line.replace(
        " ", ""
    )


@pytest.mark.parametrize("model", ["v5", "both"])
@pytest.mark.parametrize("turns", range(4))
def test_a_turned_page_is_read_in_order_and_its_boxes_stay(read, model, turns):
    lines = (*LINES, "12", "68")
    page = Image.fromarray(np.rot90(np.asarray(draw_page(lines, (640, 400))[0]), turns))
    results = read(saved(page), model)
    assert texts(results) == lines
    for result in results:
        page.paste("white", result["box"])
    assert np.asarray(page).min() > 128


def test_capitals_that_score_well_either_way_up_are_turned(read):
    lines = ("NO SMOKING", "SHOW ID")
    assert texts(read(saved(draw_page(lines)[0].rotate(180)))) == lines


@pytest.mark.parametrize("model", ["v5", "both"])
def test_only_the_line_that_stands_upside_down_is_flipped(read, model):
    page, ink = draw_page((*LINES, "12"), (640, 330))
    page.paste(page.crop(ink[1]).rotate(180), ink[1])
    assert texts(read(saved(page), model)) == (*LINES, "12")
    assert LINES[1] not in texts(read(saved(page), auto_rotate=False))

"""Tiles, pieces, curves and order, with models that are simple enough to know their answers."""

import math
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from oarlock import TooLargeError
from oarlock_service.pictures.tasks import text_detection
from oarlock_service.pictures.text import legibility
from oarlock_service.pictures.text.characters import Character, Reading, filled, gaps_in, joined
from oarlock_service.pictures.text.order import reading_order
from oarlock_service.pictures.text.strips import Strip
from oarlock_service.pictures.text.tiles import cut_tile, sheet_for, tiles_of
from oarlock_service.pipelines.ocr import Ocr
from tests.pictures.agreement.cases import darkness
from tests.pictures.stand_ins import FunctionModel, in_request, results_of, task_of
from tests.pictures.test_tasks import recognizer


def detector(folder, settings=""):
    return task_of(folder / "detector", {"oarlock.yaml": f"task: text-detection\n{settings}"}, darkness)


def box(x, y, width, height):
    return np.array([(x, y), (x + width, y), (x + width, y + height), (x, y + height)])


def white(width, height):
    return np.full((height, width, 3), 255, np.uint8)


def colours(feeds):
    """Reads red as the first character and blue as the second."""
    blue, green, red = feeds["image"][0, :, 24, 4::8]
    return [np.eye(4, dtype=np.float32)[None, (red - green > 1) + 2 * (blue - green > 1)]]


@pytest.mark.parametrize(
    ("size", "scale"), [((1, 1), 1), ((3000, 1), 0.25), ((1345, 40), 1), ((90, 4500), 1), ((6000, 70), 0.5)]
)
def test_tiles_cover_their_sheet_once_and_show_what_lies_there(size, scale):
    sheet = sheet_for(size, scale)
    covered = np.zeros(sheet.canvas[::-1], int)
    for tile in tiles_of(*sheet.canvas):
        pixels = cut_tile(white(*size), sheet, tile, np.zeros(3, np.uint8))
        assert [side % 32 for side in (*tile.size, tile.x.seen.start, tile.y.seen.start)] == [0] * 4
        covered[tile.y.kept, tile.x.kept] += 1 + pixels[tile.y.kept_within, tile.x.kept_within, 0] // 255
    assert (sheet.without_padding(covered) == 2).all()
    assert covered.sum() == covered.size + math.prod(sheet.extent)


def print_size(page):
    return min(legibility.print_size(np.asarray(page), tile) for tile in tiles_of(*page.size))


def test_the_smallest_print_sets_the_scale():
    def scale(*type_sizes):
        page = Image.new("RGB", (1200, 400), (30, 30, 60))
        for row, size in enumerate(type_sizes):
            ImageDraw.Draw(page).text((20, 20 + 200 * row), "Quay, mill. 4", "white", ImageFont.load_default(size))
        return legibility.scale_for((4000, 4000), print_size(page), 0)

    assert scale() == 0.25
    assert scale(60) < 0.7
    assert scale(60, 12) > 0.9


@pytest.mark.parametrize("size", [(70, 18), (200, 36), (120, 48), (900, 24)])
def test_print_on_a_button_is_measured(size):
    page = Image.new("RGB", (1000, 300), "white")
    page.paste("navy", (50, 100, 50 + size[0], 100 + size[1]))
    ImageDraw.Draw(page).text((58, 100 + size[1] / 2), "Cancel", "white", anchor="lm", font_size=13)
    assert print_size(page) < 10


def test_a_sheets_edge_a_rule_and_letters_cut_by_a_tile_are_no_small_print():
    page = Image.new("RGB", (1000, 2000), "white")
    for row in range(20):
        ImageDraw.Draw(page).text((90, 700 + 43 * row), "summer season on a warm ocean", "black", font_size=36)
    ImageDraw.Draw(page).line((100, 300, 190, 304), "black", 2)
    assert print_size(page.rotate(3, Image.Resampling.BICUBIC, fillcolor=(60, 60, 60))) > 15


def test_no_line_is_cut_or_doubled_by_tiles(tmp_path):
    pixels, tops = white(100, 3000), range(4, 2990, 23)
    for top in tops:
        pixels[top : top + 6, 30:90] = 0
    pixels[20:2980, 4:10] = 0
    boxes = np.array([result["box"] for result in results_of(detector(tmp_path), pixels)])
    [column], rows = (boxes[(boxes[:, 3] - boxes[:, 1] > 100) == is_tall] for is_tall in (True, False))
    assert (column[1] < 20, column[3] >= 2980) == (True, True)
    np.testing.assert_allclose(np.sort(rows[:, [1, 3]].mean(axis=1)), np.add(tops, 2.5), atol=1.5)


def test_every_line_is_found_up_to_a_limit_and_then_none(tmp_path, monkeypatch):
    pixels = np.tile(np.pad(np.zeros((5, 9, 3), np.uint8), [(4, 3), (4, 3), (0, 0)], constant_values=255), (40, 30, 1))
    task = detector(tmp_path, "max_side: 960")
    assert len(results_of(task, pixels)) == 1200
    monkeypatch.setattr(text_detection, "MAX_LINES", 1199)
    with pytest.raises(TooLargeError, match="limit of 1,199 lines"):
        results_of(task, pixels)


def test_a_long_line_is_read_in_pieces_without_loss(tmp_path):
    text = "".join(np.random.default_rng(0).choice(["R", "B"], 300))
    pixels = white(12 * len(text), 16)
    for at, letter in enumerate(text):
        pixels[:, 12 * at + 3 : 12 * at + 9] = (255, 0, 0) if letter == "R" else (0, 0, 255)
    assert results_of(recognizer(tmp_path, "R, B", colours), pixels) == [{"text": text, "score": 1}]


@pytest.mark.parametrize("shift", [-0.004, 0, 0.004])
def test_pieces_that_disagree_on_places_still_join(shift):
    def piece(numbers, shift):
        return [Character("0", 1, number / 50 + shift) for number in numbers]

    assert len(joined([piece(range(30), 0), piece(range(20, 50), shift)], [(0, 0.59), (0.41, 1)])) == 50


def test_each_character_has_its_span_also_from_the_right():
    reading = Reading.of([Character(text, 1, (at + 0.5) / 5) for at, text in enumerate(" 12\u05d1\u05d0")], 5)
    assert reading.text == "\u05d0\u05d112"
    np.testing.assert_allclose(reading.spans, [(0.8, 1), (0.6, 0.8), (0.2, 0.4), (0.4, 0.6)])


@pytest.mark.parametrize(
    ("text", "gaps"),
    [
        ("港口每_早上六点", 1),
        ("_口每天早上_6", 2),
        ("港口每天早上六_", 1),
        ("港口每天早上六点", 0),
        ("Har_bour", 0),
    ],
)
def test_a_dropped_character_shows_as_a_gap_and_only_that_is_filled(text, gaps):
    line = [Character(each, 1, (at + 0.5) / 8) for at, each in enumerate(text) if each != "_"]
    again = [Character("天", 1, (at + 0.6) / 8) for at in range(8)]
    found = gaps_in(line)
    assert len(found) == gaps
    assert Reading.of(filled(line, found, [again] * gaps), 8).text == text.replace("_", "天" if gaps else "")


@pytest.mark.parametrize("turns", range(4))
def test_a_strip_is_cut_as_numpy_would_turn_it(turns):
    pixels = np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8)
    cut = Strip.of(box(5, 7, 30, 11)).turned(turns).cut(pixels)
    np.testing.assert_array_equal(cut, np.rot90(pixels[7:18, 5:35], turns))


def test_a_diamond_is_tilted_and_has_a_level_box():
    diamond = Strip.of(np.array([(10, 0), (20, 10), (10, 20), (0, 10)]))
    assert (diamond.is_tilted, diamond.boxed().is_tilted, diamond.boxed().size) == (True, False, (20, 20))


@pytest.mark.parametrize(("start", "end"), [(150, 390), (200, 340), (140, 40)], ids=["seal", "arch", "bowl"])
def test_a_curved_line_is_unbent_and_read_from_the_left(tmp_path, start, end):
    picture, angles = Image.new("RGB", (400, 400), "white"), np.linspace(start, end, 6)
    for colour, stretch in zip(["red", "black", "red", "black", "blue"], pairwise(angles), strict=True):
        ImageDraw.Draw(picture).arc((40, 60, 360, 340), *sorted(stretch), colour, width=24)
    file = "PostProcess: {name: DBPostProcess, box_type: poly, unclip_ratio: 0.5}"
    seal = task_of(tmp_path / "seal", {"inference.yml": file, "oarlock.yaml": "mean: 0.6\nstd: 0.2"}, darkness)
    page = in_request(Ocr(seal, recognizer(tmp_path, "R, B", colours)).read, np.asarray(picture))
    assert [line.text for line in page.lines] == ["RRB"]


def test_columns_run_from_the_right_between_a_heading_and_a_footer():
    boxes = [box(0, 0, 100, 20), *(box(x, 40, 20, 300) for x in (120, 80, 40)), box(0, 40, 20, 22), box(0, 360, 90, 20)]
    assert reading_order(boxes[::-1]) == [5, 4, 3, 2, 1, 0]


def test_a_row_runs_the_way_of_its_script_or_else_of_its_page():
    texts = ["\u0628\u0627\u0628", "\u0633\u0644\u0627\u0645", "12", "34", "ab", "c", "\u0628", "USD"]
    boxes = [box(100 * (at % 2), 30 * (at // 2), 80, 20) for at in range(8)]
    assert reading_order(boxes, texts) == [1, 0, 3, 2, 4, 5, 7, 6]


def test_a_gpu_gets_a_page_in_three_jobs_and_reads_the_same(tmp_path, monkeypatch):
    pixels, jobs = white(240, 500), []
    for row in range(30):
        pixels[10 + 16 * row : 16 + 16 * row, 20 : 60 + 5 * row] = (255, 0, 0) if row % 3 else (0, 0, 255)
    ocr = Ocr(detector(tmp_path, "mean: 0.6\nstd: 0.2\nunclip_ratio: 1"), recognizer(tmp_path, "R, B", colours))
    on_cpu, execute_all = ocr.findings(in_request(ocr.read, pixels)), FunctionModel.execute_all
    monkeypatch.setattr(FunctionModel, "overlaps_calls", True)
    monkeypatch.setattr(FunctionModel, "execute_all", lambda *both, **_: jobs.append(both[1]) or execute_all(*both))
    assert ocr.findings(in_request(ocr.read, pixels)) == on_cpu
    assert ("".join(line["text"] for line in on_cpu), list(map(len, jobs))) == ("BRR" * 10, [2, 6, 24])

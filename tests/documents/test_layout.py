"""Reading order, paragraphs, tables and Markdown, on lines that are written out here."""

import math
import random
from dataclasses import replace
from html import unescape

import numpy as np
import pypdfium2 as pdfium
import pytest
from markdown_it import MarkdownIt

from oarlock_service.documents.blocks import Block, Region
from oarlock_service.documents.captions import caption_label
from oarlock_service.documents.composing import compose
from oarlock_service.documents.frame import Frame
from oarlock_service.documents.lines import Line
from oarlock_service.documents.markdown import as_markdown, as_text
from oarlock_service.documents.paragraphs import joined
from oarlock_service.documents.pdf import bound, pdf_page
from oarlock_service.documents.regions import settle
from oarlock_service.documents.tables import filled
from oarlock_service.pictures.cells import Box, Cell, as_html
from oarlock_service.pictures.tasks.table import cells_of

PAGE = Box(0, 0, 1000, 1400)


def line(text, x, y, width=None, height=20):
    box = Box(x, y, x + (width or 10 * len(text)), y + height)
    return Line(text, box, np.array([box[:2], (box.right, y), box[2:], (x, box.bottom)], float))


def prose(name, x, y, width=380):
    return [line(f"{name} starts and", x, y, width), line("then it ends.", x, y + 24, width)]


def blocks_of(lines, *regions):
    return compose(*settle(regions, random.Random(1).sample(lines, len(lines)), PAGE, True), {}, PAGE)


def first_words(lines, *regions):
    return " ".join(block.text.split()[0] for block in blocks_of(lines, *regions))


def title(one, **more):
    return Region("paragraph_title", one.box, 0.9, **more)


def grid(rows, x=100, y=300):
    return [line(text, x + 200 * j, y + 40 * i) for i, row in enumerate(rows) for j, text in enumerate(row) if text]


def cells(rows, columns, pitch=40):
    boxes = {
        (i, j): Box(90 + 200 * j, 290 + pitch * i, 290 + 200 * j, 290 + pitch * (i + 1))
        for i in range(rows)
        for j in range(columns)
    }
    return [Cell(*place, box=box) for place, box in boxes.items()]


def texts(table):
    return [[cell.text for cell in table if cell.row == row] for row in range(table[-1].row + 1)]


def test_columns_are_read_one_after_the_other_until_something_spans_them():
    headings = [line("Title", 260, 150, 480), line("A", 100, 200), line("D", 520, 200, 60), line("G", 100, 450)]
    lines = [*prose("B", 100, 240), *prose("C", 100, 340), *prose("E", 520, 240), *prose("F", 520, 340)]
    lines += [*prose("H", 100, 490, 800), *prose("I", 100, 600), *prose("J", 520, 600)]
    assert first_words(headings + lines, *map(title, headings)) == "Title A B C D E F G H I J"


@pytest.mark.parametrize(("x", "order"), [(100, "A C D B"), (520, "A B C D")])
def test_the_end_of_the_longer_column_stays_in_its_column(x, order):
    heading = line("C", x, 300)
    lines = [*prose("A", 100, 200), *prose("B", 520, 200), heading, *prose("D", x, 340)]
    assert first_words(lines, title(heading)) == order


def test_short_columns_under_headings_are_no_form():
    lines = [line("A", 100, 200), line("B is all.", 100, 240), line("C", 520, 200), line("D is all.", 520, 240)]
    assert first_words(lines) == "A B C D"


def test_a_title_above_the_middle_column_comes_first():
    heading = line("Title", 450, 150)
    lines = [each for name, x in zip("ABC", (100, 380, 660), strict=True) for each in prose(name, x, 200, 250)]
    assert first_words([heading, *lines], title(heading)) == "Title A B C"


def test_a_short_caption_spans_the_columns_with_its_table():
    lines = [*prose("A", 100, 160), *prose("B", 520, 160), line("Table 1. Sales", 100, 260), *grid(ROWS, x=200)]
    assert first_words([*lines, *prose("C", 100, 500), *prose("D", 520, 500)]) == "A B Table Item C D"


def test_a_figures_box_that_reaches_over_the_gutter_does_not_end_the_columns():
    lines = [*prose("A", 100, 200), line("B", 200, 400), *prose("C", 100, 600), *prose("D", 520, 200)]
    assert first_words(lines, Region("image", Box(100, 280, 540, 580), 0.9)) == "A B C D"


@pytest.mark.parametrize(
    ("end", "start", "whole"),
    [
        ("inter-", "national", "international"),
        ("图书馆将", "在五月", "图书馆将在五月"),
        ("ends.", "new", "ends.\n\nnew"),
    ],
)
def test_a_paragraph_goes_on_in_the_next_column(end, start, whole):
    lines = [line("It", 100, 200, 380), line(end, 100, 224, 380), line(start, 520, 200, 380), line("so.", 520, 224)]
    assert whole in as_markdown(blocks_of(lines)) == as_text(blocks_of(lines))


def test_two_columns_in_one_region_are_told_apart():
    lines = prose("A", 100, 200) + prose("B", 520, 200)
    assert first_words(lines, Region("text", Box(90, 190, 910, 260), 0.9)) == "A B"


def test_a_form_is_read_by_rows_and_a_letter_from_the_top():
    assert first_words(grid([("Name", "Ada"), ("Town", "Leeds")])) == "Name Ada Town Leeds"
    assert first_words([line("Date", 800, 200), *prose("Address", 100, 300)]) == "Date Address"


def test_columns_of_a_script_from_the_right_start_at_the_right():
    lines = [line(word * 9, x, y, 380) for word, x in [("אב ", 520), ("גד ", 100)] for y in (200, 224)]
    assert first_words(lines) == "אב גד"


def test_a_models_own_order_wins_and_loose_text_keeps_its_place():
    first, second = line("A", 100, 200), line("C", 100, 400)
    assert first_words([first, *prose("B", 100, 260), second], title(first, order=2), title(second, order=1)) == "C A B"


def test_the_words_of_a_line_stay_together_whatever_stands_in_the_next_column():
    words = [line("spread", 100, 207), line("out", 200, 210), line("and", 270, 207), line("ends.", 100, 231)]
    blocks = blocks_of([*words, line("Beside.", 520, 200)], Region("text", Box(90, 200, 310, 255), 0.9))
    assert [block.text for block in blocks] == ["spread out and ends.", "Beside."]


def test_a_caption_is_no_part_of_the_paragraph_above_it():
    assert first_words([*prose("It", 100, 200), line("Table 1. Sales", 100, 248)]) == "It Table"


def test_a_region_is_split_at_gaps_indents_and_bullets():
    lines = prose("A", 100, 200) + prose("B", 100, 262) + [line("C is indented and", 130, 310, 350)]
    lines += [line("goes on", 100, 334, 380), line("• D", 100, 358)]
    assert first_words(lines, Region("text", Box(90, 190, 490, 400), 0.9)) == "A B C •"


@pytest.mark.parametrize(
    ("parts", "whole"),
    [
        (["one", "two"], "one two"),
        (["inter-", "national"], "international"),
        (["Anglo-", "Saxon"], "Anglo-Saxon"),
        (["well-", "known"], "well-known"),
        (["state-of-", "the-art"], "state-of-the-art"),
        (["a 3-", "day trip"], "a 3-day trip"),
        (["long-", "term"], "long-term"),
        (["this -", "that"], "this - that"),
        (["图书馆将", "在五月"], "图书馆将在五月"),
        (["안녕", "하세요"], "안녕 하세요"),
    ],
)
def test_lines_join_as_their_script_does(parts, whole):
    assert joined(parts, {"long-term"}) == whole


@pytest.mark.parametrize("labels", [("header", "paragraph_title", "image"), ("Page-header", "Title", "Figure")])
def test_furniture_stays_out_of_the_markdown_and_text_outside_every_region_stays_in(labels):
    lines = [line("Journal", 100, 40), line("Aims", 100, 150), line("40", 120, 500)]
    regions = map(Region, labels, [lines[0].box, lines[1].box, Box(100, 400, 500, 700)], [0.9] * 3)
    blocks = blocks_of([*lines, *prose("It", 100, 200), line("7", 500, 1340)], *regions)
    assert as_markdown(blocks) == "## Aims\n\nIt starts and then it ends.\n\n<!-- figure -->"
    assert [block.text for block in blocks] == ["Journal", "Aims", "It starts and then it ends.", "40", "7"]


@pytest.mark.parametrize("label", ["image", "footer"])
def test_prose_under_a_wrong_label_is_not_lost(label):
    blocks = blocks_of(prose("It", 100, 600), Region(label, Box(90, 590, 490, 650), 0.9))
    assert as_markdown(blocks) == "It starts and then it ends."


def test_a_sentence_near_the_top_is_no_header_but_both_ends_of_a_header_are():
    left, right, first = line("Journal", 100, 40), line("May", 860, 40), line("It opens the page.", 100, 150)
    regions = [Region("header", right.box, 0.7), title(left), Region("header", first.box, 0.6)]
    assert as_markdown(blocks_of([left, right, first], *regions)) == "It opens the page."


def test_narrow_columns_under_a_figures_label_are_not_lost():
    lines = prose("A", 100, 600, 200) + prose("B", 340, 600, 200)
    assert as_markdown(blocks_of(lines, Region("image", Box(90, 590, 550, 650), 0.6))).count("starts") == 2


def test_a_heading_that_was_taken_for_text_is_told_by_its_type():
    heading = line("Aims", 100, 300, 160, 26)
    blocks = blocks_of([*prose("A", 100, 200), heading, *prose("B", 100, 350)], Region("text", heading.box, 0.8))
    assert [block.label for block in blocks] == ["text", "paragraph_title", "text"]


@pytest.mark.parametrize("caption", ["Figure 1. Moths", "Fig. 2.1: Moths", "图1 土壤湿度"])
@pytest.mark.parametrize("regions", [[Region("image", Box(90, 280, 490, 560), 0.9)], []], ids=["too large", "missed"])
def test_a_charts_caption_is_kept_and_its_numbers_are_not(caption, regions):
    numbers = [line("40", 100, 300), line("20", 100, 380), line("Jan", 200, 480), line("Feb", 400, 480)]
    blocks = blocks_of([*prose("It", 100, 200), *numbers, line(caption, 200, 530)], *regions)
    assert as_markdown(blocks) == f"It starts and then it ends.\n\n<!-- figure -->\n\n{caption}"


def test_missed_figures_side_by_side_stay_in_their_columns():
    lines = [*prose("A", 100, 200), *prose("B", 520, 200), line("Figure 1. a", 220, 500), line("Figure 2. b", 650, 540)]
    lines += [line(f"{x}", x, 300 + x // 10) for x in (110, 250, 400, 530, 700, 850)]
    assert first_words(lines) == "A 110 Figure B 530 Figure"


@pytest.mark.parametrize("text", ["Table 1 shows it", "Figure 2.1 shows it", "图12所示的结果", "Tables"])
def test_a_sentence_about_a_figure_is_no_caption(text):
    assert caption_label(text) is None


ROWS = [["Item", "May", "June"], ["Rye", "12", "14"], ["Oat", "7", "9"], ["Bun", "", "3"]]


@pytest.mark.parametrize(
    "found",
    [
        Region("formula", Box(90, 290, 600, 450), 0.6),
        Region("text", Box(90, 290, 600, 450), 0.95),
        Region("table", Box(280, 290, 600, 450), 0.6),
    ],
)
def test_a_table_that_the_layout_model_misses_in_part_or_whole_is_found(found):
    [table] = blocks_of(grid(ROWS), found)
    assert texts(table.cells) == ROWS


def test_a_table_wins_over_another_label_for_its_place():
    box = Box(90, 290, 600, 450)
    [table] = blocks_of(grid(ROWS), Region("image", box, 0.9), Region("table", box, 0.6))
    assert (table.label, table.box) == ("table", box)


def test_two_columns_under_a_caption_are_a_table():
    rows = [row[::2] for row in ROWS]
    assert texts(blocks_of([line("Table 1. Sales", 100, 260), *grid(rows)])[1].cells) == rows


@pytest.mark.parametrize("label", ["table", "table_title"])
def test_a_region_gives_up_the_paragraph_above_a_caption(label):
    lines = [*prose("It", 100, 190), line("Table 1. Sales", 200, 260), *grid(ROWS)]
    blocks = blocks_of(lines, Region(label, Box(90, 180, 600, 450 if label == "table" else 285), 0.9))
    assert [block.label for block in blocks] == ["text", "table_title", "table"]
    assert texts(blocks[2].cells) == ROWS


@pytest.mark.parametrize(("label", "score", "width", "pitch"), [("image", 0.9, 30, 40), ("text", 0.6, 170, 24)])
def test_a_table_does_not_grow_into_the_next_column(label, score, width, pitch):
    beside = [line("word", 700, 300 + pitch * row, width) for row in range(6)]
    regions = Region("table", Box(90, 290, 600, 450), 0.7), Region(label, Box(690, 290, 900, 530), score)
    assert texts(blocks_of(grid(ROWS) + beside, *regions)[0].cells) == ROWS


@pytest.mark.parametrize(
    "model",
    [
        cells(4, 3),
        cells(4, 3, pitch=31),
        cells(4, 2),
        cells(2, 3, pitch=80),
        cells(4, 3)[:-1],
        [*cells(4, 3), *(replace(cell, row=4) for cell in cells(4, 3)[-3:])],
        [],
    ],
    ids=["right", "drifting", "a column short", "two rows short", "a cell short", "a row twice", "none"],
)
def test_cells_are_filled_whatever_the_model_got_wrong(model):
    assert texts(filled(model, grid(ROWS))) == ROWS


def test_merged_and_wrapped_cells_are_filled():
    model = [Cell(0, 0, rows=2, box=Box(90, 290, 290, 370)), Cell(0, 1, columns=2, box=Box(290, 290, 690, 330))]
    lines = [line("Fer-", 100, 308), line("ries", 100, 330), line("a<b", 470, 300), *grid([(), ("", "1", "2")])]
    assert as_html(filled(model + cells(2, 3)[4:], lines)) == (
        '<table><tbody><tr><td rowspan="2">Ferries</td><td colspan="2">a&lt;b</td></tr>'
        "<tr><td>1</td><td>2</td></tr></tbody></table>"
    )


def test_a_line_across_two_cells_is_cut_between_words():
    lines = [*grid(ROWS[:3]), line("Seed cakes 1500", 100, 420, 240), line("3", 500, 420)]
    assert texts(filled(cells(4, 3), lines))[3] == ["Seed cakes", "1500", "3"]


def test_tags_place_cells_as_a_browser_does():
    tags = ["<thead>", "<tr>", "<td", ' rowspan="9"', ">", "<td", ' colspan="2"', ">", "</thead>", "<tr>", "<td></td>"]
    placed = [(c.row, c.column, c.rows, c.columns, c.header) for c in cells_of((tag, PAGE) for tag in tags)]
    assert placed == [(0, 0, 2, 1, True), (0, 1, 1, 2, True), (1, 1, 1, 1, False)]


@pytest.mark.parametrize(
    "text",
    ["<script>x</script>", "# a #", "a | b", "- a", "+ a", "1. a", "2) a", "---", "===", "> a", "```",
     "~~a~~", "*a* _b_", "![a](b)", "&amp;", "a\\", "<!-- a"],
)  # fmt: skip
def test_what_was_read_stays_text_in_markdown(text):
    render = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render
    for label, tag in [("text", "p"), ("title", "h2"), ("formula", "p")]:
        html = render(as_markdown([Block(label, PAGE, text=text)]))
        assert html.count("<") == 2
        assert unescape(html) == f"<{tag}>{text}</{tag}>\n"


def test_every_line_ends_in_one_block_whatever_the_page():
    rng = random.Random(0)
    for _ in range(60):
        places = [
            (rng.randrange(0, 900, rng.choice([1, 150])), rng.randrange(0, 400, 25)) for _ in range(rng.randrange(40))
        ]
        lines = [
            line(f"w{at}x {at}y", *place, rng.randint(1, 300), rng.randint(1, 40)) for at, place in enumerate(places)
        ]
        labels = rng.choices(["table", "image", "text", "header", "title", "odd"], k=4)
        regions = [
            Region(label, line("", rng.randrange(600), rng.randrange(300), 400, 200).box, rng.random())
            for label in labels
        ]
        blocks = blocks_of(lines, *regions)
        words = " ".join(block.text for block in blocks).split()
        assert sorted(words) == sorted(word for each in lines for word in each.text.split())


@pytest.mark.parametrize("turns", range(4))
def test_a_frame_levels_pixels_and_boxes_alike(turns):
    angle = turns * math.pi / 2 + 0.05
    along, down = np.array([math.cos(angle), math.sin(angle)]), np.array([-math.sin(angle), math.cos(angle)])
    corners = np.array([(90, 60) + a * along + d * down for a, d in [(-20, -3), (20, -3), (20, 3), (-20, 3)]])
    pixels = np.zeros((200, 300, 3), np.uint8)
    pixels[58:62, 88:92] = 255
    frame = Frame.of((300, 200), [corners])
    box, level = frame.level_box(corners), frame.level_pixels(pixels)
    assert (frame.turns, box.width, box.height) == pytest.approx((turns, 40, 6))
    assert level[int(box.y), int(box.x), 0] == 255
    assert (frame.given_box(box).x, frame.given_box(box).y) == pytest.approx((90, 60), abs=0.1)


def test_each_word_of_a_searchable_pdf_fills_its_place():
    words = replace(line("图书 to", 100, 40, 200), spans=[(0, 0.3), (0.3, 0.6), (0.6, 0.7), (0.7, 0.85), (0.85, 1)])
    with pdfium.PdfDocument(b"".join(bound([pdf_page(np.zeros((100, 400, 3), np.uint8), 72, [words], 0)]))) as pdf:
        found = pdf[0].get_textpage()
        assert found.get_text_range() == "图书 to"
        edges = [found.get_charbox(index, loose=True)[::2] for index in (0, 1, 3, 4)]
    assert np.array(edges) == pytest.approx(np.array([(100, 160), (160, 220), (240, 270), (270, 300)]), abs=0.1)

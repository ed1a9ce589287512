from pathlib import Path

import numpy as np
import pytest

from oarlock import InputError, TooLargeError
from oarlock_service.pictures.files.readers.limits import MAX_PDF_PAGES
from tests.pictures.files.pdfs import HELVETICA, Pdf, cid_font, ordinary, placed, text
from tests.pictures.files.reading import read, read_all

A4 = (595, 842)
HAS_LIBERATION = any(Path("/usr/share/fonts").rglob("LiberationSans-Regular.ttf"))


def ink(page):
    """The box around all that is dark."""
    rows, columns = np.nonzero(page.pixels.min(axis=2) < 128)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


def texts(page):
    return page.text and [line.text for line in page.text.lines]


def test_the_resolution_follows_the_print_and_the_scan():
    pdf = Pdf().page(text("ordinary print")).page(text("small print", size=4)).page(text("microprint", size=1))
    pdf.page(text("a long roll"), (72, 7200)).page(text("a poster", size=60), (7200, 4800))
    for side in (300, 900, 9000):
        pdf.page(placed("I", 0, 0, 216, 3), (216, 3), I=pdf.picture(side, side // 72))
    pages = read_all(pdf.bytes())
    assert [page.dpi for page in pages] == pytest.approx([200, 288, 200, 200, 72, 200, 300, 1169], rel=0.03)
    assert pages[3].pixels.shape == (20_000, 200, 3)


def test_a_page_is_drawn_coarser_to_fit_the_limit_but_never_illegibly():
    assert read(Pdf().page(text("large print", size=20), A4).bytes(), max_pixels=10**6).pixels.size // 3 <= 10**6
    with pytest.raises(TooLargeError, match="page 1 has 1488x2105 pixels"):
        read(Pdf().page(text("small print", size=4), A4).bytes(), max_pixels=10**6)


def test_a_page_that_fails_fails_alone():
    pdf = Pdf().page(text("first")).missing_page().page("", (14400, 14400))
    pdf.page(placed("I", 0, 0, 9, 9), I=pdf.picture(9000, 9000, b"")).page(text("last"))
    first, missing, huge, with_huge_picture, last = read_all(pdf.bytes(), text_layer=True)
    assert (texts(first), texts(last)) == (["first"], ["last"])
    assert type(missing) is InputError and "page 2 is damaged" in str(missing)
    assert type(huge) is TooLargeError and "page 3 has 14400x14400" in str(huge)
    assert type(with_huge_picture) is TooLargeError and "a picture on page 4 has 9000x9000" in str(with_huge_picture)


def test_padding_may_follow_the_end():
    assert read(Pdf().page(text("Quay 7")).bytes() + bytes(9000)).pixels.min() < 128


def test_text_may_stand_before_the_header():
    assert texts(read(b"Content-Type: application/pdf\r\n" * 30 + ordinary(), text_layer=True)) == ["Invoice 48213"]


@pytest.mark.parametrize("cause", ["password", "10,000", "XFA"])
def test_a_pdf_that_cannot_be_read_is_refused_with_the_cause(cause):
    pdf = Pdf().page(text("secret")).again(MAX_PDF_PAGES if cause == "10,000" else 0)
    lock = pdf.add(f"<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>")
    catalog = f"/NeedsRendering true/AcroForm<</XFA{pdf.stream('<xdp/>')}>>" if cause == "XFA" else ""
    with pytest.raises(InputError, match=cause):
        read(pdf.bytes(catalog, trailer=f"/Encrypt{lock}/ID[<00><00>]" if cause == "password" else ""))


def test_a_pdf_that_is_cut_short_is_refused_though_its_pages_are_listed():
    data = Pdf().page(text("kept")).page(text("lost")).bytes()
    linearised = data[:9] + b"trailer<</Root 1 0 R>>\n" + b" " * 5000 + data[9:]
    with pytest.raises(InputError, match="its end is missing"):
        read(linearised[: linearised.index(b"5 0 obj")])


def test_form_values_are_drawn_without_an_acroform():
    pdf = Pdf(inherited=f"/MediaBox[0 0 216 108]/Resources<</Font<</F {HELVETICA}>>>>")
    look = pdf.stream(text("Heron", 2, 8), f"/Subtype/Form/BBox[0 0 100 30]/Resources<</Font<</F {HELVETICA}>>>>")
    for entries in (f"/FT/Tx/T(a)/V(Heron)/AP<</N{look}>>", f"/AP<</N{look}>>", "/FT/Tx/T(b)/V(Heron)/DA(/Helv 12 Tf)"):
        widget = pdf.add(f"<</Type/Annot/Subtype/Widget/F 4/Rect[100 10 200 40]{entries}>>")
        hidden = pdf.add(f"<</Type/Annot/Subtype/Widget/F 2/Rect[100 70 200 100]/AP<</N{look}>>>>")
        pdf.page(text("Vessel"), entries=f"/Annots[{widget}{hidden}]")
    for page in read_all(pdf.bytes(), text_layer=True):
        assert (texts(page), page.pixels.shape) == (["Vessel", "Heron"], (300, 600, 3))
        assert ink(page)[2:] == pytest.approx((372, 250), abs=10)


def test_text_in_a_font_that_is_not_embedded_is_drawn_or_refused_by_name():
    pdf, chinese = Pdf(), "港口开放".encode("utf-16-be")
    one_by_one = "".join(text(chinese[at : at + 2], x=20 + 6 * at) for at in range(0, 8, 2))
    for content in (
        one_by_one,
        text(chinese),
        text(chinese, size=7),
        "12 0 0 12 0 0 cm " + text(chinese, 1, 1, size=1),
    ):
        pdf.page(content, font=cid_font("STSong-Light"))
    for page in read_all(pdf.bytes()):
        if isinstance(page, InputError):  # This machine has no Chinese font.
            assert "the font 'STSong-Light'" in str(page)
        else:
            assert ink(page)[2] - ink(page)[0] > 60


def test_text_that_no_font_can_stand_in_for_is_refused_unless_it_is_invisible():
    thai = "<</Type/Font/Subtype/Type1/BaseFont/Angsana/Encoding<</Differences[65/uni0E01]>>>>"
    pdf = Pdf().page(text("A"), font=thai).page(text("A", size=6), font=thai)
    pdf.page(text(b"\0\x24\0\x25"), font=cid_font("Calibri", "Identity-H", "Identity"))
    *refused, invisible = read_all(pdf.page("3 Tr " + text("A"), font=thai).bytes())
    assert [str(error).split("'")[1] for error in refused] == ["Angsana", "Angsana", "Calibri"]
    assert invisible.pixels.min() == 255


@pytest.mark.skipif(not HAS_LIBERATION, reason="it needs the Liberation fonts")
def test_liberation_stands_in_for_helvetica_beyond_western_europe():
    font = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding<</Differences[65/ccaron/afii10018]>>>>"
    assert texts(read(Pdf().page(text("AB"), font=font).bytes(), text_layer=True)) == ["čБ"]


def test_a_lines_polygon_lies_on_its_ink_however_the_page_is_turned_or_cropped():
    pdf, line = Pdf(), text("Quay 7 (east)", 60, 50)
    for angle in (0, 90, 180, 270):
        pdf.page(line, entries=f"/Rotate {angle}/CropBox[30 20 200 100]")
    form = pdf.stream(
        line, f"/Subtype/Form/BBox[0 0 216 108]/Matrix[.5 0 0 .5 9 9]/Resources<</Font<</F {HELVETICA}>>>>"
    )
    pdf.page("2 0 0 2 0 0 cm/X Do", X=form)
    for page, first_corner in zip(read_all(pdf.bytes(), text_layer=True), (0, 1, 2, 3, 0), strict=True):
        ((words, polygon),) = ((line.text, line.polygon) for line in page.text.lines)
        left, top, right, bottom = ink(page)
        corners = np.roll([(left, top), (right, top), (right, bottom), (left, bottom)], -first_corner, axis=0)
        assert words == "Quay 7 (east)"
        np.testing.assert_allclose(polygon, corners, atol=7)


def test_the_text_layer_is_what_a_reader_sees():
    pdf, seen = Pdf(), text("A line that shows", y=90)
    scan, behind = pdf.picture(64, 64, bytes(range(256)) * 16), text("Hidden")
    odd = HELVETICA.replace(">>", f"/ToUnicode{pdf.unicode_map({65: '𠮷', 66: 'ﬃ', 67: '⼝', 68: chr(0xE000)})}>>")
    cases = [
        (text("Cell one") + text("Cell two", x=120), ["Cell one", "Cell two"]),
        (text("hyphen-") + text("ated", y=46), ["hyphen-", "ated"]),
        (text("one") + text(" ", x=40) + text("space", x=44), ["one space"]),
        (text("m") + text("2", x=30, y=64, size=8), ["m2"]),
        (seen + "1 g " + behind, ["A line that shows"]),
        (seen + behind + "10 50 100 25 re f", ["A line that shows"]),
        (seen + text("Off the page", x=300), ["A line that shows"]),
        (placed("I", 0, 0, 216, 108) + "3 Tr " + seen, None),
        (seen + placed("I", 0, 0, 216, 108), None),
        (placed("I", 0, 0, 216, 108) + text("7", y=5) + "3 Tr " + seen, None),
        (placed("I", 0, 0, 216, 108), None),
    ]
    for content, _ in cases:
        pdf.page(content, I=scan)
    pdf.page(text("A B C"), font=odd).page(text("DDDD"), font=odd)
    assert [*map(texts, read_all(pdf.bytes(), text_layer=True))] == [
        *(lines for _, lines in cases),
        ["𠮷 ffi 口"],
        None,
    ]


def test_what_only_pixels_can_tell_is_listed():
    pdf, seen = Pdf(), text("a line that shows", y=90)
    curves = "".join(f"{x} 20 m" + f" {x + 2} 30 {x + 4} 30 {x + 6} 20 c" * 4 + " f " for x in (20, 28, 36))
    odd = HELVETICA.replace(">>", f"/ToUnicode{pdf.unicode_map({68: chr(0xE000)})}>>")
    pdf.page(seen + "10 10 100 50 re S 10 70 100 1 re f").page(seen + placed("I", 36, 18, 72, 36), I=pdf.picture(8, 8))
    pdf.page(seen + curves).page(seen + text("DDD", y=20), font=odd)
    ruled, *others = read_all(pdf.bytes(), text_layer=True)
    assert ruled.text.unread == []
    for page in others:
        ((left, top, right, bottom),) = page.text.unread
        assert texts(page) == ["a line that shows"] and top > 100 and right < 340
        rest = page.pixels.copy()
        rest[top:bottom, left:right] = 255
        assert page.pixels[100:].min() < 255 == rest[100:].min()

import base64
import random
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFile

from oarlock import InputError, TooLargeError
from oarlock_service.pictures.files.readers.limits import MAX_TIFF_PAGES
from oarlock_service.sizes import MIB
from tests.pictures.files.reading import read, read_all
from tests.pictures.pages import VARIANTS, draw_page, one_bit, saved

PAGE, _ = draw_page()
GREY = np.asarray(PAGE.convert("L"))
COLOURS = [Image.new("RGB", (40, 30), colour) for colour in ("red", "lime", "blue")]
PNG, JPEG = saved(PAGE), saved(PAGE, "JPEG", quality=90)
END_OF_JPEG = b"\xff\xd9"


def assert_is_page(pixels, page=PAGE):
    assert (pixels.dtype, pixels.shape) == (np.uint8, (page.height, page.width, 3))
    assert np.abs(pixels - np.asarray(page, int)).mean() < 3


def chunk(content, flaw=0):
    return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content) ^ flaw)


def png(size, *chunks, bits=8, colour_type=2):
    header = chunk(b"IHDR" + struct.pack(">2I5B", *size, bits, colour_type, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + b"".join(chunks) + chunk(b"IEND")


def deep_png(values):
    height, width, channels = values.shape
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    return png((width, height), chunk(b"IDAT" + zlib.compress(rows)), bits=16, colour_type=[0, 4, 2, 6][channels - 1])


def tiff(*pages):
    """Each page is its samples, and the tags that differ from those of 8-bit grey of the page's size."""
    file = bytearray(b"II*\0")
    for samples, own_tags in pages:
        start = len(file) + 4
        tags = {256: PAGE.width, 257: PAGE.height, 258: 8, 262: 1, 273: start, 279: len(samples)} | own_tags
        file += struct.pack("<I", start + len(samples)) + samples + struct.pack("<H", len(tags))
        file += b"".join(struct.pack("<2H2I", tag, 4, 1, value) for tag, value in sorted(tags.items()))
    return bytes(file + bytes(4))


def in_a_child(*names):
    """Each costs the start of a process, so the quick run has only some."""
    return [pytest.param(name, marks=pytest.mark.slow) for name in names]


@pytest.mark.parametrize(
    "variant", [in_a_child(name)[0] if name.startswith(("tiff", "gif", "webp-", "pdf")) else name for name in VARIANTS]
)
def test_every_form_gives_the_upright_page_on_white(variant):
    assert_is_page(read(VARIANTS[variant](PAGE)).pixels)


@pytest.mark.parametrize(("format", "mode"), [("AVIF", "RGB"), ("JPEG2000", "RGB"), ("PPM", "1")])
def test_the_formats_of_the_web_of_archives_and_of_scanners(format, mode):
    assert_is_page(read(saved(one_bit(PAGE) if mode == "1" else PAGE, format)).pixels)


def test_a_phones_heic_is_turned_once():
    """It stores 64x96 pixels with a blue square at the top left, and asks for a quarter turn to the right."""
    pixels = read(Path(__file__).with_name("turned.heic").read_bytes()).pixels
    assert pixels.shape == (64, 96, 3)
    np.testing.assert_allclose([pixels[10, 85], pixels[10, 10]], [(0, 0, 160), (200, 120, 40)], atol=8)


@pytest.mark.parametrize(("mode", "format"), [("RGB", "PNG"), ("CMYK", "JPEG"), ("RGB", "BMP"), ("RGB", "PDF")])
def test_channels_come_as_red_green_blue(mode, format):
    pixels = read(saved(Image.new("RGB", (41, 30), (200, 120, 40)).convert(mode), format)).pixels
    np.testing.assert_allclose(pixels[20, 20], (200, 120, 40), atol=3)


def test_half_transparent_and_keyed_pixels_lie_on_white():
    assert read(saved(Image.new("RGBA", (1, 1), (255, 0, 0, 128)))).pixels.tolist() == [[[255, 127, 127]]]
    assert read(saved(Image.new("RGB", (1, 1), (1, 2, 3)), transparency=(1, 2, 3))).pixels.min() == 255
    deep = Image.fromarray(np.array([[700, 0x7000]], np.uint16))
    assert read(saved(deep, transparency=700)).pixels[0, :, 0].tolist() == [255, 112]


@pytest.mark.parametrize(
    ("inks", "ground"),
    [(["white"], 0), (["yellow"], 0), (["#ddd"], 0), (["navy"], 255), (["red"], 255), (["white", "black"], 128)],
)
def test_the_ground_is_one_on_which_all_the_text_shows(inks, ground):
    picture = Image.new("RGBA", PAGE.size, inks[0])
    picture.paste(inks[-1], (0, 0, PAGE.width, 80))
    picture.putalpha(Image.fromarray(255 - GREY))
    assert read(saved(picture)).pixels[0, 0].tolist() == [ground] * 3


def test_a_light_fringe_and_round_corners_leave_the_ground_white():
    assert_is_page(read(saved(PAGE, transparency=(255, 255, 255))).pixels)
    card, outline = PAGE.copy(), Image.new("L", PAGE.size)
    ImageDraw.Draw(outline).rounded_rectangle((0, 0, *PAGE.size), 20, 255)
    card.putalpha(outline)
    assert_is_page(read(saved(card)).pixels)


def test_a_white_caption_shows_however_little_is_transparent():
    picture = Image.new("RGBA", (300, 600))
    picture.paste("navy", (0, 0, 300, 555))
    ImageDraw.Draw(picture).text((20, 566), "Quay 7", "white", font_size=24)
    assert np.ptp(read(saved(picture)).pixels[560:]) > 120


def test_a_tiff_may_be_in_lab_colours():
    neutral = Image.new("L", PAGE.size, 128)
    lab = Image.merge("LAB", (Image.fromarray(GREY), neutral, neutral))
    assert np.abs(read(saved(lab, "TIFF")).pixels - GREY[..., None].astype(int)).mean() < 2


def test_a_16_bit_pgm_keeps_its_greys():
    assert read(b"P5 2 1 65535 \x40\x40\x80\x80").pixels[0, :, 0].tolist() == [64, 128]


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_16_bit_png_may_use_fewer_bits(bits, channels):
    values = np.repeat(GREY[..., None] * ((2**bits - 1) / 255), channels, axis=2).round()
    values[..., 3:] = 65535
    assert np.abs(read(deep_png(values)).pixels - GREY[..., None].astype(int)).max() <= 1


def test_each_page_of_a_tiff_stands_alone():
    alpha = 255 - GREY
    ten_bits = (GREY.astype("<u2") * 4)[..., None]
    floats = GREY.astype("<f4") / 255
    floats[30, :3] = np.nan, np.inf, -1
    first, odd, *others = read_all(
        tiff(
            (GREY.tobytes(), {}),
            (bytes(12), {256: 1, 257: 1, 258: 32, 262: 2, 277: 3, 339: 3}),  # floating-point colour
            (np.dstack([np.zeros_like(GREY), alpha]).tobytes(), {277: 2, 338: 1}),  # associated alpha
            (ten_bits.tobytes(), {258: 16}),
            (ten_bits.repeat(3, axis=2).tobytes(), {258: 16, 262: 2, 277: 3}),
            ((alpha.astype("<u2") * 257).tobytes(), {258: 16, 262: 0}),  # Zero is white.
            (floats.tobytes(), {258: 32, 339: 3}),
        )
    )
    assert isinstance(odd, InputError) and "page 2" in str(odd)
    for page in (first, *others):
        assert_is_page(page.pixels)


@pytest.mark.parametrize(
    ("format", "options", "stored"),
    [
        ("TIFF", {"dpi": (204, 102), "compression": "group3"}, (640, 128)),
        ("PNG", {"dpi": (100, 200)}, (320, 256)),
        ("PNG", {"dpi": (204, 196)}, (640, 256)),
        ("JPEG", {"dpi": (72, 1)}, (640, 256)),
    ],
)
def test_a_fax_gets_square_pixels(format, options, stored):
    pixels = read(saved(one_bit(PAGE.resize(stored)), format, **options)).pixels
    assert pixels.shape == (256, 640, 3)
    assert np.abs(pixels[..., 0] - GREY.astype(int)).mean() < 6


@pytest.mark.parametrize("format", ["TIFF", *in_a_child("PDF")])
def test_a_page_is_chosen_by_number(format):
    document = saved(COLOURS[0], format, save_all=True, append_images=COLOURS[1:])
    assert [page.pixels[9, 9].argmax() for page in read_all(document)] == [0, 1, 2]
    with pytest.raises(InputError, match="no page 4: the file has 3"):
        read(document, 4)


def test_an_animation_has_one_page():
    with pytest.raises(InputError, match="the file has 1"):
        read(saved(COLOURS[0], "WEBP", save_all=True, append_images=COLOURS[1:]), 2)


LARGE_TEXT = zlib.compress(b"x" * 3 * MIB)
FLAWED_METADATA = (
    chunk(b"zTXtComment\0\0" + LARGE_TEXT)
    + chunk(b"iTXtXML:com.adobe.xmp\0\1\0\0\0" + LARGE_TEXT)
    + chunk(b"iCCPprofile\0\0" + LARGE_TEXT)
    + chunk(b"tEXtComment\0wrong checksum", flaw=1)
    + chunk(b"pHYs\0")
)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(JPEG[:-2], id="a JPEG without its end mark"),
        pytest.param(saved(PAGE, "JPEG", quality=90, progressive=True)[:-2], id="a progressive one"),
        pytest.param(JPEG[:-2] + bytes(50) + END_OF_JPEG + b"a film", id="a JPEG with padding"),
        pytest.param(JPEG[:2] + (b"\xff\xe5\xff\xff" + bytes(65533)) * 40 + JPEG[2:], id="a JPEG with much metadata"),
        pytest.param(saved(PAGE, "WEBP", exif=b"Exif\0\0not a directory"), id="damaged EXIF data"),
        pytest.param(PNG[:-12], id="a PNG without its end mark"),
        pytest.param(PNG[:33] + FLAWED_METADATA + PNG[33:], id="metadata before the pixels"),
        pytest.param(PNG[:-12] + FLAWED_METADATA + PNG[-12:], id="metadata after the pixels"),
        pytest.param(PNG[:33] + chunk(b"tEXtSource\0%PDF-1.4") + PNG[33:], id="a PNG that speaks of a PDF"),
    ],
)
def test_a_flaw_that_costs_no_pixel_is_overlooked(data):
    assert_is_page(read(data).pixels)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("end", [b"", END_OF_JPEG])
def test_half_a_jpeg_is_refused(options, end):
    data = saved(PAGE, "JPEG", **options)
    with pytest.raises(InputError, match="cut short"):
        read(data[: len(data) // 2] + end)


def test_half_a_jpeg_is_refused_behind_a_harmless_warning():
    padded = JPEG.replace(b"\xff\xdb", b"\0\0\0\xff\xdb", 1)
    assert_is_page(read(padded).pixels)
    with pytest.raises(InputError, match="cut short"):
        read(padded[: len(padded) // 2] + END_OF_JPEG)


@pytest.mark.parametrize("format", ["PNG", *in_a_child("PDF", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "JPEG2000", "PPM")])
def test_half_a_file_is_refused(format):
    data = saved(PAGE, format)
    with pytest.raises(InputError, match="damaged") as caught:
        read(data[: len(data) // 2])
    assert not isinstance(caught.value, TooLargeError)


def test_a_png_whose_pixels_have_a_wrong_checksum_is_refused():
    data = bytearray(PNG)
    data[-14] ^= 1
    with pytest.raises(InputError, match="damaged"):
        read(data)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n", "not a picture"),
        (b"data:image/png;base64," + base64.encodebytes(PNG), "base64"),
        (b"image=" + base64.b64encode(PNG).replace(b"/", b"%2F"), "base64"),
        (tiff((bytes(8), {256: 1, 257: 1, 258: 64, 339: 3})), "TIFF .* samples"),
    ],
    ids=["nothing", "PostScript", "base64", "a form", "a TIFF of doubles"],
)
def test_what_is_no_picture_is_named(data, cause):
    with pytest.raises(InputError, match=cause):
        read(data)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_any_damage_gives_a_picture_or_an_input_error():
    rng, outcomes = random.Random(0), set()
    for variant in sorted(VARIANTS):
        whole = VARIANTS[variant](PAGE.reduce(8))
        for _ in range(4):
            data = bytearray(whole)
            for _ in range(3):
                data[rng.randrange(min(len(data), 300))] = rng.randrange(256)
            try:
                outcomes.add(read(data, max_pixels=10**5).pixels.shape[2])
            except InputError:
                outcomes.add("refused")
    assert outcomes == {3, "refused"}


def declaring(format, side):
    """A tiny file that claims to be a huge picture."""
    data, two, four = (
        bytearray(saved(COLOURS[0], format)),
        struct.pack(">2H", side, side),
        struct.pack(">2I", side, side),
    )
    match format:
        case "PNG":
            return png((side, side), chunk(b"IDAT"))
        case "GIF":  # The frame is to be cleared afterwards, and Pillow prepares for that when it opens the file.
            size = struct.pack("<2H", side, side)
            return b"GIF89a" + size + b"\0\0\0!\xf9\4\x08\0\0\0\0,\0\0\0\0" + size + b"\0\2\2D\1\0;"
        case "TIFF":
            return tiff((b"\0", {256: side, 257: side}))
        case "PPM":
            return b"P6 %d %d 255 " % (side, side)
        case "BMP":
            return data[:18] + struct.pack("<2I", side, side) + data[26:]
        case "JPEG":
            return data.replace(struct.pack(">2H", 30, 40), two)
        case "JPEG2000":
            return data.replace(struct.pack(">2I", 30, 40), four).replace(struct.pack(">2I", 40, 30), four)
        case "AVIF":
            return data.replace(struct.pack(">2I", 40, 30), four)
        case "WEBP":
            return data[:26] + struct.pack("<2H", side, side) + data[30:]


@pytest.mark.parametrize(
    "format", ["PNG", "JPEG", "BMP", "WEBP", "GIF", *in_a_child("TIFF", "PPM", "JPEG2000", "AVIF")]
)
def test_too_many_pixels_are_refused_within_little_memory(format, monkeypatch):
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("it was decoded"))
    with pytest.raises(TooLargeError, match="--max-pixels"):
        read(declaring(format, 50_000 if format == "GIF" else 16_000), memory=48 * MIB)


def test_the_limit_holds_for_a_side_a_later_page_a_tile_and_a_stretched_fax():
    with pytest.raises(TooLargeError, match="1x40000 pixels"):
        read(png((1, 40_000), chunk(b"IDAT")))
    with pytest.raises(TooLargeError, match="640x512"):
        read(saved(PAGE, dpi=(200, 100)), max_pixels=200_000)
    huge, tiled = (b"\0", {256: 9000, 257: 9000}), (b"\0", {259: 8, 322: 16384, 323: 16384, 324: 8, 325: 1})
    _, page, tile = read_all(tiff((GREY.tobytes(), {}), huge, tiled))
    assert (type(page), type(tile)) == (TooLargeError, TooLargeError)
    assert "9000x9000" in str(page) and "a tile" in str(tile)


@pytest.mark.slow
def test_a_tiff_of_endless_pages_is_refused():
    with pytest.raises(TooLargeError, match="2000 pages"):
        read(tiff(*[(b"\0\0", {256: 1, 257: 1})] * (MAX_TIFF_PAGES + 1)))


def test_a_jpeg_of_endless_scans_is_refused():
    data = saved(PAGE, "JPEG", progressive=True)
    with pytest.raises(TooLargeError, match="100 scans"):
        read(data[:-2] + data[data.rindex(b"\xff\xda") : -2] * 100 + END_OF_JPEG)


@pytest.mark.slow
def test_countless_pieces_of_metadata_are_left_to_a_child(monkeypatch):
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("the server decoded it"))
    assert_is_page(read(PNG[:33] + chunk(b"prIv") * 10_000 + PNG[33:]).pixels)

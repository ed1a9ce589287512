import io
import random
import struct
import zlib
from contextlib import nullcontext

import numpy as np
import pytest
from PIL import Image, ImageFile

from oarlock.errors import InputError, TooLargeError
from oarlock_service.pictures.files.decode import MAX_TIFF_PAGES, decoded
from tests.pictures.pages import VARIANTS, draw_page, saved

PAGE, _ = draw_page()
COLOURS = [Image.new("RGB", (40, 30), colour) for colour in ("red", "lime", "blue")]


def decode(data, page=1, max_pixels=10**7):
    with decoded(data, page, max_pixels, nullcontext) as picture:
        return picture


def empty_png(width, height):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT") + chunk(b"IEND")


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_form_gives_the_upright_page_on_white(variant):
    picture = decode(VARIANTS[variant](PAGE))
    assert picture.pixels.dtype == np.uint8
    assert picture.pages == (1 if variant == "pdf" else None)
    assert np.abs(np.subtract(picture.pixels.shape, (PAGE.height, PAGE.width, 3))).max() <= (variant == "pdf")
    assert np.abs(picture.pixels[: PAGE.height, : PAGE.width] - np.asarray(PAGE, int)).mean() < 3


@pytest.mark.parametrize(("mode", "format"), [("RGB", "PNG"), ("CMYK", "JPEG"), ("RGB", "BMP"), ("RGB", "PDF")])
def test_channels_come_as_red_green_blue(mode, format):
    pixels = decode(saved(Image.new("RGB", (41, 30), (200, 120, 40)).convert(mode), format)).pixels
    np.testing.assert_allclose(pixels[20, 20], (200, 120, 40), atol=3)


def test_half_transparent_and_keyed_pixels_lie_on_white():
    assert decode(saved(Image.new("RGBA", (1, 1), (255, 0, 0, 128)))).pixels.tolist() == [[[255, 127, 127]]]
    assert decode(saved(Image.new("RGB", (1, 1), (1, 2, 3)), transparency=(1, 2, 3))).pixels.min() == 255
    deep = Image.fromarray(np.array([[700, 0x8000]], np.uint16))
    assert decode(saved(deep, transparency=700)).pixels[0, :, 0].tolist() == [255, 128]


@pytest.mark.parametrize("format", ["TIFF", "PDF"])
def test_a_page_is_chosen_by_number(format):
    document = saved(COLOURS[0], format, save_all=True, append_images=COLOURS[1:])
    for page in (1, 3):
        picture = decode(document, page)
        assert (picture.pages, picture.pixels[9, 9].argmax()) == (3, page - 1)
    with pytest.raises(InputError, match="no page 4: the file has 3"):
        decode(document, 4)


def test_an_animation_has_one_page():
    with pytest.raises(InputError, match="the file has 1"):
        decode(saved(COLOURS[0], "WEBP", save_all=True, append_images=COLOURS[1:]), 2)


def test_damaged_exif_data_does_not_lose_the_picture():
    assert decode(saved(PAGE, "WEBP", exif=b"Exif\0\0not a directory")).pixels.shape[:2] == PAGE.size[::-1]


@pytest.mark.parametrize("variant", ["png", "jpeg-exif-1", "jpeg-progressive", "webp", "bmp", "gif", "tiff", "pdf"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_half_a_file_is_refused(variant):
    data = VARIANTS[variant](PAGE)
    with pytest.raises(InputError, match="damaged") as caught:
        decode(data[: len(data) // 2])
    assert not isinstance(caught.value, TooLargeError)


def test_a_png_with_a_wrong_checksum_is_refused():
    data = bytearray(saved(PAGE))
    data[-14] ^= 1
    with pytest.raises(InputError, match="damaged"):
        decode(data)


@pytest.mark.parametrize("data", [b"", b"https://example.com/a.png", b"%!PS-Adobe-3.0 EPSF-3.0\n", b"<svg/>"])
def test_what_is_no_picture_is_refused(data):
    with pytest.raises(InputError, match=r"empty|not a picture"):
        decode(data)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_any_damage_gives_a_picture_or_an_input_error():
    rng, outcomes = random.Random(0), set()
    for variant in sorted(VARIANTS.keys() - {"pdf"}):
        whole = VARIANTS[variant](PAGE.reduce(8))
        for _ in range(20):
            data = bytearray(whole)
            for _ in range(3):
                data[rng.randrange(min(len(data), 300))] = rng.randrange(256)
            try:
                outcomes.add(decode(data, max_pixels=10**5).pixels.shape[2])
            except InputError:
                outcomes.add("refused")
    assert outcomes == {3, "refused"}


@pytest.mark.parametrize("size", [(4000, 2501), (100_000, 100_000), (1, 40_000)])
def test_too_many_pixels_are_refused_before_decoding(size, monkeypatch):
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("it was decoded"))
    with pytest.raises(TooLargeError, match=f"{size[0]}x{size[1]} pixels"):
        decode(empty_png(*size))


def test_the_limit_holds_for_a_later_page_and_inside_a_pdf():
    with pytest.raises(TooLargeError, match="640x256"):
        decode(saved(COLOURS[0], "TIFF", save_all=True, append_images=[PAGE.copy()]), 2, max_pixels=10_000)
    with pytest.raises(TooLargeError, match="page 1 has 14400x10800"):
        decode(saved(COLOURS[0], "PDF", resolution=0.2))
    with pytest.raises(TooLargeError, match="a picture on page 1 has 640x256"):
        decode(saved(PAGE, "PDF", resolution=2000), max_pixels=10_000)


def test_a_large_pdf_page_is_drawn_coarser():
    assert max(decode(saved(PAGE, "PDF", resolution=18)).pixels.shape) == 4000


def test_a_tiff_of_endless_pages_is_refused():
    file = io.BytesIO(b"II*\0" + struct.pack("<I", 8))
    file.seek(8)
    tags = b"".join(struct.pack("<2H2I", tag, 3, 1, 1) for tag in (256, 257, 262, 273, 279))
    for _ in range(MAX_TIFF_PAGES + 1):
        file.write(struct.pack("<H", 5) + tags + struct.pack("<I", file.tell() + len(tags) + 6))
    with pytest.raises(TooLargeError, match="2000 pages"):
        decode(file.getvalue())


def test_a_deep_tiff_whose_zero_is_white():
    file = io.BytesIO()
    Image.fromarray(np.array([[0, 65535]], np.uint16)).save(file, "TIFF", tiffinfo={262: 0})
    assert decode(file.getvalue()).pixels[0, :, 0].tolist() == [255, 0]

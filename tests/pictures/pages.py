"""A drawn page of text, and the same page in every form that people save pictures in."""

import io

import numpy as np
from PIL import ExifTags, Image, ImageDraw, ImageFont

LINES = ("The quick brown fox jumps", "Invoice 2048 is due in March", "Oarlock reads every line")
SIZE = (640, 256)


def draw_page(lines=LINES, size=SIZE, font_size=36):
    """The page, and the box around each line's ink."""
    page = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(font_size)
    corners = [(30 + 24 * number, 24 + 2 * font_size * number) for number in range(len(lines))]
    for corner, line in zip(corners, lines, strict=True):
        draw.text(corner, line, "black", font)
    return page, [draw.textbbox(corner, line, font) for corner, line in zip(corners, lines, strict=True)]


def saved(picture, format="PNG", **options):
    file = io.BytesIO()
    picture.copy().save(file, format, **options)
    return file.getvalue()


def stored_turned(picture, orientation, format, **options):
    """As a camera stores it. The tag's value says which side of the scene the first row and column show."""
    pixels = np.asarray(picture)
    pixels = pixels[:: -1 if orientation in (3, 4) else 1, :: -1 if orientation in (2, 3) else 1]
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)[:: -1 if orientation in (6, 7) else 1, :: -1 if orientation in (7, 8) else 1]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return saved(Image.fromarray(pixels), format, exif=exif, **options)


def ink_on_nothing(picture, mode):
    """All black, so that only the alpha channel holds the text."""
    clear = Image.new(mode, picture.size)
    clear.putalpha(picture.convert("L").point(lambda value: 255 - value))
    return clear


def black_palette(picture):
    indexed = Image.fromarray((np.asarray(picture.convert("L")) > 127).astype(np.uint8))
    indexed.putpalette([0] * 6)
    return indexed


def sixteen_bit(picture):
    return Image.fromarray(np.asarray(picture.convert("L"), np.uint16).clip(2) * 257)


def one_bit(picture):
    return picture.convert("1", dither=Image.Dither.NONE)


VARIANTS = {
    "png": saved,
    "png-grey": lambda page: saved(page.convert("L")),
    "png-palette": lambda page: saved(page.quantize(64)),
    "png-16-bit": lambda page: saved(sixteen_bit(page)),
    "png-1-bit": lambda page: saved(one_bit(page)),
    "png-rgba": lambda page: saved(ink_on_nothing(page, "RGBA")),
    "png-grey-alpha": lambda page: saved(ink_on_nothing(page, "LA")),
    "png-palette-transparent": lambda page: saved(black_palette(page), transparency=1),
    "png-turned": lambda page: stored_turned(page, 6, "PNG"),
    "jpeg-progressive": lambda page: saved(page, "JPEG", quality=90, progressive=True),
    "jpeg-grey": lambda page: saved(page.convert("L"), "JPEG", quality=90),
    "jpeg-cmyk": lambda page: saved(page.convert("CMYK"), "JPEG", quality=90),
    "jpeg-with-preview": lambda page: saved(page, "MPO", quality=90, save_all=True, append_images=[page.reduce(4)]),
    **{f"jpeg-exif-{n}": lambda page, n=n: stored_turned(page, n, "JPEG", quality=90) for n in range(1, 9)},
    "webp": lambda page: saved(page, "WEBP", quality=90),
    "webp-alpha": lambda page: saved(ink_on_nothing(page, "RGBA"), "WEBP", lossless=True),
    "webp-turned": lambda page: stored_turned(page, 8, "WEBP", lossless=True),
    "bmp": lambda page: saved(page, "BMP"),
    "gif": lambda page: saved(page, "GIF"),
    "tiff": lambda page: saved(page, "TIFF", compression="tiff_lzw"),
    "tiff-16-bit": lambda page: saved(sixteen_bit(page), "TIFF"),
    "tiff-float": lambda page: saved(Image.fromarray(np.asarray(page.convert("F")) / 255), "TIFF"),
    "tiff-cmyk": lambda page: saved(page.convert("CMYK"), "TIFF"),
    "tiff-fax-3": lambda page: saved(one_bit(page), "TIFF", compression="group3"),
    "tiff-fax-4": lambda page: saved(one_bit(page), "TIFF", compression="group4", tiffinfo={262: 0}),
    "tiff-turned": lambda page: stored_turned(page, 6, "TIFF"),
    "tiff-turned-compressed": lambda page: stored_turned(page, 8, "TIFF", compression="tiff_lzw"),
    "pdf": lambda page: saved(page, "PDF", resolution=200, quality=90),
}


def coloured_lines():
    """What the toy pipeline reads as its first character and then, a line below, as its second twice."""
    picture = Image.new("RGB", (320, 160), "white")
    for colour, box in [
        ((160, 0, 0), (20, 30, 200, 50)),
        ((0, 0, 160), (20, 100, 280, 120)),
        ("black", (120, 100, 180, 120)),
    ]:
        picture.paste(colour, box)
    return picture

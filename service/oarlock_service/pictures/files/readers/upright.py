"""From a picture as Pillow opens it to the picture as people see it: upright, opaque, 8-bit RGB, with square pixels."""

import math
import struct
from collections.abc import Callable, Iterator

from PIL import ExifTags, Image, ImageChops, ImageFile, ImageFilter, ImageMath

from .limits import Size, check_size

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_WHITE_IS_ZERO = 0
_SENSOR_BITS = (8, 10, 12, 14, 16)
# Pillow keeps the high byte of deep colour. With the other byte order it keeps the low one.
_OTHER_BYTE_ORDER = {"16B": "16L", "16L": "16B", "16N": "16B"}
_WHITE, _BLACK, _GREY = 255, 0, 128
_STRIP_PIXELS = 1 << 17
_MAX_EXIF_BYTES = 1 << 20  # Cameras write 64 KiB at most. Its values unpack to many times their size.


def resolution(image: Image.Image) -> tuple[float, float] | None:
    """Dots per inch across and down the stored picture. Many programs write 1, or 0, for "unknown"."""
    try:
        across, down = map(float, image.info.get("dpi") or image.info.get("resolution") or image.info["aspect"])
    except (KeyError, TypeError, ValueError):
        return None
    return (across, down) if 50 <= across <= 10_000 and 50 <= down <= 10_000 else None


class Geometry:
    """The size of a picture that has been opened, which is checked here, before anything is decoded."""

    def __init__(self, image: Image.Image, max_pixels: int) -> None:
        across, down = resolution(image) or (0, 0)
        if image.format == "TIFF" and _orientation(image) >= 5:  # Pillow turns a TIFF itself, but not its resolution.
            across, down = down, across
        self.dpi = max(across, down) or None
        self.size: Size = image.size
        if 1.4 * min(across, down) < max(across, down) <= 4.3 * min(across, down):  # a fax, or a scanner's draft
            width, height = self.size
            self.size = round(width * max(1, down / across)), round(height * max(1, across / down))
        check_size(self.size, max_pixels)
        self.pixels = math.prod(self.size)


def upright_rgb(image: ImageFile.ImageFile, size: Size, reopen: Callable[[], ImageFile.ImageFile]) -> Image.Image:
    """Decodes the picture. Holds at most three copies of it, at four bytes a pixel."""
    deep_colour = image.mode in ("RGB", "RGBA") and any(
        _raw_mode(tile)[-3:] in _OTHER_BYTE_ORDER for tile in image.tile
    )
    is_inverted = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
    image.load()
    result: Image.Image = image
    if deep_colour:
        result = _eight_bit_colour(image, reopen)
    elif image.mode.startswith(("I", "F")):
        result = _eight_bit_grey(image, is_inverted)
    turn = _TURNS.get(_orientation(image))
    if result is not image:
        image.close()
    result = _opaque_rgb(result)
    if result.size != size:
        result = result.resize(size, Image.Resampling.BICUBIC)
    return result if turn is None else result.transpose(turn)


def strips(image: Image.Image) -> Iterator[bytes]:
    """The pixels in pieces. `tobytes` on the whole would hold two more copies."""
    rows = max(1, _STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        yield image.crop((0, top, image.width, min(top + rows, image.height))).tobytes()


def is_as_stored(image: Image.Image, size: Size) -> bool:
    return size == image.size and _orientation(image) not in _TURNS


def _orientation(image: Image.Image) -> int:
    if len(image.info.get("exif") or b"") > _MAX_EXIF_BYTES:
        return 1
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, TypeError, struct.error):
        return 1  # Viewers show a picture with damaged EXIF data as it is stored.
    return orientation if isinstance(orientation, int) else 1


def _raw_mode(tile: ImageFile._Tile) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _bits_used(brightest: int) -> int:
    """Cameras and scanners store 10, 12 or 14 bits in 16, and most files do not say so."""
    return next(bits for bits in _SENSOR_BITS if brightest < 1 << bits)


def _eight_bit_grey(image: Image.Image, is_inverted: bool) -> Image.Image:
    """Pillow's own conversion would clip deep grey at 255 instead of scaling it."""
    values = image.convert("I") if image.mode.startswith("I;16") else image
    if image.mode == "F":
        values.paste(0, mask=_where(values, lambda value: (abs(value) < 3e38) == 0))  # infinite, or not a number
    brightest = max(_brightest(values), 0) or 1
    # 32-bit samples have no agreed white, so the brightest is taken for it.
    white = brightest if values is image and image.format != "PPM" else (1 << _bits_used(int(brightest))) - 1
    grey = values.point(lambda value: value * (255 / white) + 0.5).convert("L")
    if is_inverted:  # Pillow does this itself only up to 8 bits.
        grey = grey.point(lambda value: 255 - value)
    if isinstance(key := grey.info.pop("transparency", None), int):
        grey.putalpha(_where(values, lambda value: value != key))
    return grey


def _where(values: Image.Image, condition: Callable[[ImageMath._Operand], ImageMath._Operand]) -> Image.Image:
    """A mask, made a strip at a time because every step of ImageMath is a picture."""
    mask, rows = Image.new("L", values.size), max(1, _STRIP_PIXELS // values.width)
    for top in range(0, values.height, rows):
        strip = values.crop((0, top, values.width, top + rows))
        mask.paste(
            ImageMath.lambda_eval(lambda names: condition(names["strip"]) * 255, strip=strip).convert("L"), (0, top)
        )
    return mask


def _brightest(band: Image.Image) -> float:
    brightest = band.getextrema()[1]
    assert not isinstance(brightest, tuple)
    return brightest


def _eight_bit_colour(high: Image.Image, reopen: Callable[[], ImageFile.ImageFile]) -> Image.Image:
    shift = 16 - _bits_used(int(max(_brightest(high.getchannel(name)) for name in "RGB")) << 8)
    if not shift:
        return high
    low = reopen()
    for index, tile in enumerate(low.tile):
        mode = _raw_mode(tile)[:-3] + _OTHER_BYTE_ORDER[_raw_mode(tile)[-3:]]
        if mode.startswith("LA"):  # Pillow has no other order for grey with alpha.
            return high.point([min(value << shift, 255) for value in range(256)] * 3 + list(range(256)))
        low.tile[index] = tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
    bands = []
    for name in high.getbands():
        upper = high.getchannel(name).point(lambda value: min(value << shift, 255))
        bands.append(ImageChops.add(upper, low.getchannel(name).point(lambda value: value >> (8 - shift))))
    low.close()
    return Image.merge(high.mode, bands)


def _opaque_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "La":
        image = image.convert("LA")
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    image = image if image.mode == "RGBA" else image.convert("RGBA")
    ground = Image.new("RGB", image.size, (_ground(image),) * 3)
    ground.paste(image, mask=image)
    return ground


def _ground(image: Image.Image) -> int:
    """White, unless outlines would vanish on it: then black or grey, whichever loses fewer."""
    if not (clear := sum(image.getchannel("A").histogram()[:128])):
        return _WHITE
    # A block that is partly covered lies on an outline. Its mean colour is the stroke's, whatever its fringe's is.
    brightness, cover = image.reduce(8).convert("LA").split()
    on_outline = cover.point(lambda alpha: 255 * (16 <= alpha < 240))
    if clear < image.width * image.height / 10:  # Only what stands free counts, not a card's corners or its shadow.
        on_outline.paste(0, mask=cover.point(lambda alpha: 255 * (alpha >= 240)).filter(ImageFilter.MaxFilter(5)))
    outlines = brightness.histogram(on_outline)

    def lost_on(ground: int) -> float:
        lost = sum(outlines[max(0, ground - 64) : ground + 64])
        return lost if lost > sum(outlines) / 100 else 0

    return min((_WHITE, _BLACK, _GREY), key=lost_on)

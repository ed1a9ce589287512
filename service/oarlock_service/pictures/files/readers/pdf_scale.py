"""The resolution at which a PDF's page is drawn. A scale is in pixels a point."""

import math

from .limits import MAX_SIDE
from .pdf_content import Content

_USUAL = 200 / 72
_MAX_USUAL_SHORT_SIDE = 3400  # A2 at the usual scale. What is larger is mostly printed larger.
_MAX_FOR_SMALL_PRINT = 400 / 72
_MAX_FOR_SCANS = 300 / 72
_MAX_SCAN_LONG_SIDE = 3508  # A4 at that scale, for a scan on a page of the wrong size
_GOOD_TYPE_PIXELS, _LEGIBLE_TYPE_PIXELS = 16, 10
_FEW_CHARACTERS = 4  # Fewer are a footnote's mark, or an exponent.


def choose_scale(content: Content, max_pixels: int) -> float:
    """If the page is legible only above the limits on size, the scale is above them too."""
    width, height = content.size
    usual = max(1, min(_USUAL, _MAX_USUAL_SHORT_SIDE / min(width, height)))
    scan = min(_scale_of_scan(content), max(_MAX_FOR_SCANS, _MAX_SCAN_LONG_SIDE / max(width, height)))
    small_type = _smallest_type(content)
    wanted = max(usual, scan, min(_GOOD_TYPE_PIXELS / small_type, _MAX_FOR_SMALL_PRINT))
    fitting = 0.99 * min(math.sqrt(max_pixels / (width * height)), MAX_SIDE / max(width, height))
    return min(wanted, max(fitting, 1, _LEGIBLE_TYPE_PIXELS / small_type))


def _smallest_type(content: Content) -> float:
    """In points. Type that no scale of ours makes legible is a decoration, or is meant to be overlooked."""
    heights = sorted(
        each.run.height
        for each in content.characters
        if each.run.is_painted and each.run.height * _MAX_FOR_SMALL_PRINT >= _LEGIBLE_TYPE_PIXELS
    )
    return heights[_FEW_CHARACTERS] if len(heights) > _FEW_CHARACTERS else math.inf


def _scale_of_scan(content: Content) -> float:
    """The finest scale at which pictures cover a quarter of the page. A scan may come in strips or layers."""
    covered = 0.0
    scales = [(math.sqrt(math.prod(each.size) / each.area), each.area) for each in content.pictures if each.area]
    for scale, area in sorted(scales, reverse=True):
        covered += area
        if covered >= math.prod(content.size) / 4:
            return scale
    return 0

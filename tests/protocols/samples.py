"""Pictures whose answers are known."""

import base64
import io

from PIL import Image, ImageDraw

from tests.support.server import ROOT

SHAPES = (ROOT / "models/sample.png").read_bytes()
"""A circle, a square and a triangle."""


def saved(picture, format="PNG", **options):
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def encoded(file):
    return base64.b64encode(file if isinstance(file, bytes) else saved(file)).decode()


def opened(text):
    return Image.open(io.BytesIO(base64.b64decode(text, validate=True)))


def two_lines():
    """The toy pipeline reads red as R and blue as a space: "R R" at y 40 to 70, and "R" at y 120 to 150."""
    page = Image.new("RGB", (400, 200), "white")
    pen = ImageDraw.Draw(page)
    for box, colour in [((40, 40, 139, 69), "red"), ((140, 40, 199, 69), "blue"), ((200, 40, 299, 69), "red")]:
        pen.rectangle(box, colour)
    pen.rectangle((40, 120, 199, 149), "red")
    return page


def labels(results, key="label"):
    return sorted(result[key] for result in results)

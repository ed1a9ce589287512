"""Pictures through the service's own tasks and OCR pipeline, with no server and no FastAPI."""

import asyncio
import io
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from oarlock_service.core.request import Request
from oarlock_service.local import Neighbours, local_core, only_source
from oarlock_service.protocols import picture
from oarlock_service.settings import Settings

Reader = Callable[..., list[dict[str, Any]]]
"""It takes a picture's file and the route's options, and gives the results."""

_SETTINGS = {
    "ppocrv4-det": "task: text-detection",
    "ppocrv4-rec": "task: text-recognition\ndictionary: ppocr_keys_v1.txt",
}
_WORDS = "amount before customer date delivery from number order payment price received service total under with"


def draw_page(lines: int, size: tuple[int, int] = (1240, 1754)) -> bytes:
    """A PNG of two columns of short lines. The default is A4 at 150 dpi."""
    page, rng, font = Image.new("RGB", size, "white"), np.random.default_rng(0), ImageFont.load_default(20)
    for line in range(lines):
        words = "  ".join(rng.choice(_WORDS.split(), rng.integers(2, 6)))
        ImageDraw.Draw(page).text((40 + line // 50 * 620, 30 + line % 50 * 34), words.capitalize(), "black", font)
    page.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@contextmanager
def reading(folder: Path, settings: Settings) -> Iterator[Reader]:
    with closing(Neighbours(only_source(str(folder)), settings)) as models, asyncio.Runner() as runner:
        core = local_core(models)

        async def answer(file: bytes, **options: object) -> list[dict[str, Any]]:
            with Request(core) as request:
                return (await picture.answer(request, models.main, file, options))["results"]

        yield lambda file, **options: runner.run(answer(file, **options))


@contextmanager
def ocr_pipeline(data: Path, version: str) -> Iterator[Path]:
    """The folder of a pipeline of the corpus's PP-OCR models, such as those of "v5"."""
    with tempfile.TemporaryDirectory() as scratch:
        names = {"detector": f"ppocr{version}-det", "recognizer": f"ppocr{version}-rec"}
        for name in names.values():
            (folder := Path(scratch, name)).mkdir()
            (folder / "oarlock.yaml").write_text(_SETTINGS.get(name, ""))
            for file in (data / "corpus/models" / name).iterdir():
                (folder / file.name).symlink_to(file.resolve())
        (folder := Path(scratch, "ocr")).mkdir()
        (folder / "oarlock.yaml").write_text(
            "\n".join(f"{key}: {each}" for key, each in {"task": "ocr", **names}.items())
        )
        yield folder

"""/semantic-segmentation."""

import math
from typing import Annotated, Literal

import numpy as np
from PIL import Image
from pydantic import Field

from oarlock import InputError
from oarlock_service.core.jobs import Tensors
from oarlock_service.core.request import Request
from oarlock_service.core.servable import Servable
from oarlock_service.pictures.findings import Array
from oarlock_service.pictures.preparing import Placement
from oarlock_service.pictures.reading import PictureModel
from oarlock_service.pictures.tasks.segmentation import Segmentation
from oarlock_service.protocols.paddlex.drawing import Size, jpeg
from oarlock_service.protocols.paddlex.pages import only_page
from oarlock_service.protocols.paddlex.route import Fields, Json, Route

Side = Annotated[int, Field(ge=1, le=4096)]

_STRIDE = 32


class SegmentationFields(Fields):
    target_size: Side | Literal[-1] | tuple[Side, Side] | None = Field(
        default=None, description="What the picture is fitted into for the model; -1 keeps its size."
    )


async def segment(request: Request, servable: Servable, fields: SegmentationFields, data: bytes) -> Json:
    """The class of every pixel."""
    assert isinstance(servable, PictureModel) and isinstance(servable.task, Segmentation)
    task = servable.task

    def label_map(outputs: Tensors, placement: Placement) -> Array:
        _, classes = task.classes(outputs, placement)
        classes = classes.astype(np.uint8 if 0 <= classes.min() <= classes.max() < 256 else np.int32)
        request.keep_output(classes.nbytes)
        return classes

    async with only_page(request, data) as pixels:
        size = pixels.shape[1], pixels.shape[0]
        if fields.target_size is not None:
            width, height = size if fields.target_size == -1 else _fitted(size, fields.target_size)
            task = task.with_keys({"width": width, "height": height}, InputError)
        classes = await task.run(request, pixels, label_map)
        drawn = {"image": await jpeg(request, size, lambda: _coloured(classes))} if fields.draws else {}
    return {"labelMap": classes.ravel(), "size": classes.shape, **drawn}


def _fitted(size: Size, target: int | Size) -> Size:
    """As PaddleX has it: the long side within the larger target, the short within the smaller, then up to a stride."""
    short, long = (target, target) if isinstance(target, int) else sorted(target)
    scale = min(long / max(size), short / min(size))
    width, height = (math.ceil(max(1, round(side * scale)) / _STRIDE) * _STRIDE for side in size)
    return width, height


def _coloured(classes: Array) -> Image.Image:
    """PASCAL VOC's colours without the first, black: a number's bits go in turn to red, green and blue."""
    numbers = np.arange(1, 257)[:, None] >> np.arange(3)
    palette = sum((numbers >> 3 * place & 1) << 7 - place for place in range(3))
    picture = Image.fromarray(classes.astype(np.uint8, copy=False))
    picture.putpalette(np.asarray(palette, np.uint8).tobytes())
    return picture.convert("RGB")


SEMANTIC_SEGMENTATION = Route("semantic-segmentation", "segmentation", SegmentationFields, segment)

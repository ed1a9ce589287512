"""/object-detection and /instance-segmentation."""

import base64
import math

import numpy as np

from oarlock_service.core.request import Request
from oarlock_service.core.servable import Servable
from oarlock_service.pictures.findings import Array, Finding
from oarlock_service.pictures.opencv import cv2
from oarlock_service.pictures.reading import Reader, reader_for
from oarlock_service.protocols.paddlex.drawing import findings_jpeg
from oarlock_service.protocols.paddlex.pages import only_page
from oarlock_service.protocols.paddlex.route import Fields, Json, Route, Score
from oarlock_service.protocols.paddlex.run_lengths import run_length_string

_UNLISTED = 0.5  # the threshold of a class that a map leaves out
_BYTES_PER_MASK_PIXEL = 4  # decoded, cropped, by columns, and its changes


class DetectionFields(Fields):
    threshold: Score | dict[int, Score] | None = None


async def detect(request: Request, servable: Servable, fields: DetectionFields, data: bytes) -> Json:
    """The objects in a picture."""
    read = _reader(request, servable, fields)
    async with only_page(request, data) as pixels:
        found = await read(request, pixels)
        drawn = {"image": await findings_jpeg(request, pixels, found)} if fields.draws else {}
    return {"detectedObjects": [_object(each) for each in found], **drawn}


async def segment_instances(request: Request, servable: Servable, fields: DetectionFields, data: bytes) -> Json:
    """The objects in a picture, each with its mask."""
    read = _reader(request, servable, fields)
    async with only_page(request, data) as pixels:
        found, instances = await read(request, pixels), []
        with request.hold(_BYTES_PER_MASK_PIXEL * math.prod(pixels.shape[:2])):
            for each in found:
                mask = await request.work("encode", _mask, each)
                request.keep_output(2 * len(mask["rleResult"]))
                instances.append({**_object(each), "mask": mask})
        drawn = {"image": await findings_jpeg(request, pixels, found)} if fields.draws else {}
    return {"instances": instances, **drawn}


def _reader(request: Request, servable: Servable, fields: DetectionFields) -> Reader:
    if not isinstance(by_class := fields.threshold, dict):
        return reader_for(request, servable, {} if fields.threshold is None else {"threshold": fields.threshold})
    read = reader_for(request, servable, {"threshold": min([_UNLISTED, *by_class.values()])})

    async def read_by_class(request: Request, pixels: Array) -> list[Finding]:
        found = await read(request, pixels)
        return [each for each in found if each["score"] >= by_class.get(each["class_id"], _UNLISTED)]

    return read_by_class


def _object(found: Finding) -> Json:
    box = [float(coordinate) for coordinate in found["box"]]
    return {"bbox": box, "categoryId": found["class_id"], "categoryName": found["label"], "score": found["score"]}


def _mask(found: Finding) -> Json:
    """Cropped to the rounded box."""
    mask = cv2.imdecode(np.frombuffer(base64.b64decode(found["mask"]), np.uint8), cv2.IMREAD_GRAYSCALE)
    assert mask is not None
    left, top, right, bottom = map(round, found["box"])
    crop = mask[top:bottom, left:right] > 0
    return {"rleResult": run_length_string(crop), "size": crop.shape}


def _has_masks(servable: Servable) -> bool:
    return any(len(spec.shape) == 3 and spec.dtype.kind in "iub" for spec in servable.outputs)


OBJECT_DETECTION = Route(
    "object-detection", "detection", DetectionFields, detect, prefers=lambda servable: not _has_masks(servable)
)
INSTANCE_SEGMENTATION = Route(
    "instance-segmentation", "detection", DetectionFields, segment_instances, _has_masks, " with masks"
)

"""What a task reports, in the pixels of the upright picture."""

import base64
from collections.abc import Iterable
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from oarlock import ModelError
from oarlock_service.pictures.opencv import cv2

Array = NDArray[Any]


class Finding(TypedDict, total=False):
    label: str
    class_id: int
    text: str
    score: float
    box: list[float]
    polygon: list[list[float]]
    keypoints: list[list[float]]
    order: int
    area: int
    mask: str
    html: str
    cells: list[dict[str, Any]]
    lines: list["Finding"]


def as_score(value: float) -> float:
    return round(float(value), 4)


def box_around(points: Array) -> list[float]:
    return [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()]


def outlined(polygon: Array) -> Finding:
    return {"box": box_around(polygon), "polygon": polygon.tolist()}


def masked(mask: Array) -> Finding:
    """`mask` is boolean and of the picture's size. It travels as a black and white PNG in base64."""
    mask = np.ascontiguousarray(mask).view(np.uint8)
    x, y, width, height = cv2.boundingRect(mask)
    _, png = cv2.imencode(".png", mask, [cv2.IMWRITE_PNG_BILEVEL, 1])
    return {
        "box": [x, y, x + width, y + height],
        "area": cv2.countNonZero(mask),
        "mask": base64.b64encode(png.data).decode(),
    }


def unexpected(outputs: Iterable[Array], expected: str) -> ModelError:
    shapes = ", ".join(str(list(output.shape)) for output in outputs)
    return ModelError(f"the task needs {expected}, but the model's outputs have the shapes {shapes}")

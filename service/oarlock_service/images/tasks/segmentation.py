"""Semantic segmentation: a mask and an area for each class that is present."""

import math

import cv2
import numpy as np

from oarlock_service.images.network import Array, Network, Placement
from oarlock_service.images.tasks.results import Result, masked, unexpected

_BYTES_PER_PIXEL = 14  # the classes, two planes of scores and two masks


def segment(network: Network, pixels: Array, threshold: float) -> list[Result]:
    outputs, placement = network(pixels)
    if outputs[0].ndim not in (3, 4):
        raise unexpected(outputs, "a map of classes or of scores")
    planes = _without_padding(outputs[0].reshape(-1, *outputs[0].shape[-2:]), placement.onto(outputs[0]))
    with network.reserve(_BYTES_PER_PIXEL * math.prod(placement.picture)):
        if planes.dtype.kind != "f":
            present = np.unique(planes[0][planes[0] >= 0]).tolist()
            classes = cv2.resize(planes[0].astype(np.int32), placement.picture, interpolation=cv2.INTER_NEAREST)
        elif len(planes) == 1:
            present, classes = [0, 1], _enlarged(planes[0], placement) > 0.5
        else:
            present = np.unique(planes.argmax(axis=0)).tolist()
            classes = _best_class(planes, present, placement)
        results: list[Result] = [
            {"label": network.recipe.label(class_id), "class_id": class_id, **masked(classes == class_id)}
            for class_id in present
        ]
    return [result for result in results if result["area"]]


def _without_padding(planes: Array, placement: Placement) -> Array:
    (left, top), (width, height) = map(round, placement.offset), placement.extent
    return planes[:, top : top + height, left : left + width]


def _enlarged(plane: Array, placement: Placement) -> Array:
    return cv2.resize(plane.astype(np.float32, copy=False), placement.picture)


def _best_class(planes: Array, present: list[int], placement: Placement) -> Array:
    """Enlarging scores instead of classes gives smooth edges. One plane at a time keeps the memory small."""
    best = _enlarged(planes[present[0]], placement)
    classes = np.full(best.shape, present[0], np.int32)
    for class_id in present[1:]:
        scores = _enlarged(planes[class_id], placement)
        np.putmask(classes, scores > best, class_id)
        np.maximum(best, scores, out=best)
    return classes

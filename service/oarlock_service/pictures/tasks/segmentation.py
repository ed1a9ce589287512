"""Semantic segmentation: a mask and an area for each class that is present."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from oarlock.model import Section, edits
from oarlock_service.core.jobs import Tensors
from oarlock_service.keys import Side
from oarlock_service.pictures.findings import Array, Finding, masked, unexpected
from oarlock_service.pictures.opencv import cv2
from oarlock_service.pictures.preparing import Placement
from oarlock_service.pictures.recipe import Mean, Std, shrunk, without_slivers
from oarlock_service.pictures.sidecars import follow_paddleseg
from oarlock_service.pictures.steps import Geometry
from oarlock_service.pictures.tasks.task import Labels, Task, label_of

_BYTES_PER_PIXEL = 14  # the classes, two planes of scores and two masks
_BYTES_PER_MAP_PIXEL = 17  # a mask, and the copies of up to 8 bytes that finding the classes makes


@dataclass(frozen=True, kw_only=True)
class Segmentation(Task):
    name = "segmentation"
    last_steps = (edits.choose_classes,)

    mean: Mean = (0.5,)
    std: Std = (0.5,)
    max_side: Side = 0
    labels: Labels = ()

    @staticmethod
    def is_named_by(sidecar: Section) -> bool:
        return "Deploy" in sidecar

    def following(self, sidecar: Section, file_name: str) -> Self:
        return follow_paddleseg(self, sidecar, keeps_ratio="Global" in sidecar)

    def geometry(self) -> Geometry:
        return without_slivers(shrunk(self.steps, self.max_side), self.final_steps)

    def settings_as_inputs(self, placement: Placement) -> Tensors:
        is_resized = placement.extent != placement.picture
        return {"size": np.array((0, 0) if is_resized else placement.canvas[::-1], np.int64)}

    def bytes_to_interpret(self, outputs: Tensors, placement: Placement) -> int:
        first = next(iter(outputs.values()))
        return _BYTES_PER_PIXEL * math.prod(placement.picture) + _BYTES_PER_MAP_PIXEL * math.prod(first.shape[-2:])

    def interpret(self, outputs: Tensors, placement: Placement) -> list[Finding]:
        present, classes = self.classes(outputs, placement)
        found: list[Finding] = [{**label_of(self.labels, each), **masked(classes == each)} for each in present]
        return [finding for finding in found if finding["area"]]

    def classes(self, outputs: Tensors, placement: Placement) -> tuple[list[int], Array]:
        """Those that may be present, and the class of each of the picture's pixels."""
        first = next(iter(outputs.values()))
        if first.ndim not in (3, 4):
            raise unexpected(outputs.values(), "a map of classes or of scores")
        planes = placement.onto(first).without_padding(first.reshape(-1, *first.shape[-2:]))
        if planes.dtype.kind == "f":
            return [0, 1], _enlarged(planes[0], placement) > 0.5
        present = np.unique(planes[0][planes[0] >= 0]).tolist()
        if list(outputs) == ["classes", "scores"] and outputs["scores"].size:
            scores = placement.onto(first).without_padding(outputs["scores"][0])
            return present, _best_class(scores, present, placement)
        return present, cv2.resize(planes[0].astype(np.int32), placement.picture, interpolation=cv2.INTER_NEAREST)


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

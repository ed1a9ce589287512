"""Object detection: rows of class, score and corners, with a mask for each where the model has them."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oarlock.model import Section, edits
from oarlock_service.core.jobs import Tensors
from oarlock_service.keys import Side
from oarlock_service.pictures.findings import Array, Finding, as_score, masked, outlined, unexpected
from oarlock_service.pictures.opencv import cv2
from oarlock_service.pictures.preparing import Placement
from oarlock_service.pictures.recipe import shrunk, without_slivers
from oarlock_service.pictures.sidecars import follow_paddledetection
from oarlock_service.pictures.steps import Geometry
from oarlock_service.pictures.tasks.labelled import ClassThresholds, LabelledTask
from oarlock_service.pictures.tasks.task import label_of

_ROTATED = 10  # class, score and four corners
_ORDERED = (7, 8)  # layout models add a place in the reading order after the box, and some a vote to break ties
_COLUMNS = (6, *_ORDERED, _ROTATED)


@dataclass(frozen=True, kw_only=True)
class Detection(LabelledTask):
    name = "detection"
    last_steps = (edits.keep_candidates,)

    max_side: Side = 0
    threshold: ClassThresholds = 0.5
    removes_margins: bool = False
    """The program itself takes a centred picture's margins off its boxes."""

    @staticmethod
    def is_named_by(sidecar: Section) -> bool:
        return "Preprocess" in sidecar

    def following(self, sidecar: Section, file_name: str) -> Self:
        return replace(
            follow_paddledetection(self, sidecar, paddlex=file_name == "inference.yml"),
            labels=sidecar.texts("label_list"),
            threshold=sidecar.number("draw_threshold", self.threshold, 0, 1),
            removes_margins=sidecar.text("arch") in ("CenterNet", "FairMOT"),
        )

    def geometry(self) -> Geometry:
        return without_slivers(shrunk(self.steps, self.max_side), self.final_steps)

    def settings_as_inputs(self, placement: Placement) -> Tensors:
        return {"threshold": np.array([min([self.threshold, *self.class_thresholds.values()])], np.float32)}

    def bytes_to_interpret(self, outputs: Tensors, placement: Placement) -> int:
        """One mask at a time: at the model's size, at the picture's, and as a PNG."""
        masks = (each for each in outputs.values() if each.ndim == 3)
        return max((each[:1].size + 2 * math.prod(placement.picture) for each in masks), default=0)

    def interpret(self, outputs: Tensors, placement: Placement) -> list[Finding]:
        given = list(outputs.values())
        rows = next((output for output in given if output.ndim == 2 and output.shape[1] in _COLUMNS), None)
        masks = min(
            (output for output in given if output.ndim == 3), key=lambda each: each.dtype.kind == "f", default=None
        )
        if rows is None:
            rows = _rows_without_boxes(given, masks)
        if masks is not None and len(masks) != len(rows):
            masks = None
        # A class of -1 marks a placeholder in a picture without objects.
        kept = np.flatnonzero(np.isfinite(rows).all(axis=1) & (rows[:, 0] >= 0) & self.passes(rows[:, 0], rows[:, 1]))
        kept = kept[np.argsort(-rows[kept, 1], kind="stable")]
        if ordered := rows.shape[1] in _ORDERED:
            kept = kept[np.lexsort((-rows[kept, -1], rows[kept, 6]))]
        rotated = rows.shape[1] == _ROTATED
        corners = _in_picture(rows[kept, 2 : _ROTATED if rotated else 6], self, placement)

        results: list[Finding] = []
        for index, points in zip(kept, corners, strict=True):
            result: Finding = {**label_of(self.labels, int(rows[index, 0])), "score": as_score(rows[index, 1])}
            if masks is not None:
                mask = cv2.resize(
                    (masks[index] > 0.5).view(np.uint8), placement.picture, interpolation=cv2.INTER_NEAREST
                )
                result.update(masked(mask.view(bool)))
            if rotated:
                result.update(outlined(points))
            elif len(points):
                result["box"] = points.ravel().tolist()
            x1, y1, x2, y2 = result["box"]
            if x2 > x1 and y2 > y1:
                results.append({**result, "order": len(results) + 1} if ordered else result)
        return results


def _rows_without_boxes(outputs: list[Array], masks: Array | None) -> Array:
    if masks is not None:  # SOLOv2 gives a count, classes, scores and masks.
        columns = [output for output in outputs if output.shape == masks.shape[:1]]
        classes = [column for column in columns if column.dtype.kind == "i"]
        scores = [column for column in columns if column.dtype.kind == "f"]
        if classes and scores:
            return np.column_stack([classes[-1], scores[0]])
    if outputs[0].shape in ((1,), (1, 1), (0, 1)):  # Paddle 1 says "nothing found" with a lone -1.
        return np.empty((0, 6), np.float32)
    raise unexpected(outputs, "rows of class, score and corners (export the model with its post-processing and NMS)")


def _in_picture(coordinates: Array, task: Detection, placement: Placement) -> Array:
    points = coordinates.astype(np.float64).reshape(len(coordinates), coordinates.shape[1] // 2, 2)
    if {"scale_factor", "im_size"} & {tensor.name for tensor in task.inputs}:  # The program has undone the resize.
        if not task.removes_margins:
            points -= np.divide(placement.offset, placement.scale)
    else:
        if np.abs(points).max(initial=0) < 2:  # Paddle 1's SSD gives fractions of the input.
            points *= placement.canvas
        points = placement.to_picture(points)
    return np.asarray(points.clip(0, placement.picture).round(1))

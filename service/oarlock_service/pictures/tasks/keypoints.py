"""Keypoints of the one person or object that fills a picture, from a heat map for each: PP-TinyPose and HRNet."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oarlock.model import Section
from oarlock_service.core.jobs import Tensors
from oarlock_service.keys import Threshold
from oarlock_service.pictures import steps
from oarlock_service.pictures.findings import Array, Finding, as_score, box_around, unexpected
from oarlock_service.pictures.opencv import cv2
from oarlock_service.pictures.preparing import Placement
from oarlock_service.pictures.sidecars import add_steps, follow_paddledetection, read_pair
from oarlock_service.pictures.steps import Step
from oarlock_service.pictures.tasks.task import Task

_RESIZE = "TopDownEvalAffine"


@dataclass(frozen=True, kw_only=True)
class Keypoints(Task):
    name = "keypoints"

    steps: tuple[Step, ...] = steps.letterbox(192, 256, fill=0)
    threshold: Threshold = 0

    @staticmethod
    def is_named_by(sidecar: Section) -> bool:
        return any(step.text("type") == _RESIZE for step in sidecar.sections("Preprocess"))

    def following(self, sidecar: Section, file_name: str) -> Self:
        def resize(task: Self, fields: Section) -> Self:
            return add_steps(task, *steps.letterbox(*read_pair(fields, "trainsize"), fill=0))

        return follow_paddledetection(self, sidecar, file_name == "inference.yml", **{_RESIZE: resize})

    def sized(self, width: int, height: int) -> Self | None:
        """The proportions are kept, as in training."""
        return replace(self, steps=steps.letterbox(width, height, fill=0)) if width and height else None

    def interpret(self, outputs: Tensors, placement: Placement) -> list[Finding]:
        maps = next(iter(outputs.values()))
        if maps.ndim != 4 or maps.dtype.kind != "f":
            raise unexpected(outputs.values(), "a heat map for each keypoint")
        peaks = np.array([_peak(each.astype(np.float32)) for each in maps[0]])
        points = placement.onto(maps).to_picture(peaks).clip(0, placement.picture).round(1)
        scores = maps[0].max(axis=(1, 2)).clip(0, 1)
        keypoints = [[x, y, as_score(score)] for (x, y), score in zip(points.tolist(), scores, strict=True)]
        found: Finding = {"score": as_score(scores.mean()), "box": box_around(points), "keypoints": keypoints}
        return [found] if found["score"] >= self.threshold else []


def _peak(heat: Array) -> tuple[float, float]:
    """Between pixels: a Gaussian's logarithm is a parabola, which three values fix."""
    y, x = map(int, np.unravel_index(heat.argmax(), heat.shape))
    logs = np.log(cv2.GaussianBlur(heat, (3, 3), 0).clip(1e-10))
    return x + _vertex(logs[y, max(x - 1, 0) : x + 2]), y + _vertex(logs[max(y - 1, 0) : y + 2, x])


def _vertex(values: Array) -> float:
    if len(values) < 3 or (bend := values[0] - 2 * values[1] + values[2]) >= 0:
        return 0
    return float(np.clip((values[0] - values[2]) / (2 * bend), -1, 1))

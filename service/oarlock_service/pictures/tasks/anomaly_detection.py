"""Anomaly detection, as by STFPM: a mask of where a picture differs from the flawless ones that the model has seen."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from oarlock.model import Section
from oarlock_service.core.jobs import Tensors
from oarlock_service.keys import Threshold
from oarlock_service.pictures.findings import Finding, as_score, masked, unexpected
from oarlock_service.pictures.opencv import cv2
from oarlock_service.pictures.preparing import Placement
from oarlock_service.pictures.recipe import Mean, Std, without_slivers
from oarlock_service.pictures.sidecars import follow_paddleseg
from oarlock_service.pictures.steps import Geometry
from oarlock_service.pictures.tasks.task import Task

_SPECK = (np.hypot(*np.mgrid[-4:5, -4:5]) <= 4).astype(np.uint8)  # PaddleX removes what this disk does not fit into.


@dataclass(frozen=True, kw_only=True)
class AnomalyDetection(Task):
    name = "anomaly-detection"

    mean: Mean = (0.5,)
    std: Std = (0.5,)
    threshold: Threshold = 0.01

    @staticmethod
    def is_named_by(sidecar: Section) -> bool:
        return "Deploy" in sidecar and sidecar.section("Global").text("model_name").startswith("STFPM")

    @classmethod
    def can_follow(cls, sidecar: Section) -> bool:
        return "Deploy" in sidecar

    def following(self, sidecar: Section, file_name: str) -> Self:
        return follow_paddleseg(self, sidecar, keeps_ratio=False)

    def geometry(self) -> Geometry:
        return without_slivers(self.steps, self.final_steps)

    def bytes_to_interpret(self, outputs: Tensors, placement: Placement) -> int:
        return super().bytes_to_interpret(outputs, placement) + 2 * math.prod(placement.picture)

    def interpret(self, outputs: Tensors, placement: Placement) -> list[Finding]:
        first = next(iter(outputs.values()))
        if first.ndim not in (3, 4) or first.size != math.prod(first.shape[-2:]) or first.dtype.kind != "f":
            raise unexpected(outputs.values(), "one map of scores")
        scores = placement.onto(first).without_padding(first.reshape(first.shape[-2:]))
        mask = cv2.morphologyEx((scores > self.threshold).view(np.uint8), cv2.MORPH_OPEN, _SPECK)
        flaws = masked(cv2.resize(mask, placement.picture, interpolation=cv2.INTER_NEAREST).view(bool))
        if not flaws["area"]:
            return []
        return [{"label": "anomaly", "class_id": 1, "score": as_score(min(scores[mask > 0].max(), 1)), **flaws}]

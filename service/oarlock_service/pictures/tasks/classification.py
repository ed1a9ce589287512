"""Classification: the likeliest classes."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from oarlock.model import Section
from oarlock_service.core.jobs import Tensors
from oarlock_service.keys import NUMERIC, Key, Side
from oarlock_service.pictures.findings import Array, Finding, as_score, unexpected
from oarlock_service.pictures.preparing import Placement
from oarlock_service.pictures.recipe import shrunk
from oarlock_service.pictures.sidecars import follow_paddlex, unnormalised
from oarlock_service.pictures.steps import Crop, Geometry, Step, exactly, short_side
from oarlock_service.pictures.tasks.labelled import ClassThresholds, LabelledTask
from oarlock_service.pictures.tasks.task import label_of


@dataclass(frozen=True, kw_only=True)
class Classification(LabelledTask):
    name = "classification"

    steps: tuple[Step, ...] = (*short_side(256), Crop(exactly(224, 224)))
    max_side: Side = 0
    threshold: ClassThresholds = 0
    top_k: Annotated[int, Field(ge=1, le=100_000), NUMERIC, Key("a whole number from 1 to 100000", True)] = 5

    @staticmethod
    def is_named_by(sidecar: Section) -> bool:
        return any(name in sidecar.section("PostProcess") for name in ("Topk", "MultiLabelThreshOutput"))

    def following(self, sidecar: Section, file_name: str) -> Self:
        task, post = follow_paddlex(unnormalised(self), sidecar), sidecar.section("PostProcess")
        if "Topk" in post:
            top = post.section("Topk")
            return replace(task, labels=top.texts("label_list"), top_k=top.integer("topk", self.top_k))
        many = post.section("MultiLabelThreshOutput")
        return replace(task, labels=many.texts("label_list"), top_k=0, threshold=many.number("threshold", 0.5, 0, 1))

    def geometry(self) -> Geometry:
        return shrunk(self.steps, self.max_side), self.final_steps

    def likeliest(self, outputs: Tensors, placement: Placement) -> tuple[int, float]:
        scores = _probabilities(outputs)
        return int(scores.argmax()), float(scores.max())

    def interpret(self, outputs: Tensors, placement: Placement) -> list[Finding]:
        scores = _probabilities(outputs)
        ranked = np.argsort(-scores, kind="stable")[: self.top_k or None]
        return [
            {**label_of(self.labels, class_id), "score": as_score(scores[class_id])}
            for class_id in ranked[self.passes(ranked, scores[ranked])].tolist()
        ]


def _probabilities(outputs: Tensors) -> Array:
    """A program that was exported without its softmax gives scores outside 0 to 1."""
    first = next(iter(outputs.values()))
    if first.ndim < 2 or first.size != first.shape[1]:
        raise unexpected(outputs.values(), "one score for each class")
    scores = first.ravel()
    if scores.min() >= 0 and scores.max() <= 1.001:
        return scores
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))

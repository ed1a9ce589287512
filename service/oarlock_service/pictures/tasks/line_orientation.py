"""PaddleOCR 2's angle classifier: whether a line of text stands upside down."""

from dataclasses import dataclass, replace
from typing import Self

from oarlock.model import Section
from oarlock_service.keys import TargetSide
from oarlock_service.pictures import steps
from oarlock_service.pictures.recipe import Channels, Mean, Std
from oarlock_service.pictures.sidecars import follow_paddlex, read_pair
from oarlock_service.pictures.steps import Geometry, Pad, exactly
from oarlock_service.pictures.tasks.classification import Classification
from oarlock_service.pictures.tasks.task import Labels


@dataclass(frozen=True, kw_only=True)
class LineOrientation(Classification):
    name = "line-orientation"

    width: TargetSide = 192
    height: TargetSide = 48
    channels: Channels = "bgr"
    mean: Mean = (0.5,)
    std: Std = (0.5,)
    labels: Labels = ("0", "180")

    @staticmethod
    def is_named_by(sidecar: Section) -> bool:
        return sidecar.section("PostProcess").text("name") == "ClsPostProcess"

    def following(self, sidecar: Section, file_name: str) -> Self:
        def resize(task: Self, fields: Section) -> Self:
            """The one step both resizes and normalises."""
            return task.sized(*read_pair(fields, "image_shape")[::-1])

        labels = sidecar.section("PostProcess").texts("label_list") or sidecar.section("Global").texts("label_list")
        return replace(follow_paddlex(self, sidecar, ClsResizeImg=resize), labels=labels or self.labels)

    def sized(self, width: int, height: int) -> Self:
        return replace(self, width=width or self.width, height=height or self.height)

    def geometry(self) -> Geometry:
        return [steps.text_line(self.height, self.width, self.width)], [Pad(exactly(self.width, self.height))]

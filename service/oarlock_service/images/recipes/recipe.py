"""How one model's pictures are prepared and its outputs read, with each task's defaults."""

from dataclasses import dataclass

from oarlock_service.images.recipes.steps import Crop, Step, exactly, short_side

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Recipe:
    task: str
    threshold: float = 0
    labels: tuple[str, ...] = ()  # for text recognition, the dictionary

    # The model gets `steps`, then (pixel / 255 - mean) / std in the order of `channels`, then `final_steps`.
    steps: tuple[Step, ...] = ()
    channels: str = "rgb"
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    final_steps: tuple[Step, ...] = ()
    min_side: int = 0
    max_side: int = 0

    # Classification
    top_k: int = 5

    # Detection
    removes_margins: bool = False  # the program itself takes a centred picture's margins off its boxes

    # Text detection
    pixel_threshold: float = 0.3
    unclip_ratio: float = 1.5
    max_candidates: int = 1000
    dilate: bool = False
    score_by_outline: bool = False  # instead of by the rectangle around it
    curved: bool = False  # outlines of any number of corners, instead of rectangles

    # Text recognition
    line_height: int = 48
    line_width: int = 320

    def label(self, class_id: int) -> str:
        return self.labels[class_id] if class_id < len(self.labels) else str(class_id)


DEFAULTS = {
    recipe.task: recipe
    for recipe in (
        Recipe("detection", threshold=0.5),
        Recipe("classification", steps=(*short_side(256), Crop(exactly(224, 224)))),
        Recipe("segmentation", mean=(0.5,), std=(0.5,)),
        Recipe("text-detection", threshold=0.6, channels="bgr", max_side=960),
        Recipe("text-recognition", channels="bgr", mean=(0.5,), std=(0.5,)),
    )
}

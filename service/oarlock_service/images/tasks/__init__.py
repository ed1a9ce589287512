"""One module for each task. A task runs its network on the pixels and reads the outputs."""

from collections.abc import Callable

from oarlock_service.images.network import Array, Network
from oarlock_service.images.tasks.classification import classify
from oarlock_service.images.tasks.detection import detect
from oarlock_service.images.tasks.results import Result
from oarlock_service.images.tasks.segmentation import segment
from oarlock_service.images.tasks.text_detection import detect_text
from oarlock_service.images.tasks.text_recognition import recognize

TASKS: dict[str, Callable[[Network, Array, float], list[Result]]] = {
    "detection": detect,
    "classification": classify,
    "segmentation": segment,
    "text-detection": detect_text,
    "text-recognition": recognize,
}

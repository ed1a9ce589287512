"""OpenCV, imported at its first use: it is large, and many servers never get a picture."""

from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

__all__ = ["cv2", "load_opencv"]


@cache
def load_opencv() -> ModuleType:
    import cv2

    cv2.setNumThreads(0)  # Its own pool would fight the workers and the kernels' threads for the cores.
    return cv2


class _OpenCv:
    def __getattr__(self, name: str) -> Any:
        return getattr(load_opencv(), name)


if TYPE_CHECKING:
    import cv2
else:
    cv2 = _OpenCv()

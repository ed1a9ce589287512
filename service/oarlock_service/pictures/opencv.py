"""OpenCV, imported at its first use: it is large, and many servers never get a picture."""

from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

__all__ = ["cv2", "load_opencv"]

may_use_threads = True


@cache
def load_opencv() -> ModuleType:
    import cv2

    if not may_use_threads:
        cv2.setNumThreads(0)
    return cv2


class _OpenCv:
    def __getattr__(self, name: str) -> Any:
        return getattr(load_opencv(), name)


if TYPE_CHECKING:
    import cv2
else:
    cv2 = _OpenCv()

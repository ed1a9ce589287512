"""Settings of Pillow and OpenCV that hold for a whole process. The commands make them, and a Predictor never does."""

from PIL import Image, PngImagePlugin

from oarlock_service.pictures import opencv
from oarlock_service.sizes import KIB


def configure_picture_libraries() -> None:
    Image.MAX_IMAGE_PIXELS = None  # The limit is ours, and configurable.
    PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY = 64 * KIB, 256 * KIB
    opencv.may_use_threads = False  # Its own pool would fight the workers and the kernels' threads for the cores.

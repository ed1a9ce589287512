"""For each operator that has a kernel, the function that describes its launches."""

from oarlock.backends.cuda.launchers import elementwise, pictures, products, rows, sampling
from oarlock.backends.cuda.launchers.base import LAUNCHERS, Chip
from oarlock.backends.cuda.launchers.elementwise import copy

__all__ = ["LAUNCHERS", "Chip", "copy", "elementwise", "pictures", "products", "rows", "sampling"]

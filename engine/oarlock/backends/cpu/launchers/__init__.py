"""One module for each family of ops. Importing it registers its launchers."""

from oarlock.backends.cpu.launchers import (
    attention,
    convolution,
    elementwise,
    indexing,
    integers,
    linear,
    lines,
    ordering,
    pictures,
    pixels,
    pyramids,
    recurrence,
    sampling,
    sequences,
    suppression,
)
from oarlock.backends.cpu.launchers.base import LAUNCHERS

__all__ = [
    "LAUNCHERS",
    "attention",
    "convolution",
    "elementwise",
    "indexing",
    "integers",
    "linear",
    "lines",
    "ordering",
    "pictures",
    "pixels",
    "pyramids",
    "recurrence",
    "sampling",
    "sequences",
    "suppression",
]

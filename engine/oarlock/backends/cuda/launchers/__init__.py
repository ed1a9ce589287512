"""One module for each family of ops. Importing it registers its launchers."""

from oarlock.backends.cuda.launchers import (
    attention,
    convolutions,
    elementwise,
    gates,
    pictures,
    products,
    ranking,
    rows,
    sampling,
    stem,
)
from oarlock.backends.cuda.launchers.base import LAUNCHERS, Chip
from oarlock.backends.cuda.launchers.elementwise import copy_all

__all__ = [
    "LAUNCHERS",
    "Chip",
    "attention",
    "convolutions",
    "copy_all",
    "elementwise",
    "gates",
    "pictures",
    "products",
    "ranking",
    "rows",
    "sampling",
    "stem",
]

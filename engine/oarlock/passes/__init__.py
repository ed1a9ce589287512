"""Inference-optimize: pure functions from a program to a better one. `pipeline` puts them in order."""

from collections.abc import Callable
from typing import TypeAlias

from oarlock.program.graph import Program

Pass: TypeAlias = Callable[[Program], Program]

"""Inference-optimize: pure functions from a program to a better one. `pipeline` puts them in order."""

from collections.abc import Callable
from typing import TypeAlias

from oarlock.program.graph import Op, Program

Pass: TypeAlias = Callable[[Program], Program]
HasKernel: TypeAlias = Callable[[Op], bool]
"""Whether the backend can run an op natively. A fusion is made only if it can run the result."""

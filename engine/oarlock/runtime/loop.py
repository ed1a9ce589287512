"""Keeps a loop's carried values alive in two step scopes, however many steps it takes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.program.values import Array, DType
from oarlock.runtime.memory import HOST_ALLOCATOR
from oarlock.runtime.scope import Arenas, Scope


class Loop:
    """A step works in one step scope and reads what the step before left in the other.

    Values that the step overwrites in place get a copy of their own in `outer`, the arenas that the loop stands in.
    """

    def __init__(self, scope: Scope, depth: int, outer: Arenas, carried: list[Any], overwritten: Sequence[int]) -> None:
        self._current, self._previous = scope.step_pair(depth)
        self._outer = outer
        self.carried = [_copy_to(outer, each) if index in overwritten else each for index, each in enumerate(carried)]

    def next_scope(self) -> Arenas:
        self._current, self._previous = self._previous, self._current
        self._current.reset()
        return self._current

    def carry(self, results: list[Any]) -> list[Any]:
        """Keep a step's first results for the next, and return the others."""
        count = len(self.carried)
        self.carried = _moved(results[:count], self._previous, self._current)
        return results[count:]

    def finish(self) -> list[Any]:
        return _moved(self.carried, self._current, self._outer)


def empty_in(arenas: Arenas, shape: tuple[int, ...], dtype: DType) -> Array:
    memory = arenas[HOST_ALLOCATOR].take(math.prod(shape) * dtype.itemsize).array
    assert memory is not None
    return memory.view(dtype).reshape(shape)


def _moved(tensors: list[Any], source: Arenas, target: Arenas) -> list[Any]:
    return [
        _copy_to(target, each) if isinstance(each, np.ndarray) and source.holds(each.ctypes.data) else each
        for each in tensors
    ]


def _copy_to(arenas: Arenas, tensor: Any) -> Any:
    if not isinstance(tensor, np.ndarray):
        return tensor
    copy = empty_in(arenas, tensor.shape, tensor.dtype)
    copy[...] = tensor
    return copy

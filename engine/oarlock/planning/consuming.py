"""Lets go of each of a program's weights once it has been packed, so that loading never holds the model twice."""

from collections import Counter

import numpy as np

from oarlock.program.builder import is_dynamic
from oarlock.program.graph import Block, Op
from oarlock.program.operator import Alias
from oarlock.runtime.memory import return_free_memory

_SMALLEST_BYTES = 16 << 10
_BYTES_BETWEEN_RETURNS = 8 << 20


class Consumer:
    """Empties constants in place, so no other program may share them, and this one cannot be planned again."""

    def __init__(self, body: Block) -> None:
        ops = list(body.walk())
        self._readers = Counter(value for op in ops for value in op.inputs)
        # An alias reads its input later, when it is itself read. Results and dynamic ops' inputs are read at run time.
        self._kept = {*body.results, *(value for op in ops for block in op.blocks for value in block.results)}
        self._kept.update(
            value for op in ops if is_dynamic(op) or isinstance(op.operator, Alias) for value in op.inputs
        )
        self._freed = 0

    def planned(self, op: Op) -> None:
        self._readers.subtract(op.inputs)
        for value in op.inputs:
            if value.data is None or value.data.nbytes < _SMALLEST_BYTES or self._readers[value] or value in self._kept:
                continue
            self._freed += value.data.nbytes
            object.__setattr__(value, "data", np.empty(0, value.dtype))
        if self._freed >= _BYTES_BETWEEN_RETURNS:
            self._freed = 0
            return_free_memory()

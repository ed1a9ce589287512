"""What is kept of each request: one packed row, whatever its shape."""

import struct
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock_service.loadtest.bodies import Request
from oarlock_service.loadtest.client import Reply

# Times are seconds since the warm-up ended. `shape` is a hash of all the inputs' shapes.
ROW = np.dtype([("due", "f8"), ("sent", "f8"), ("done", "f8"), ("shape", "i8"), ("size", "i8"), ("ok", "?")])
_PACK = struct.Struct("=dddqq?").pack


class Samples:
    def __init__(self) -> None:
        self._rows = bytearray()
        self.failures: Counter[str] = Counter()
        self.examples: dict[str, str] = {}  # the first message of each cause

    def __len__(self) -> int:
        return len(self._rows) // ROW.itemsize

    def add(self, request: Request, reply: Reply, due: float, sent: float, done: float) -> None:
        self._rows += _PACK(due, sent, done, hash(request.shapes), request.size, not reply.failure)
        if reply.failure:
            self.failures[reply.failure] += 1
            if reply.failure not in self.examples:
                self.examples[reply.failure] = reply.message

    def rows(self, last: int | None = None) -> NDArray[Any]:
        """In the order of sending."""
        rows = np.frombuffer(self._rows[-(last or 0) * ROW.itemsize :], ROW)
        return rows[rows["sent"].argsort(kind="stable")]

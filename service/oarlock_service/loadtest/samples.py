"""What is kept of each request: one packed row, whatever its shape."""

import struct
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock_service.loadtest.clients.base import QueryFailure, ServerAnswer
from oarlock_service.loadtest.queries import Query

# Times are seconds since the warm-up ended. `shape` is a hash of all the inputs' shapes.
ROW = np.dtype([("due", "f8"), ("sent", "f8"), ("done", "f8"), ("shape", "i8"), ("size", "i8"), ("ok", "?")])
_PACK = struct.Struct("=dddqq?").pack


class Samples:
    def __init__(self) -> None:
        self._rows = bytearray()
        self.failures: Counter[str] = Counter()
        self.examples: dict[str, QueryFailure] = {}  # the first of each cause

    def __len__(self) -> int:
        return len(self._rows) // ROW.itemsize

    def add(self, query: Query, answer: ServerAnswer, due: float, sent: float, done: float) -> None:
        self._rows += _PACK(due, sent, done, hash(query.shapes), query.size, not answer.failure)
        if failure := answer.failure:
            self.failures[failure.cause] += 1
            self.examples.setdefault(failure.cause, failure)

    def rows(self, last: int | None = None) -> NDArray[Any]:
        """In the order of sending."""
        rows = np.frombuffer(self._rows[-(last or 0) * ROW.itemsize :], ROW)
        return rows[rows["sent"].argsort(kind="stable")]

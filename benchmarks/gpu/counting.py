"""A backend that plans and runs exactly as a GPU does, but counts its launches and copies instead of making them."""

import ctypes
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np

import oarlock
from oarlock.backends import Backend
from oarlock.backends.cuda.backend import planning_backend
from oarlock.model import Call, Model, Outcome
from oarlock.runtime.memory import Allocator, Chunk, Space
from oarlock.runtime.stream import Stream

_ONE_AT_A_TIME = threading.Lock()  # Workers share the counts.


class CountingStream(Stream):
    """What comes down is zeros, except that a single byte is true: a loop's condition, which so keeps it going."""

    def __init__(self, counts: Counter[str]) -> None:
        self._counts, self._is_busy = counts, False

    def launch(self, address: int, count: int, *_: object) -> None:
        self._add("launches", count)

    def upload(self, device: int, staging: int, nbytes: int) -> None:
        self._add("up", nbytes)

    def download(self, staging: int, device: int, nbytes: int) -> None:
        ctypes.memset(staging, nbytes == 1, nbytes)
        self._add("down", nbytes)

    def copy(self, target: int, source: int, nbytes: int) -> None:
        self._add("launches", 1)

    def synchronize(self) -> None:
        self._counts["waits"] += self._is_busy
        self._is_busy = False

    def end(self) -> float:
        self.synchronize()
        return 0.0

    def _add(self, name: str, amount: int) -> None:
        self._counts[name] += amount
        self._is_busy = True


class _Staging(Allocator):
    space = Space.STAGING

    def allocate(self, size: int) -> Chunk:
        memory = np.zeros(size, np.uint8)
        return Chunk(memory.ctypes.data, size, memory)


def counting_backend(precision: str, counts: Counter[str]) -> Backend:
    """It adds to `counts` under launches, waits, up and down."""
    backend = planning_backend(precision)
    backend.allocators = {**backend.allocators, Space.STAGING: _Staging()}
    backend.new_stream = lambda: CountingStream(counts)
    return backend


class _Shadowed:
    """A model that runs each call on the counting backend, and answers with what the CPU makes of the same inputs."""

    def __init__(self, counted: Model, answering: Model) -> None:
        self._counted, self._answering = counted, answering

    def __getattr__(self, name: str) -> Any:
        return getattr(self._counted, name)

    def edited(self, *edits: Any) -> "_Shadowed":
        return _Shadowed(self._counted.edited(*edits), self._answering.edited(*edits))

    def execute(self, call: Call, *_: Any, **__: Any) -> Outcome:
        with _ONE_AT_A_TIME:
            self._counted.execute(call)
        return self._answer(call)

    def execute_all(self, calls: Sequence[Call], *_: Any, **__: Any) -> list[Outcome]:
        with _ONE_AT_A_TIME:
            self._counted.execute_all(calls)
        return list(map(self._answer, calls))

    def _answer(self, call: Call) -> Outcome:
        inputs = dict(zip((spec.name for spec in self.inputs), call.inputs, strict=True))
        taken = {spec.name: inputs[spec.name] for spec in self._answering.inputs}  # A CPU skips the score filter.
        return self._answering.execute(self._answering.prepare(taken))


@contextmanager
def shadowing(backend: Backend) -> Iterator[None]:
    """Meanwhile, `oarlock.load` gives models whose work the backend counts."""
    load = oarlock.load

    def load_both(*arguments: Any, **options: Any) -> _Shadowed:
        # A backend that computes nothing would disagree with the CPU.
        with (
            patch("oarlock.model.select_backend", return_value=backend),
            patch("oarlock.loading.require_agreement", return_value=None),
        ):
            counted = load(*arguments, **options)
        return _Shadowed(counted, load(*arguments, **options))

    with patch("oarlock.load", load_both):
        yield

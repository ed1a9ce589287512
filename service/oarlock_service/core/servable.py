"""What the repository loads, versions and unloads: a model, or a pipeline of models."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from oarlock import InputError, Model
from oarlock.model import Pass, TensorSpec
from oarlock_service.core.sources import Source
from oarlock_service.core.statistics import Statistics

Find = Callable[[str], "Servable"]
"""The newest version that has this name. Raises NotFoundError or UnavailableError."""


class Servable:
    inputs: Sequence[TensorSpec] = ()
    outputs: Sequence[TensorSpec] = ()
    max_batch_size = 0
    """The rows that waiting requests may be stacked into; 0 if they may not."""

    def __init__(self, source: Source) -> None:
        self.source, self.name, self.version = source, source.name, str(source.version)
        self.statistics = Statistics()
        self.load_seconds = 0.0
        self._pins = 0
        self._unpinned = asyncio.Event()

    def as_model(self) -> "ServedModel":
        raise InputError(f"{self.name} is a pipeline and takes no tensors of numbers; send a picture as BYTES or b64")

    def check_members(self, find: Find) -> None:
        """Raise UnavailableError if another servable that it needs is missing, or does not suit it."""

    def close(self) -> None:
        """Free its memory."""

    @contextmanager
    def pinned(self) -> Iterator[None]:
        """It stays open meanwhile. On the event loop only."""
        self._pins += 1
        self._unpinned.clear()
        try:
            yield
        finally:
            self._pins -= 1
            if not self._pins:
                self._unpinned.set()

    async def drain(self) -> None:
        while self._pins:
            await self._unpinned.wait()


class ServedModel(Servable):
    def __init__(self, source: Source, model: Model, max_batch_size: int = 1) -> None:
        super().__init__(source)
        self.model, self.inputs, self.outputs = model, model.inputs, model.outputs
        self.max_batch_size = max_batch_size if max_batch_size > 1 and model.rows_are_independent else 0

    def as_model(self) -> "ServedModel":
        return self

    def edited(self, edits: Sequence[Pass]) -> "ServedModel":
        """The model as a task runs it. It shares this one's line and statistics, and closes with it."""
        served = ServedModel(self.source, self.model.edited(*edits), self.max_batch_size)
        served.statistics = self.statistics
        return served

    def close(self) -> None:
        self.model.close()

"""What is known of one request on its way through the server."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class Trace:
    started: float = field(default_factory=time.monotonic)
    deadline: float | None = None
    abandoned: asyncio.Future[None] | None = None
    """Done once the client has left."""
    stages: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Seconds by stage. A request that runs several models adds theirs up."""
    input_bytes: int = 0
    """The size of the tensors of its first run."""

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self.stages[name] += time.monotonic() - started

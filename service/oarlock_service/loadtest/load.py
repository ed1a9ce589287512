"""The two ways to offer load."""

import asyncio
import itertools
import math
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from oarlock_service.loadtest.clients.base import Client, ServerAnswer
from oarlock_service.loadtest.queries import Query
from oarlock_service.loadtest.samples import Samples


@dataclass
class OfferedLoad:
    """One level of load. It ends after `count` requests or `duration` seconds, once all of them are answered."""

    client: Client
    queries: Iterator[Query]
    clock: Callable[[], float]
    count: int | None = None
    duration: float = math.inf
    on_answer: Callable[[Query, ServerAnswer], None] | None = None
    samples: Samples = field(default_factory=Samples)

    def __post_init__(self) -> None:
        self._remaining = itertools.islice(self.queries, self.count)
        self.start, self._start_cpu = self.clock(), time.thread_time()

    @property
    def seconds(self) -> float:
        return self.clock() - self.start

    @property
    def cpu_seconds(self) -> float:
        return time.thread_time() - self._start_cpu

    async def closed_loop(self, concurrency: int) -> None:
        """Each client sends its next request when it has its answer, so a slow server is offered less."""

        async def client() -> None:
            while query := next(self._remaining, None):
                await self._send(query)
                if self.seconds >= self.duration:
                    break

        async with asyncio.TaskGroup() as clients:
            for _ in range(concurrency):
                clients.create_task(client())

    async def open_loop(self, rate: float, rng: random.Random) -> None:
        """Poisson arrivals, whatever the server does. Latency counts from the moment at which a request was due."""
        due = self.start
        async with asyncio.TaskGroup() as in_flight:
            for query in self._remaining:
                await asyncio.sleep(max(0, due - self.clock()))
                in_flight.create_task(self._send(query, due))
                due += rng.expovariate(rate)
                if due >= self.start + self.duration:
                    await asyncio.sleep(max(0, self.duration - self.seconds))
                    break

    async def _send(self, query: Query, due: float = math.inf) -> None:
        sent = self.clock()
        answer = await self.client.send(query)
        # A timer may also fire a little early, which must not be taken off the latency.
        self.samples.add(query, answer, min(due, sent), sent, self.clock())
        if self.on_answer and not answer.failure:
            self.on_answer(query, answer)

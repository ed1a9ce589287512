"""The two ways to offer load."""

import asyncio
import itertools
import math
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from oarlock_service.loadtest.bodies import Request
from oarlock_service.loadtest.client import Client, Reply
from oarlock_service.loadtest.samples import Samples


@dataclass
class Load:
    """One level of load. It ends after `count` requests or `duration` seconds, once all of them are answered."""

    client: Client
    requests: Iterator[Request]
    clock: Callable[[], float]
    count: int | None = None
    duration: float = math.inf
    on_answer: Callable[[Request, Reply], None] | None = None
    samples: Samples = field(default_factory=Samples)

    def __post_init__(self) -> None:
        self._remaining = itertools.islice(self.requests, self.count)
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
            while self.seconds < self.duration and (request := next(self._remaining, None)):
                await self._send(request)

        async with asyncio.TaskGroup() as clients:
            for _ in range(concurrency):
                clients.create_task(client())

    async def open_loop(self, rate: float, rng: random.Random) -> None:
        """Poisson arrivals, whatever the server does. Latency counts from the moment at which a request was due."""
        due = self.start
        async with asyncio.TaskGroup() as in_flight:
            for request in self._remaining:
                await asyncio.sleep(max(0, due - self.clock()))
                in_flight.create_task(self._send(request, due))
                due += rng.expovariate(rate)
                if due >= self.start + self.duration:
                    await asyncio.sleep(max(0, self.duration - self.seconds))
                    break

    async def _send(self, request: Request, due: float = math.inf) -> None:
        sent = self.clock()
        reply = await self.client.send(request)
        # A timer may also fire a little early, which must not be taken off the latency.
        self.samples.add(request, reply, min(due, sent), sent, self.clock())
        if self.on_answer and not reply.failure:
            self.on_answer(request, reply)

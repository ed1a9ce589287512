"""An Open Inference v2 server on loopback whose delays and faults a test sets."""

import asyncio
import json
import threading
from dataclasses import dataclass, field

import numpy as np
from aiohttp import web

from tests.support.server import LENGTH_HEADER

PICTURE = {"name": "x", "datatype": "FP32", "shape": [-1, 3, -1, -1]}


def read_inputs(body, headers):
    """Strictly: each tensor has exactly the values that its shape says, and nothing follows the last."""
    offset = int(headers.get(LENGTH_HEADER, len(body)))
    inputs = {}
    for entry in json.loads(body[:offset])["inputs"]:
        dtype = np.dtype(entry["datatype"].replace("FP", "FLOAT").lower())
        size = entry.get("parameters", {}).get("binary_data_size", 0)
        flat = np.array(entry["data"], dtype) if "data" in entry else np.frombuffer(body[offset : offset + size], dtype)
        inputs[entry["name"]] = flat.reshape(entry["shape"])
        offset += size
    assert offset == len(body)
    return inputs


@dataclass
class FakeServer:
    """It serves the model `m`, which answers with the sum of its inputs."""

    inputs: list = field(default_factory=lambda: [PICTURE])
    name: str = "fake"
    extensions: tuple = ("binary_tensor_data",)
    # Called with the request's number and its inputs. It may take its time, and may return another response.
    behaviour: object = None
    resident_mib: object = None  # of the number of requests so far; without it there are no metrics
    metrics: object = None  # more of them, by name, of the same number
    api_key: str | None = None
    tls: object = None

    def __enter__(self):
        self.received, self.headers, self.pages, self.ports = [], [], [], set()
        self.in_flight = self.most_in_flight = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def die(self):
        """From within a behaviour: stop listening, and drop every connection."""
        for site in self._runner.sites:
            await site.stop()
        for connection in self._runner.server.connections:
            connection.force_close()

    @property
    def shapes(self):
        return [next(iter(inputs.values())).shape for inputs in self.received]

    async def _start(self):
        @web.middleware
        async def check_key(request, handler):
            if self.api_key and request.headers.get("Authorization") != f"Bearer {self.api_key}":
                return web.json_response({"error": "wrong key"}, status=401)
            return await handler(request)

        app = web.Application(client_max_size=2**28, middlewares=[check_key])
        app.router.add_get("/v2", self._json({"name": self.name, "version": "1", "extensions": self.extensions}))
        app.router.add_get("/v2/models/m", self._json({"name": "m", "inputs": self.inputs}))
        app.router.add_post("/v2/models/m/infer", self._infer)
        app.router.add_post("/v1/models/m/image", self._image)
        if self.resident_mib:
            app.router.add_get("/metrics", self._metrics)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self.tls, backlog=1024).start()
        self.url = f"{'https' if self.tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"

    def _json(self, value):
        async def handler(_):
            return web.json_response(value)

        return handler

    async def _infer(self, request):
        inputs = read_inputs(await request.read(), request.headers)
        number = len(self.received)
        self.received.append(inputs)
        self.headers.append(request.headers)
        self.ports.add(request.transport.get_extra_info("peername")[1])
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            response = self.behaviour and await self.behaviour(number, inputs)
        finally:
            self.in_flight -= 1
        return answer(sum(float(array.sum()) for array in inputs.values())) if response is None else response

    async def _image(self, request):
        self.received.append(await request.read())
        self.pages.append(request.query.get("page"))
        return web.json_response({"results": [{"score": len(self.received[-1])}]})

    async def _metrics(self, _):
        count = len(self.received)
        lines = [
            f"process_resident_memory_bytes {self.resident_mib(count) * 2**20}",
            f'fake_stage_seconds_sum{{model="m",stage="compute"}} {count * 0.004}',
            f'fake_stage_seconds_count{{model="m",stage="compute"}} {count}',
            *(f"{name} {value}" for name, value in (self.metrics(count) if self.metrics else {}).items()),
        ]
        return web.Response(text="\n".join(lines))


def answer(value):
    return web.json_response({"outputs": [{"name": "sum", "datatype": "FP64", "shape": [1], "data": [value]}]})


def delayed(seconds_of):
    """A behaviour, from a function of the request's number and its first input's shape."""

    async def behaviour(number, inputs):
        await asyncio.sleep(seconds_of(number, next(iter(inputs.values())).shape))

    return behaviour

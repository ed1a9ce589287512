"""Are the answers right, and the probes quick, when there is too much to do?"""

import itertools
import json
import math
import multiprocessing
import signal
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from multiprocessing.connection import Connection

from benchmarks.serving.traffic import (
    DETECTOR,
    Bench,
    Client,
    Request,
    Row,
    below,
    only,
    peak_mib,
    picture,
    picture_request,
    random_sizes,
    sampling,
    send_all,
)
from tests.support.server import wait_until

CLIENTS = 16


def concurrent_clients(bench: Bench) -> Iterator[Row]:
    sides, each = range(32, 641, 32), bench.count(10)
    requests = [picture_request(size) for size in random_sizes(sides, sides, CLIENTS * each)]
    with bench.serve(bench.models / DETECTOR) as server:

        def answers(first: int) -> list[tuple[int | str, bytes]]:
            with closing(bench.connector(server)()) as client:
                return [client.infer(request)[:2] for request in requests[first::CLIENTS]]

        serial = [answer for some in map(answers, range(CLIENTS)) for answer in some]
        with ThreadPoolExecutor(CLIENTS) as threads:
            together = [answer for some in threads.map(answers, range(CLIENTS)) for answer in some]
    same = sum(first == second and first[0] == 200 for first, second in zip(serial, together, strict=True))
    what = f"{CLIENTS} clients with mixed shapes: answers equal to the serial ones, bit for bit"
    yield Row(what, f"{same} of {len(requests)}", "all", same == len(requests))


def _liveness_ms(port: int) -> float:
    """On a new connection, as a kubelet asks."""
    start = time.perf_counter()
    with closing(Client(port)) as client:
        client.request("GET", "/v2/health/live")
        return (time.perf_counter() - start) * 1e3 if client.getresponse().status == 200 else math.inf


def _probe(port: int, pipe: Connection) -> None:
    with sampling(partial(_liveness_ms, port)) as probes:
        pipe.send("started")
        pipe.recv()
    pipe.send(probes)


@contextmanager
def _probing(port: int) -> Iterator[list[float]]:
    """From a process of its own: beside the clients' threads, a probe would time its wait for their interpreter."""
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=_probe, args=(port, theirs), daemon=True).start()
    theirs.close()
    ours.recv()
    probes: list[float] = []
    yield probes
    ours.send("stop")
    probes += ours.recv()


def _overload(bench: Bench, what: str, request: Request, count: int, clients: int) -> Iterator[Row]:
    with bench.serve(bench.models / DETECTOR, "--memory-limit", "1GiB") as server:
        with _probing(server.port) as probes:
            statuses = send_all(bench.connector(server), [request] * count, clients)
        yield only(what, statuses, (200, 429, 503))
        yield below(f"{what}: peak memory", peak_mib(server), 1536, " MiB")
        yield below(f"{what}: slowest of {len(probes)} liveness probes", max(probes), 250, " ms")


def binary_overload(bench: Bench) -> Iterator[Row]:
    count = bench.count(150)
    yield from _overload(bench, f"{count} requests of 1x3x960x960 at once", picture_request((960, 960)), count, count)


def json_overload(bench: Bench) -> Iterator[Row]:
    entry = {"name": "x", "datatype": "FP32", "shape": [1, 3, 640, 640], "data": picture((640, 640)).ravel().tolist()}
    request = Request(DETECTOR, [json.dumps({"inputs": [entry]}).encode()], {})
    for count, clients in [(bench.count(40), 8), (bench.count(150),) * 2]:
        what = f"{count} JSON requests of 1x3x640x640, {clients} at once"
        yield from _overload(bench, what, request, count, clients)


def sigterm(bench: Bench) -> Iterator[Row]:
    """Clients go on until the port refuses them, so every request that they could send must have an answer."""
    request = picture_request((320, 320))
    with bench.serve(bench.models / DETECTOR) as server, ThreadPoolExecutor(CLIENTS) as threads:

        def until_refused() -> Counter[int | str]:
            with closing(bench.connector(server)()) as client:
                statuses = iter(lambda: client.infer(request).status, ConnectionRefusedError.__name__)
                return Counter(itertools.islice(statuses, 1000))

        clients = [threads.submit(until_refused) for _ in range(CLIENTS)]
        wait_until(lambda: server.metric("oarlock_requests_total") >= 2 * CLIENTS)
        server.process.send_signal(signal.SIGTERM)
        status = server.process.wait(60)
        yield only(f"SIGTERM under load from {CLIENTS} clients", sum((c.result() for c in clients), Counter()))
        yield Row("SIGTERM: exit status", str(status), "0", status == 0)

"""A light client, so that little of two cores goes to making the load."""

import http.client
import itertools
import json
import math
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import grpc
import numpy as np

from benchmarks.harness.cases import Size
from oarlock_service.protocols.grpc_schema import INFERENCE_SERVICE, MESSAGES
from tests.support.server import LENGTH_HEADER, Server, binary_head

DETECTOR = "ppocrv4-det"
MIB = 2**20
_NOISE = np.random.default_rng(0).standard_normal(3 * 960 * 960, np.float32)


class Row(NamedTuple):
    what: str
    result: str
    target: str = ""
    met: bool = True


def below(what: str, value: float, limit: float, unit: str, digits: int = 0) -> Row:
    return Row(what, f"{value:.{digits}f}{unit}", f"under {limit:g}{unit}", value < limit)


def only(what: str, statuses: Counter[int | str], allowed: Sequence[int] = (200,)) -> Row:
    result = ", ".join(f"{count} x {status}" for status, count in statuses.most_common())
    met = statuses[200] > 0 and set(statuses) <= set(allowed)
    return Row(what, result, "only " + ", ".join(map(str, allowed)), met)


@dataclass(frozen=True)
class Bench:
    models: Path
    threads: int
    scale: float
    over_grpc: bool = False

    def count(self, full: int) -> int:
        return math.ceil(full * self.scale)

    def serve(self, *arguments: object) -> Server:
        grpc_port = ["--grpc-port", 0] * self.over_grpc
        return Server(*arguments, "--threads", self.threads, "--workers", self.threads, *grpc_port)

    def connector(self, server: Server) -> Callable[[], "Client | GrpcClient"]:
        return partial(GrpcClient, server.grpc_address) if self.over_grpc else partial(Client, server.port)


class Request(NamedTuple):
    model: str
    parts: Sequence[bytes | memoryview]
    headers: dict[str, str]


class Reply(NamedTuple):
    status: int | str  # the name of the exception, if there was no reply
    tensors: bytes = b""
    timing: str = ""


def picture(size: Size) -> np.ndarray:
    return _NOISE[: 3 * math.prod(size)].reshape(1, 3, *size)


def picture_request(size: Size, model: str = DETECTOR, name: str = "x") -> Request:
    head = binary_head({name: picture(size)})
    headers = {LENGTH_HEADER: str(len(head)), "Content-Type": "application/octet-stream"}
    return Request(model, [head, picture(size).data.cast("B")], headers)


def random_sizes(heights: Iterable[int], widths: Iterable[int], count: int) -> list[Size]:
    """No size comes twice before all have come once."""
    sizes = list(itertools.product(heights, widths))
    order = np.random.default_rng(0).permutation(len(sizes))
    return [sizes[order[index % len(sizes)]] for index in range(count)]


class Client(http.client.HTTPConnection):
    def __init__(self, port: int) -> None:
        super().__init__("127.0.0.1", port, timeout=300)

    def infer(self, request: Request) -> Reply:
        headers = {**request.headers, "Content-Length": str(sum(map(len, request.parts)))}
        try:
            self.request("POST", f"/v2/models/{request.model}/infer", request.parts, headers)
            reply = self.getresponse()
            reply.read(int(reply.getheader(LENGTH_HEADER, 0)))
            return Reply(reply.status, reply.read(), reply.getheader("Server-Timing", ""))
        except (OSError, http.client.HTTPException) as error:
            self.close()
            return Reply(type(error).__name__)


class GrpcClient:
    """It tells outcomes as the HTTP client would."""

    def __init__(self, address: str) -> None:
        self._channel = grpc.insecure_channel(
            address, [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        )
        self._call = self._channel.unary_unary(f"/{INFERENCE_SERVICE}/ModelInfer")
        self.close = self._channel.close

    def infer(self, request: Request) -> Reply:
        head, data = request.parts
        message = MESSAGES["InferRequest"](model_name=request.model, raw_input_contents=[bytes(data)])
        (tensor,) = json.loads(bytes(head))["inputs"]
        message.inputs.add(name=tensor["name"], datatype=tensor["datatype"], shape=tensor["shape"])
        try:
            reply = MESSAGES["InferResponse"].FromString(self._call(message.SerializeToString(), timeout=300))
        except grpc.RpcError as error:
            # A GOAWAY names the last call that the server took, so one that it ends was refused and never began.
            if error.code() is grpc.StatusCode.UNAVAILABLE and re.search("Connection refused|GOAWAY", error.details()):
                return Reply(ConnectionRefusedError.__name__)
            return Reply(503 if "try again" in error.details() else f"{error.code().name} ({error.details()[:60]})")
        return Reply(200, b"".join(reply.raw_output_contents))


def send_all(
    connect: Callable[[], Client | GrpcClient], requests: Iterable[Request], clients: int
) -> Counter[int | str]:
    """Each client sends its next request once it has its answer."""
    remaining, lock = iter(requests), threading.Lock()

    def take() -> Request | None:
        with lock:
            return next(remaining, None)

    def work(_: int) -> list[int | str]:
        with closing(connect()) as client:
            return [client.infer(request).status for request in iter(take, None)]

    with ThreadPoolExecutor(clients) as threads:
        return Counter(itertools.chain.from_iterable(threads.map(work, range(clients))))


@contextmanager
def sampling(read: Callable[[], float], seconds: float = 0.02) -> Iterator[list[float]]:
    """A list that gets a reading at each interval while the block runs."""
    readings, over = [read()], threading.Event()

    def sample() -> None:
        while not over.wait(seconds):
            readings.append(read())

    with ThreadPoolExecutor(1) as thread:
        sampler = thread.submit(sample)
        try:
            yield readings
        finally:
            over.set()
        sampler.result()


def peak_mib(server: Server) -> float:
    """The kernel's own high-water mark, which misses no spike."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024

"""What HTTP adds to a run, and requests per second beside KServe's Python server."""

import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import oarlock
from benchmarks.harness.cases import CASES, ROOT
from benchmarks.serving.traffic import (
    DETECTOR,
    Bench,
    Client,
    Row,
    below,
    picture,
    picture_request,
    random_sizes,
    send_all,
)
from tests.support.server import wait_until

KSERVE_PYTHON = ROOT / ".venv-kserve/bin/python"
KSERVE_SETUPS = {"plain": "KServe's own Paddle settings", "onednn": "oneDNN and threads"}


def overhead(bench: Bench) -> Iterator[Row]:
    """A round trip with binary tensors, the client's own work included, less `model.run` on the same input."""
    model = oarlock.load(bench.models / DETECTOR, device="cpu", threads=bench.threads)
    with bench.serve(bench.models / DETECTOR) as server, closing(Client(server.port)) as client:
        for size, repeats in [((32, 32), 1000), ((640, 640), 100)]:
            request, direct, remote = picture_request(size), [], []
            for _ in range(bench.count(repeats) + 3):
                start = time.perf_counter()
                model.run({"x": picture(size)})
                middle = time.perf_counter()
                if (status := client.infer(request).status) != 200:
                    raise SystemExit(f"the server answered {status}")
                remote.append((time.perf_counter() - middle) * 1e3)
                direct.append((middle - start) * 1e3)
            alone, served = statistics.median(direct[3:]), statistics.median(remote[3:])
            what = f"HTTP adds to 1x3x{size[0]}x{size[1]} ({alone:.2f} ms in process, {served:.2f} ms served)"
            if size == (32, 32):
                yield below(what, served - alone, 1, " ms", 2)
            else:
                yield below(what, 100 * (served / alone - 1), 10, "%", 1)


@contextmanager
def kserve_server(folder: Path, setup: str, threads: int) -> Iterator[int]:
    if not KSERVE_PYTHON.exists():
        raise SystemExit("first run: make .venv-kserve/installed-paddle")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [KSERVE_PYTHON, "-m", "benchmarks.serving.kserve_peer", folder, setup, threads, port]
    with subprocess.Popen(list(map(str, command)), cwd=ROOT, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: send_all(port, [picture_request((640, 640))], 1)[200], what="KServe's first answer")
            yield port
        finally:
            process.kill()


def beside_kserve(bench: Bench) -> Iterator[Row]:
    """The servers take turns on the same requests, so that a drift in the machine's speed touches all of them."""
    case, folder, turn, clients = CASES[DETECTOR], bench.models / DETECTOR, 12, 4
    requests = [picture_request(size) for size in random_sizes(case.heights, case.widths, bench.count(3) * turn)]
    with ExitStack() as stack:
        ports = {setup: stack.enter_context(kserve_server(folder, setup, bench.threads)) for setup in KSERVE_SETUPS}
        ports["oarlock"] = stack.enter_context(bench.serve(folder)).port
        seconds = dict.fromkeys(ports, 0.0)
        for first in range(0, len(requests), turn):
            for name, port in ports.items():
                time.sleep(0.25)  # the last server's threads stop spinning
                start = time.perf_counter()
                statuses = send_all(port, requests[first : first + turn], clients)
                seconds[name] += time.perf_counter() - start
                if statuses[200] != turn:
                    raise SystemExit(f"{name} answered {dict(statuses)}")
    rates = {name: len(requests) / spent for name, spent in seconds.items()}
    yield Row(f"Oarlock, {len(requests)} mixed shapes from {clients} clients", f"{rates['oarlock']:.1f} requests/s")
    for setup, description in KSERVE_SETUPS.items():
        yield Row(f"KServe around Paddle Inference, with {description}", f"{rates[setup]:.1f} requests/s")
    lead = rates["oarlock"] / max(rates[setup] for setup in KSERVE_SETUPS)
    yield Row("Oarlock over the faster KServe", f"{lead:.1f}x", "at least 2x", lead >= 2)

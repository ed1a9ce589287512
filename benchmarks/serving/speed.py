"""What HTTP adds to a run, and requests per second beside KServe's Python server."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import tritonclient.grpc as triton_grpc
import tritonclient.http as triton_http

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
from benchmarks.serving.wire import Wire, idle_server
from benchmarks.shapes import alternate
from tests.support.server import wait_until

KSERVE_PYTHON = ROOT / ".venv-kserve/bin/python"
KSERVE_SETUPS = {"plain": "KServe's own Paddle settings", "onednn": "oneDNN and threads"}


def overhead(bench: Bench) -> Iterator[Row]:
    """A round trip with binary tensors less `model.run` on the same input, and what the same bytes cost alone."""
    model = oarlock.load(bench.models / DETECTOR, device="cpu", threads=bench.threads)
    with bench.serve(bench.models / DETECTOR) as server:
        for size, repeats in [((32, 32), 1000), ((640, 640), 100)]:
            run, request = partial(model.run, {"x": picture(size)}), picture_request(size)
            with (
                closing(Wire(server.port, request)) as served,
                idle_server(len(served.request), served()) as port,
                closing(Wire(port, request)) as bare,
            ):
                times = alternate(run, served, bare, repeats=bench.count(repeats))
            alone, whole, floor = (each * 1e3 for each in times)
            shape = f"1x3x{size[0]}x{size[1]}"
            what = f"HTTP adds to {shape} ({alone:.2f} ms in process, {whole:.2f} ms served)"
            if size == (32, 32):
                yield Row(what, f"{whole - alone:.2f} ms")
            else:
                yield below(what, 100 * (whole / alone - 1), 25, "%", 1)
            yield Row(f"Of that, moving the bytes of {shape} over loopback and back", f"{floor:.2f} ms")


def grpc_cost(bench: Bench) -> Iterator[Row]:
    """Triton's two clients take turns on one server."""
    x = picture((640, 640))
    with replace(bench, over_grpc=True).serve(bench.models / DETECTOR) as server:
        turns = [
            partial(
                module.InferenceServerClient(address).infer,
                DETECTOR,
                [module.InferInput("x", x.shape, "FP32").set_data_from_numpy(x)],
            )
            for module, address in [(triton_http, f"127.0.0.1:{server.port}"), (triton_grpc, server.grpc_address)]
        ]
        over_http, over_grpc = (each * 1e3 for each in alternate(*turns, repeats=bench.count(100)))
    yield below(
        f"1x3x640x640 over gRPC ({over_grpc:.2f} ms) and HTTP ({over_http:.2f} ms)", over_grpc / over_http, 1.15, "x", 2
    )


@contextmanager
def kserve_server(folder: Path, setup: str, threads: int) -> Iterator[int]:
    if not KSERVE_PYTHON.exists():
        raise SystemExit("first run: make .venv-kserve/installed-paddle")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [KSERVE_PYTHON, "-m", "benchmarks.serving.kserve_peer", folder, setup, threads, port]
    with subprocess.Popen(list(map(str, command)), cwd=ROOT, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(
                lambda: send_all(partial(Client, port), [picture_request((640, 640))], 1)[200],
                what="KServe's first answer",
            )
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
                statuses = send_all(partial(Client, port), requests[first : first + turn], clients)
                seconds[name] += time.perf_counter() - start
                if statuses[200] != turn:
                    raise SystemExit(f"{name} answered {dict(statuses)}")
    rates = {name: len(requests) / spent for name, spent in seconds.items()}
    yield Row(f"Oarlock, {len(requests)} mixed shapes from {clients} clients", f"{rates['oarlock']:.1f} requests/s")
    for setup, description in KSERVE_SETUPS.items():
        yield Row(f"KServe around Paddle Inference, with {description}", f"{rates[setup]:.1f} requests/s")
    lead = rates["oarlock"] / max(rates[setup] for setup in KSERVE_SETUPS)
    yield Row("Oarlock over the faster KServe", f"{lead:.1f}x", "at least 2x", lead >= 2)

"""What `oarlock loadtest` itself can do on one core, against a server that does nothing, on loopback.

.venv/bin/python -m benchmarks.load_tester
"""

import asyncio
import json
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import httptools
import uvloop

METADATA = {"extensions": ["binary_tensor_data"], "inputs": [{"name": "x", "datatype": "FP32", "shape": [-1] * 4}]}
BODY = json.dumps({**METADATA, "outputs": []}).encode()  # a fit answer for every route
REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
RUNS = [
    "--shape x=1,3,8,8 --concurrency 8 --duration 3",
    "--shape x=1,3,8,8 --rate 2000 --duration 3",
    "--shape x=1,3,8,8 --rate 5000 --duration 3",
    "--shape x=1,3,128,128 --concurrency 4 --requests 10000",
    "--shape x=1,3,1:256,1:256 --concurrency 4 --requests 10000",
]


class Idler(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        self._transport, self._parser = transport, httptools.HttpRequestParser(self)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_complete(self) -> None:
        self._transport.write(REPLY)


def serve(listener: socket.socket, core: int) -> None:
    async def forever() -> None:
        await (await asyncio.get_running_loop().create_server(Idler, sock=listener)).serve_forever()

    os.sched_setaffinity(0, {core})
    uvloop.run(forever())


def measure(port: int, options: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "result.json")
        arguments = ["loadtest", f"127.0.0.1:{port}", "--model", "m", "--json", str(file), *options.split()]
        tester = subprocess.Popen([sys.executable, "-m", "oarlock_service", *arguments], stdout=subprocess.DEVNULL)
        *_, usage = os.wait4(tester.pid, 0)
        (level,) = json.loads(file.read_text())["levels"]
    return (
        f"| `{options}` | {level['throughput']:,.0f} | {level['latency_ms']['p99']:.1f} | {level['tester_cpu']:.0%} "
        f"| {level['distinct_shapes']:,} | {usage.ru_maxrss / 1024:.0f} |"
    )


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        multiprocessing.Process(target=serve, args=(listener, cores[-1]), daemon=True).start()
        os.sched_setaffinity(0, {cores[0]})
        print("| options | requests/s | p99, ms | of one core | shapes | peak MiB |\n|---|--:|--:|--:|--:|--:|")
        for options in RUNS:
            print(measure(listener.getsockname()[1], options), flush=True)


if __name__ == "__main__":
    main()

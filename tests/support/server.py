"""A real `oarlock serve` process on a free loopback port, and plain requests to it.

with Server(folder, "--workers", 1) as server:
    outputs = server.infer("name", {"x": array})
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import psutil
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[2]
LENGTH_HEADER = "Inference-Header-Content-Length"


def wait_until(condition, seconds=60, what="the condition"):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def binary_head(inputs, **parameters):
    """The JSON of a v2 request with binary tensors both ways."""
    entries = [
        {
            "name": name,
            "datatype": array.dtype.name.upper().replace("FLOAT", "FP"),
            "shape": array.shape,
            "parameters": {"binary_data_size": array.nbytes},
        }
        for name, array in inputs.items()
    ]
    return json.dumps({"inputs": entries, "parameters": {"binary_data_output": True, **parameters}}).encode()


def binary_request(inputs, **parameters):
    """Its whole body, and its headers."""
    head = binary_head(inputs, **parameters)
    return b"".join([head, *(array.tobytes() for array in inputs.values())]), {LENGTH_HEADER: str(len(head))}


def read_outputs(body, headers):
    """The tensors of a v2 reply, JSON or binary."""
    offset = int(headers.get(LENGTH_HEADER, len(body)))
    outputs = {}
    for entry in json.loads(body[:offset])["outputs"]:
        dtype = np.dtype(entry["datatype"].replace("FP", "FLOAT").lower())
        if "data" in entry:
            flat = np.array(entry["data"], dtype)
        else:
            flat = np.frombuffer(body, dtype, entry["parameters"]["binary_data_size"] // dtype.itemsize, offset)
            offset += flat.nbytes
        outputs[entry["name"]] = flat.reshape(entry["shape"])
    return outputs


class Server:
    """Entering waits until start-up loading is over, or with `wait=False` until the server listens."""

    module = "oarlock_service"

    def __init__(self, *arguments, env=None, wait=True, **client_options):
        self._output = tempfile.NamedTemporaryFile(suffix=".log")  # noqa: SIM115 - closed on exit
        self._wait, self._client_options = wait, client_options
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("OARLOCK_")}
        self.process = subprocess.Popen(
            [sys.executable, "-m", self.module, "serve", "--port", "0", *map(str, arguments)],
            env={**inherited, "OARLOCK_DEVICE": "cpu", **(env or {})},
            cwd=ROOT,
            stdout=self._output,
            stderr=subprocess.STDOUT,
        )
        self.http = None

    def __enter__(self):
        try:
            self.url = self.wait_for_log(r'url\W+(https?://[^"]+)')[1]
            self.port = int(self.url.rpartition(":")[2])
            options = {"timeout": 120, "trust_env": False, "verify": False, **self._client_options}
            self.http = httpx.Client(base_url=self.url, **options)
            if self._wait:
                self.wait_for_log(r"Oarlock is|start-up finished", seconds=600)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.http:
            self.http.close()
        self.process.kill()
        self.process.wait()
        self._output.close()

    @property
    def log(self):
        """All that it has written to stdout and stderr."""
        return Path(self._output.name).read_text()

    @property
    def grpc_address(self):
        return re.search(r'address\W+([^"]+)', self.log)[1]

    def wait_for_log(self, pattern, seconds=60):
        def found():
            running = self.process.poll() is None
            match = re.search(pattern, self.log)
            assert match or running, f"the server exited with {self.process.returncode}:\n{self.log}"
            return match

        return wait_until(found, seconds, f"{pattern!r} in the server's log")

    def exit_status_and_log(self):
        """For a server that is expected to exit by itself. Use it in place of `with`."""
        try:
            return self.process.wait(60), self.log
        finally:
            self.__exit__()

    def post_tensors(self, model, inputs, **parameters):
        body, headers = binary_request(inputs, **parameters)
        return self.http.post(f"/v2/models/{model}/infer", content=body, headers=headers)

    def infer(self, model, inputs):
        reply = self.post_tensors(model, inputs)
        assert reply.status_code == 200, reply.text
        return read_outputs(reply.content, reply.headers)

    def connect(self):
        """A bare socket, for what an HTTP library will not send."""
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def samples(self):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        return sum(s.value for s in self.samples() if s.name == name and labels.items() <= s.labels.items())

    def resident_bytes(self):
        return psutil.Process(self.process.pid).memory_info().rss

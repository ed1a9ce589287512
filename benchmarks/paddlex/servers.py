"""Each server, started on loopback over the models in FOLDER/models."""

import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
import yaml
from PIL import ImageFont

from benchmarks.paddlex.cases import Case
from tests.deploy.tools import free_port
from tests.support.server import ROOT, Server

_PADDLEX = ROOT / ".venv-paddlex/bin/paddlex"
_SECONDS_TO_START = 240


@dataclass(frozen=True)
class Running:
    http: httpx.Client
    pid: int

    def peak_bytes(self) -> int:
        """Resident, with its children's."""
        processes = psutil.Process(self.pid), *psutil.Process(self.pid).children(recursive=True)
        statuses = "".join(Path(f"/proc/{process.pid}/status").read_text() for process in processes)
        return 1024 * sum(map(int, re.findall(r"VmHWM:\s+(\d+)", statuses)))


@contextmanager
def oarlock(case: Case, folder: Path, threads: int) -> Iterator[Running]:
    with Server(folder / "models", "--threads", threads, "--workers", threads) as server:
        yield Running(server.http, server.process.pid)


@contextmanager
def paddlex(case: Case, folder: Path, threads: int) -> Iterator[Running]:
    pipeline, font, log, port = folder / "pipeline.yaml", folder / "font.ttf", folder / "paddlex.log", free_port()
    pipeline.write_text(yaml.safe_dump(case.pipeline))
    font.write_bytes(ImageFont.load_default(10).font_bytes)
    environment = os.environ | {  # Without the first two it would ask the internet for models and fonts.
        "PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK": "True",
        "PADDLE_PDX_LOCAL_FONT_FILE_PATH": str(font),
        "PADDLE_PDX_CPU_NUM_THREADS": str(threads),
        "HOME": str(folder),
    }
    command = [_PADDLEX, "--serve", "--pipeline", pipeline, "--device=cpu", "--host=127.0.0.1", f"--port={port}"]
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=environment, stdout=output, stderr=output) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=300) as http,
    ):
        try:
            deadline = time.monotonic() + _SECONDS_TO_START
            while not _answers(http):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"PaddleX did not start (status {process.poll()}):\n{log.read_text()[-3000:]}")
                time.sleep(0.2)
            yield Running(http, process.pid)
        finally:
            process.kill()
        if "Traceback" in log.read_text():
            print(f"PaddleX's log ends:\n{log.read_text()[-1500:]}")


def _answers(http: httpx.Client) -> bool:
    with suppress(httpx.ConnectError):
        return http.get("/health").is_success
    return False


SERVERS = {"PaddleX": paddlex, "Oarlock": oarlock}

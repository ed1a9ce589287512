"""Engines, each in a process of its own, that take turns on each input."""

import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from benchmarks.harness import worker
from benchmarks.harness.cases import ROOT
from benchmarks.harness.worker import Inputs

PEERS = ROOT / ".venv-bench"
PAUSE = 0.25  # seconds for the spinning threads of one engine to fall asleep before the next one runs
WARM_UPS, REPEATS = 2, 7


class EngineDied(Exception):
    pass


class Turn(NamedTuple):
    seconds: float
    outputs: list[np.ndarray]
    error: str | None


class Engine:
    def __init__(self, name: str, folder: Path, threads: int) -> None:
        self.name = name
        self.restarts = 0
        self.peak_mib = self.resident_mib = 0.0
        if not is_ours(name) and not (PEERS / "installed").exists():
            sys.exit("The peers are not installed. Run: make .venv-bench/installed")
        model = _converted(folder) if name == "onnxruntime" else folder
        self._arguments = [worker.__file__, name, str(model), str(threads)]
        self._python = Path(sys.executable) if is_ours(name) else PEERS / "peers/bin/python"
        try:
            self._start()
        except EngineDied:
            if not name.startswith("paddle"):
                raise
            self._python = PEERS / "paddle3/bin/python"  # for the models that Paddle 2 cannot load
            self._start()

    def run(self, inputs: Inputs) -> Turn:
        try:
            self._connection.send(inputs)
            turn = Turn(*self._connection.recv())
        except (EOFError, ConnectionError):
            raise self._died() from None
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        peak, self.resident_mib = (int(kib) / 1024 for kib in re.findall(r"Vm(?:HWM|RSS):\s*(\d+)", status))
        self.peak_mib = max(self.peak_mib, peak)
        return turn

    def restart(self, warm_up: Inputs) -> None:
        self.restarts += 1
        self._start()
        for _ in range(WARM_UPS):
            self.run(warm_up)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()
        self._log.close()

    def _start(self) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 (closed by stop)
        with theirs:
            self._process = subprocess.Popen(
                [self._python, *self._arguments, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdout=self._log,
                stderr=self._log,
                env={**os.environ, "ORT_DISABLE_TELEMETRY": "1"},
            )
        try:
            self.version: str = self._connection.recv()
        except EOFError:
            raise self._died() from None

    def _died(self) -> EngineDied:
        status = self._process.wait()
        self._log.seek(0)
        last_words = self._log.read()[-2000:]
        self.stop()
        return EngineDied(f"{self.name} ended with status {status}:\n{last_words}")


class Contest:
    def __init__(self, names: Iterable[str], folder: Path, threads: int, pause: float) -> None:
        self.engines = {name: Engine(name, folder, threads) for name in names}
        self._pause = pause
        self._warm_up: Inputs | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for engine in self.engines.values():
            engine.stop()

    def round(self, inputs: Inputs) -> dict[str, Turn]:
        """Each engine's turn on one input."""
        self._warm_up = self._warm_up or inputs
        turns = {name: self._turn(engine, inputs, self._warm_up) for name, engine in self.engines.items()}
        if "oarlock" in turns and turns["oarlock"].error:
            sys.exit(f"Oarlock failed: {turns['oarlock'].error}")
        return turns

    def repeated(self, inputs: Inputs) -> dict[str, Turn]:
        """Each engine's median turn on one input, once it is warm."""
        rounds = [self.round(inputs) for _ in range(WARM_UPS + REPEATS)][WARM_UPS:]
        return {
            name: turn._replace(seconds=statistics.median(each[name].seconds for each in rounds))
            for name, turn in rounds[-1].items()
        }

    def _turn(self, engine: Engine, inputs: Inputs, warm_up: Inputs) -> Turn:
        time.sleep(self._pause)
        try:
            return engine.run(inputs)
        except EngineDied:
            if engine.name == "oarlock":
                raise
        engine.restart(warm_up)  # OpenVINO sometimes aborts when shapes change
        time.sleep(self._pause)
        return engine.run(inputs)


def is_ours(engine: str) -> bool:
    return engine.startswith("oarlock")


def lead(figures: dict[str, float]) -> float:
    """The best peer's figure over Oarlock's: above 1, Oarlock leads. NaN if either side did not run."""
    peers = [figure for name, figure in figures.items() if not is_ours(name)]
    return min(peers, default=np.nan) / figures.get("oarlock", np.nan)


def describe_machine(threads: int) -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    model = re.findall(r"model name\s*: (.*)", cpu) or [os.uname().machine]
    vectors = "AVX-512" if "avx512f" in cpu else "AVX2" if "avx2" in cpu else "no AVX2"
    return f"{model[0]} ({vectors}), {threads} threads, FP32, load average {os.getloadavg()[0]:.1f} at the start"


def _converted(folder: Path) -> Path:
    file = PEERS / "onnx" / f"{folder.name}.onnx"
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        graph, weights = worker.paddle_files(folder)
        files = ["--model_dir", folder, "--model_filename", graph.name, "--params_filename", weights.name]
        command = [PEERS / "peers/bin/paddle2onnx", *files, "--save_file", file, "--opset_version", "14"]
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return file

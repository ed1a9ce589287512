"""Engines, each in a process of its own, that take turns on each input."""

import itertools
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import numpy as np

from benchmarks.harness import worker
from benchmarks.harness.preparation import PEERS, converted, is_pir
from benchmarks.harness.worker import Inputs

PAUSE = 0.25  # seconds for the spinning threads of one engine to fall asleep before the next one runs
LEAST_ROUNDS = 3

T = TypeVar("T")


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
        model = converted(folder) if _reads_onnx(name, folder) else folder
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
    def __init__(self, names: list[str], folder: Path, threads: int, pause: float) -> None:
        if any(_reads_onnx(name, folder) for name in names):
            converted(folder)  # once, before the engines load side by side
        with ThreadPoolExecutor() as pool:
            started = pool.map(lambda name: _started(name, folder, threads), names)
            self.engines = {engine.name: engine for engine in started if engine}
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
        turns = {name: self._turn(engine, inputs, self._warm_up, self._pause) for name, engine in self.engines.items()}
        for name in turns.keys() & {"oarlock", "oarlock-bf16"}:
            if turns[name].error:
                sys.exit(f"{name} failed: {turns[name].error}")
        return turns

    def repeated(self, inputs: Inputs, seconds: float) -> dict[str, Turn]:
        """Each engine's median turn on one input, once it is warm."""
        self._warm_up = self._warm_up or inputs
        for engine in self.engines.values():
            self._turn(engine, inputs, self._warm_up, pause=0)
        rounds = [self.round(inputs) for _ in within(seconds, itertools.count())]
        return {
            name: turn._replace(seconds=statistics.median(each[name].seconds for each in rounds))
            for name, turn in rounds[-1].items()
        }

    def _turn(self, engine: Engine, inputs: Inputs, warm_up: Inputs, pause: float) -> Turn:
        time.sleep(pause)
        try:
            return engine.run(inputs)
        except EngineDied:
            if engine.name == "oarlock":
                raise
        engine.restart(warm_up)  # OpenVINO sometimes aborts when shapes change
        time.sleep(pause)
        return engine.run(inputs)


def _started(name: str, folder: Path, threads: int) -> Engine | None:
    """A peer that cannot load the model sits the contest out."""
    try:
        return Engine(name, folder, threads)
    except EngineDied as death:
        if is_ours(name):
            raise
        print(f"{folder.name}: {death}", file=sys.stderr)
        return None


def within(seconds: float, items: Iterable[T]) -> Iterator[T]:
    """The items until the time is up, but at least LEAST_ROUNDS of them."""
    deadline = time.monotonic() + seconds
    for count, item in enumerate(items):
        if count >= LEAST_ROUNDS and time.monotonic() > deadline:
            return
        yield item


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
    features = vectors + " with BF16" * ("avx512_bf16" in cpu)
    return f"{model[0]} ({features}), {threads} threads, load average {os.getloadavg()[0]:.1f} at the start"


def _reads_onnx(engine: str, folder: Path) -> bool:
    """OpenVINO reads Paddle's older format itself."""
    return engine == "onnxruntime" or (engine.startswith("openvino") and is_pir(folder))

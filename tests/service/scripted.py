"""The real server around scripted models, whose runs a test can hold, count and break.

A scripted model multiplies its inputs by a factor. Files in its folder steer it, and it logs its runs there.
"""

import json
import os
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from oarlock.errors import BusyError, DeviceError, InputError, ModelError
from oarlock.executor import Outcome
from oarlock.model import POOL
from tests.support.server import Server, wait_until

POISON, FAULT, NO_MEMORY, BUG = -1, -2, -3, -4
"""Values that make a run fail, each in its own way."""


class ScriptedServer(Server):
    module = __name__


class Script:
    """A scripted model's folder, from the test's side."""

    def __init__(self, folder, factor=2, inputs=None, independent=True, config=None, weights=0):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        script = {"factor": factor, "inputs": inputs or {"x": ["float32", [-1, -1]]}, "independent": independent}
        (folder / "model.pdmodel").write_text(json.dumps({**script, "weights": weights}))
        if config:
            (folder / "oarlock.yaml").write_text(config)

    def hold(self, what="runs"):
        (self.folder / f".hold-{what}").touch()

    def release(self, what="runs"):
        (self.folder / f".hold-{what}").unlink(missing_ok=True)

    def events(self):
        """The first input of each run that has begun, and "closed"."""
        path = self.folder / ".events"
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def wait_for_events(self, count):
        wait_until(lambda: len(self.events()) >= count, what=f"{count} runs")


class _Executor:
    overlaps_calls = False

    def __init__(self, folder, backend, *_, **__):
        self._folder, self._backend = Path(folder), backend
        self._pause("load")
        try:
            script = json.loads((self._folder / "model.pdmodel").read_text())
        except ValueError:
            raise ModelError(f"{folder}: the program is damaged") from None
        self._weights = POOL.reserve(script["weights"], lasting=True)
        self._factor, self.rows_are_independent = script["factor"], script["independent"]
        self.inputs = [
            SimpleNamespace(name=name, dtype=np.dtype(dtype), shape=tuple(shape))
            for name, (dtype, shape) in script["inputs"].items()
        ]
        self.outputs = [SimpleNamespace(**{**vars(spec), "name": f"{spec.name}_out"}) for spec in self.inputs]
        self.example_shapes = {spec.name: tuple(map(abs, spec.shape)) for spec in self.inputs}

    def prepare(self, inputs):
        for spec in self.inputs:
            if spec.name not in inputs or inputs[spec.name].ndim != len(spec.shape):
                raise InputError(f"input {spec.name!r} is missing or has the wrong rank")
        return SimpleNamespace(
            inputs=[inputs[spec.name] for spec in self.inputs],
            host_bytes=0,
            output_bytes=sum(each.nbytes for each in inputs.values()),
        )

    def execute(self, call, *_, **__):
        first = call.inputs[0]
        self._record(first.tolist() if first.size < 100 else "large")
        self._pause("runs")
        if first.dtype.kind == "f":
            self._fail_on_cue(first)
        outputs = {
            spec.name: np.asarray(tensor * self._factor).astype(spec.dtype)
            for spec, tensor in zip(self.outputs, call.inputs, strict=True)
        }
        time.sleep(0.003)
        times = {"transfer_seconds": 0.001, "compute_seconds": 0.002, "device_seconds": 0.25}
        return Outcome(outputs=outputs, transferred_bytes=first.nbytes, **times)

    def _fail_on_cue(self, tensor):
        if FAULT in tensor:
            self._backend.fault = "an illegal memory access was encountered"
            raise DeviceError(self._backend.fault)
        for cue, error in [(POISON, InputError), (NO_MEMORY, BusyError), (BUG, ZeroDivisionError)]:
            if cue in tensor:
                raise error(f"the value {cue}")

    def close(self):
        self._weights.release()
        self._record("closed")

    def _pause(self, what):
        while (self._folder / f".hold-{what}").exists():
            time.sleep(0.005)

    def _record(self, event):
        if self._folder.exists():
            with (self._folder / ".events").open("a") as file:
                print(json.dumps(event), file=file)


if __name__ == "__main__":
    from oarlock import model
    from oarlock_service import cli, server

    model.load_executor = _Executor
    server.KEEP_ALIVE_SECONDS = float(os.environ.get("KEEP_ALIVE_SECONDS", server.KEEP_ALIVE_SECONDS))
    cli.main()
